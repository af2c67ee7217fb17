//! Runs the JSON behaviour cases of `tests/cases/` in this process, on the backend that `TERMINAL_*` selects.
//! `tests/acceptance/README.md` describes their format.

mod case;
mod expect;
mod provider_tools;
mod run;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use toolyard::Runtime;
use toolyard::environments::Pool;
use toolyard_tests::{process_variables, repository};

use crate::case::Case;

fn main() -> Result<ExitCode> {
    let mut files: Vec<_> = std::fs::read_dir(repository().join("tests/cases"))?.collect::<Result<_, _>>()?;
    files.sort_by_key(std::fs::DirEntry::file_name);
    let has_fixture = std::env::var_os("TOOLYARD_TEST_BACKEND").is_some();
    let mut trials = Vec::new();
    for path in files.iter().map(std::fs::DirEntry::path).filter(|path| path.extension() == Some("json".as_ref())) {
        let cases: Vec<Case> = serde_json::from_slice(&std::fs::read(&path)?).context(path.display().to_string())?;
        // The providers' tools differ from the others only on the host, so one backend is enough for them.
        let variants: Vec<Case> = cases.iter().filter(|_| !has_fixture).flat_map(provider_tools::variants_of).collect();
        trials.extend(cases.into_iter().chain(variants).map(trial));
    }
    ensure!(!trials.is_empty(), "tests/cases holds no case");
    let run_cases = move || libtest_mimic::run(&Arguments::from_args(), trials).exit_code();
    if std::env::var("TOOLYARD_TEST_BACKEND").is_ok_and(|backend| backend == "kubernetes") {
        return holding_the_sandbox(run_cases);
    }
    Ok(run_cases())
}

/// Holds the shared sandbox during `work`. A pod ends with its last holder, so each case would wait for a new one.
fn holding_the_sandbox<T>(work: impl FnOnce() -> T) -> Result<T> {
    let executor = tokio::runtime::Runtime::new()?;
    let runtime = executor.block_on(Runtime::builder().variables(process_variables()).build())?;
    let pool: Pool = runtime.host().service().context("the runtime has no pool")?;
    let shell = executor.block_on(pool.shell("default", "holder"))?;
    let outcome = work();
    drop(shell);
    executor.block_on(runtime.shutdown());
    Ok(outcome)
}

fn trial(case: Case) -> Trial {
    Trial::ignorable_test(case.id.clone(), move || {
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        executor.block_on(run::run(&case)).map_err(|failure| format!("{}\n{failure:#}", case.why).into())
    })
}
