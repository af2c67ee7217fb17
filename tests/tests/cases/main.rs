//! Runs the JSON behaviour cases of `tests/cases/` in this process, on the backend that `TERMINAL_*` selects.
//! `tests/acceptance/README.md` describes their format.

mod case;
mod expect;
mod run;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use toolyard_tests::repository;

use crate::case::Case;

fn main() -> Result<ExitCode> {
    let mut files: Vec<_> = std::fs::read_dir(repository().join("tests/cases"))?.collect::<Result<_, _>>()?;
    files.sort_by_key(std::fs::DirEntry::file_name);
    let mut trials = Vec::new();
    for path in files.iter().map(std::fs::DirEntry::path).filter(|path| path.extension() == Some("json".as_ref())) {
        let cases: Vec<Case> = serde_json::from_slice(&std::fs::read(&path)?).context(path.display().to_string())?;
        trials.extend(cases.into_iter().map(trial));
    }
    ensure!(!trials.is_empty(), "tests/cases holds no case");
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(case: Case) -> Trial {
    Trial::ignorable_test(case.id.clone(), move || {
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        executor.block_on(run::run(&case)).map_err(|failure| format!("{}\n{failure:#}", case.why).into())
    })
}
