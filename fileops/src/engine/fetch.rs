//! Fetches files: repairs what a crash left beside them, and follows a path to the one that only looks the same.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::error::{FileError, FileErrorKind};
use super::files::Files;
use super::notice::{Notice, add_once};
use super::policy::Policy;
use super::spelling::LookAlikes;
use crate::remote::commit::{Finding, LOCK_PATIENCE, repair};
use crate::remote::probe::{Probe, ProbeError, Probed, Purpose};
use crate::remote::snapshot::{PathKind, Snapshot};

const MAX_PATH_BYTES: usize = 4_096;
/// Each name in a path that is spelt otherwise on disk takes one more probe.
const MAX_PROBES: usize = 32;

/// Files as they were at one moment.
pub(super) struct Fetched {
    pub(super) probed: Probed,
    /// The policy, which now knows where its paths really are.
    pub(super) policy: Policy,
    /// For each file whose last name was typed in another spelling: the vacant path that was typed, by its index.
    pub(super) as_typed: HashMap<usize, Snapshot>,
}

impl Files {
    /// Fetches one snapshot for each path. That takes one round trip, unless something calls for a notice.
    pub(super) async fn fetch(
        &self,
        paths: &[String],
        purpose: Purpose,
        notices: &mut Vec<Notice>,
    ) -> Result<Fetched, FileError> {
        let (policy, lock_patience) = match purpose {
            Purpose::Edit => (&self.write_policy, LOCK_PATIENCE),
            Purpose::Read(_) => (&self.read_policy, Duration::ZERO),
        };
        let typed: Vec<String> = paths.iter().map(|path| self.absolute(path, purpose)).collect::<Result<_, _>>()?;
        let mut paths = typed.clone();
        let mut as_typed = HashMap::new();
        let mut repaired_folders = BTreeSet::new();
        for _ in 0..MAX_PROBES {
            let mut probed = self.probe(policy, &paths, purpose).await?;

            let untidy: BTreeSet<String> = probed.untidy_folders.difference(&repaired_folders).cloned().collect();
            if !untidy.is_empty() {
                repaired_folders.extend(untidy.iter().cloned());
                let findings = self.repair(untidy, lock_patience, notices).await?;
                if findings.iter().any(|finding| matches!(finding, Finding::Undone { .. })) {
                    continue;
                }
            }

            let respellings = respellings(&probed)?;
            if respellings.is_empty() {
                let respelt = paths.into_iter().zip(&typed).filter(|(path, typed)| path != *typed);
                respelt.for_each(|(path, _)| add_once(notices, Notice::OtherSpelling { path }));
                let policy = policy.resolved(std::mem::take(&mut probed.protected));
                return Ok(Fetched { probed, policy, as_typed });
            }
            for (index, path) in respellings {
                let missing = &probed.files[index];
                if last_name(&path) != last_name(&missing.target) {
                    as_typed.insert(index, missing.clone());
                }
                paths[index] = path;
            }
        }
        let message = format!("{} kept changing while it was looked for. Try again.", typed.join(", "));
        Err(FileError::new(FileErrorKind::Busy, message))
    }

    /// Repairs what dead commits left in these folders, and adds a notice of whatever the caller should know.
    pub(super) async fn repair(
        &self,
        folders: BTreeSet<String>,
        lock_patience: Duration,
        notices: &mut Vec<Notice>,
    ) -> Result<Vec<Finding>, FileError> {
        let shell = self.shell.clone();
        let findings = self.run_to_end(async move { repair(&shell, &folders, lock_patience).await }).await??;
        // The script names the files that it leaves before it knows how the repair ends. A reader needs that first.
        for notice in findings.iter().rev().cloned().filter_map(notice_of) {
            tracing::warn!("{notice}");
            add_once(notices, notice);
        }
        Ok(findings)
    }

    async fn probe(&self, policy: &Policy, paths: &[String], purpose: Purpose) -> Result<Probed, FileError> {
        let probe = Probe::new(policy.protected_paths(), paths, purpose);
        let output = self.shell.raw(self.cancellable(probe.script(self.shell.temp_dir()))).await?;
        probe.answer(output).map_err(|cause| {
            let kind = match cause {
                ProbeError::TimedOut => FileErrorKind::TimedOut,
                ProbeError::Cancelled => FileErrorKind::Cancelled,
                ProbeError::Garbled | ProbeError::Failed(_) => FileErrorKind::Environment,
            };
            FileError::new(kind, format!("Reading {} {cause}", paths.join(", ")))
        })
    }

    fn absolute(&self, path: &str, purpose: Purpose) -> Result<String, FileError> {
        if path.is_empty() || path.contains('\0') || path.len() > MAX_PATH_BYTES {
            let message = format!("A path must hold 1 to {MAX_PATH_BYTES} bytes, and no NUL character.");
            return Err(FileError::new(FileErrorKind::InvalidPath, message));
        }
        let absolute = self.shell.resolve(path);
        if path.ends_with('/') && matches!(purpose, Purpose::Edit) {
            let error = FileError::new(FileErrorKind::IsDirectory, format!("{path} names a directory."));
            return Err(error.with_path(&absolute));
        }
        Ok(absolute)
    }
}

/// Returns the index and the next spelling to try of each missing file that has one. Fails if one has several.
fn respellings(probed: &Probed) -> Result<Vec<(usize, String)>, FileError> {
    if probed.spellings.is_empty() {
        return Ok(Vec::new());
    }
    let look_alikes = LookAlikes::new(&probed.spellings);
    let mut found = Vec::new();
    for (index, file) in probed.files.iter().enumerate() {
        // What a link holds was not typed, so it means exactly what it says.
        if file.kind != PathKind::Missing || file.is_link() {
            continue;
        }
        let spellings = look_alikes.of(&file.target);
        if spellings.len() > 1 {
            let predicate = format!(
                "does not exist, and {} paths look the same but for their accents or spaces. Copy the one that you mean",
                spellings.len()
            );
            return Err(FileError::about(FileErrorKind::AmbiguousPath, file, predicate).with_similar_paths(spellings));
        }
        found.extend(spellings.into_iter().map(|spelling| (index, spelling)));
    }
    Ok(found)
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn notice_of(finding: Finding) -> Option<Notice> {
    match finding {
        Finding::Undone { folder, .. } => Some(Notice::RolledBack { folder }),
        Finding::Left { path, kept } => Some(Notice::NotRolledBack { path, kept }),
        Finding::Stuck { journal, reason } => Some(Notice::StuckJournal { journal, reason }),
        Finding::Finished { .. } | Finding::Busy { .. } => None,
    }
}
