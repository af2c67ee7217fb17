//! Runs `commit.sh`, and finds out what became of a run that gave no verdict.

use std::collections::BTreeSet;
use std::time::Duration;

use toolyard_environments::{Capability, Error, RawOutput, Script, Shell};

use super::records::parse_records;
use super::repair::{Finding, repair};
use super::scripts::{CommitScript, LOCK_PATIENCE, StdinCost};
use super::step::Step;
use crate::remote::script::{complaint, random_word};

/// A commit that takes longer is killed and undone. The timeout that is set for commands may be far too short for it.
const COMMIT_TIME: Duration = Duration::from_secs(240);
const REPAIR_ATTEMPTS: u32 = 3;
const REPAIR_PAUSE: Duration = Duration::from_millis(500);

/// Why a commit did not happen. Only after `Unknown` can a file have changed.
#[derive(Debug)]
pub(crate) enum CommitError {
    /// The file is no longer what was read.
    Changed { path: String },
    /// Another process holds the lock on this folder or file.
    Busy { place: String },
    /// The folder holds the journal of a dead commit.
    Abandoned { folder: String },
    /// The file or its folder may not be written.
    ReadOnly { path: String },
    /// The commit failed, and whatever it had begun has been undone.
    Failed { path: String, cause: String, source: Option<Error> },
    /// The commit was cut short or could not be undone, so any of its files may have changed.
    Unknown { path: String, cause: String, source: Option<Error> },
}

/// The script that makes the steps of one edit, ready to be sent.
pub(crate) struct Commit {
    id: String,
    script: Script,
    /// The path that an error names if the script names none.
    first_path: String,
    /// The folder with the whole journal.
    first_folder: String,
}

impl Commit {
    /// Builds the script. This sums and copies every new content, so it is no work for an async thread.
    pub(crate) fn new(shell: &Shell, steps: &[Step]) -> Self {
        let id = random_word();
        let has_pipes = shell.capabilities().has(Capability::HostPipes);
        let stdin_cost = if has_pipes { StdinCost::Free } else { StdinCost::Processes };
        let parts =
            CommitScript { id: &id, steps, temp_dir: shell.temp_dir(), lock_patience: LOCK_PATIENCE, stdin_cost };
        let first_folder = parts.folders().pop_first().unwrap_or_default().to_owned();
        let (source, stdin) = parts.build();
        let mut script = Script::new(source).timeout(COMMIT_TIME);
        if let Some(stdin) = stdin {
            script = script.stdin(stdin);
        }
        let first_path = steps.first().map(Step::path).unwrap_or_default().to_owned();
        Self { id, script, first_path, first_folder }
    }

    /// Makes all the steps or none, and returns the folders that it made.
    ///
    /// The caller must let this future run to its end, and keep the environment open meanwhile.
    pub(crate) async fn run(self, shell: &Shell) -> Result<Vec<String>, CommitError> {
        let Self { id, script, first_path: path, first_folder } = self;
        let (cause, source) = match shell.raw(script).await {
            Ok(output) => match verdict(&output, &path) {
                Some(verdict) => return verdict,
                None => (format!("it ended with code {}. {}", output.ending.code(), complaint(&output.stderr)), None),
            },
            Err(error) if error.may_have_run() => (error.to_string(), Some(error)),
            Err(error) => return Err(CommitError::Failed { path, cause: error.to_string(), source: Some(error) }),
        };

        // The script was killed, or its answer was lost. Its journal tells how far it got.
        let findings = repair_after_loss(shell, first_folder).await;
        if findings.contains(&Finding::Finished { id: id.clone() }) {
            // The list of new folders was lost with the answer.
            return Ok(Vec::new());
        }
        if matches!(&findings[..], [Finding::Undone { id: undone, .. }] if *undone == id) {
            let cause = "it was cut short, and has been undone.".to_owned();
            return Err(CommitError::Failed { path, cause, source });
        }
        // Without a journal to go by, the script may have done everything or nothing.
        Err(CommitError::Unknown { path, cause: cause + &describe_left_files(&findings), source })
    }
}

/// Returns what the script said of itself, or nothing if it did not get that far.
fn verdict(output: &RawOutput, first_path: &str) -> Option<Result<Vec<String>, CommitError>> {
    let mut records = parse_records(&output.stdout);
    let last = records.pop()?;
    if last.word == "done" {
        let mut made: Vec<String> = records.into_iter().map(|record| record.path).collect();
        made.sort();
        return Some(Ok(made));
    }
    let findings: Vec<Finding> = records.into_iter().filter_map(Finding::of).collect();
    let complaint = complaint(&output.stderr);
    let path = if last.path.is_empty() { first_path.to_owned() } else { last.path.clone() };
    let failed = |cause: &str| CommitError::Failed { path: path.clone(), cause: cause.trim_end().into(), source: None };
    let error = match last.word.as_str() {
        // These records come before a verdict, so the script ended without giving one.
        "made" | "left" => return None,
        word if word == "stranded" || !findings.is_empty() => {
            let cause = format!("it failed and could not be undone. {complaint}{}", describe_left_files(&findings));
            CommitError::Unknown { path, cause, source: None }
        }
        "changed" => CommitError::Changed { path },
        "busy" => CommitError::Busy { place: path },
        "abandoned" => CommitError::Abandoned { folder: last.path },
        "read-only" => CommitError::ReadOnly { path },
        "incomplete" => failed(&format!("the new content did not arrive whole. {complaint}")),
        "interrupted" => failed("the write was interrupted."),
        "failed" => failed(&complaint),
        _ => return None,
    };
    Some(Err(error))
}

/// Repairs the commit's first folder, which leads to all the others. The script may have outlived its connection, and
/// then the repair waits for its lock.
async fn repair_after_loss(shell: &Shell, first_folder: String) -> Vec<Finding> {
    let folders = BTreeSet::from([first_folder]);
    for attempt in 0..REPAIR_ATTEMPTS {
        tokio::time::sleep(REPAIR_PAUSE * attempt).await;
        match repair(shell, &folders, LOCK_PATIENCE).await {
            Ok(findings) if matches!(findings[..], [Finding::Busy { .. }]) => {}
            Ok(findings) => return findings,
            Err(cause) => tracing::warn!("could not tidy up after a write that was cut short: {cause}"),
        }
    }
    Vec::new()
}

fn describe_left_files(findings: &[Finding]) -> String {
    let describe = |finding: &Finding| match finding {
        Finding::Left { path, kept: Some(kept) } => Some(format!(" The old content of {path} is kept in {kept}.")),
        _ => None,
    };
    findings.iter().filter_map(describe).collect()
}
