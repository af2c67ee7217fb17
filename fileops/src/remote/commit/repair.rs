//! Runs `repair.sh`, which takes back what a killed commit left half made.

use std::collections::BTreeSet;
use std::time::Duration;

use toolyard_environments::{Ending, Error, Script, Shell};

use super::records::{Record, parse_records};
use super::scripts::repair_script;
use crate::remote::script::complaint;

/// A repair undoes at most the steps of one commit in each folder, so it gets as long as a commit does.
const REPAIR_TIME: Duration = Duration::from_secs(240);

/// One thing that a repair did, or could not do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Finding {
    /// The commit with this id had begun to change files, and has been taken back.
    Undone { folder: String, id: String },
    /// The commit with this id had made every step, and only its scratch files were left.
    Finished { id: String },
    /// Somebody has changed this file since, so it was not put back. `kept` is where its old content is now.
    Left { path: String, kept: Option<String> },
    /// The folder is locked, so its commit may be alive.
    Busy { folder: String },
    /// This journal cannot be acted on, and stays.
    Stuck { journal: String, reason: String },
}

impl Finding {
    pub(super) fn of(record: Record) -> Option<Self> {
        let Record { word, path, detail } = record;
        match word.as_str() {
            "undone" => Some(Self::Undone { folder: path, id: detail }),
            "finished" => Some(Self::Finished { id: detail }),
            "left" => Some(Self::Left { path, kept: Some(detail).filter(|kept| !kept.is_empty()) }),
            "busy" => Some(Self::Busy { folder: path }),
            "stuck" => Some(Self::Stuck { journal: path, reason: detail }),
            _ => None,
        }
    }
}

/// Repairs what dead commits left in these folders. It may be repeated, and may be killed at any point.
pub(crate) async fn repair(
    shell: &Shell,
    folders: &BTreeSet<String>,
    lock_patience: Duration,
) -> Result<Vec<Finding>, Error> {
    let source = repair_script(folders, shell.temp_dir(), lock_patience);
    let output = shell.raw(Script::new(source).timeout(REPAIR_TIME)).await?;
    if output.ending != Ending::Exited(0) {
        let code = output.ending.code();
        return Err(Error::Lost(format!("a repair ended with code {code}. {}", complaint(&output.stderr))));
    }
    Ok(parse_records(&output.stdout).into_iter().filter_map(Finding::of).collect())
}
