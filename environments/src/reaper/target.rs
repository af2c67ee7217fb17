//! What one sweep is aimed at.

use std::time::Duration;

use super::stamps::{ENVIRONMENT_DIGITS, STAMP_DIGITS};
use super::tree::{Marks, Tree};
use crate::{Error, ErrorKind};

/// How long processes get to vanish after SIGKILL, before the kill counts as failed.
pub(super) const SIGKILL_PATIENCE: Duration = Duration::from_secs(3);

/// The processes to end or to look for. This is one script's tree, or those of many.
///
/// The fields are private because a root of 1, or an empty start of a mark, would match every process.
#[derive(Debug, Clone, Default)]
pub(super) struct Target {
    roots: Vec<u32>,
    doubtful_roots: Vec<u32>,
    marker_starts: Vec<String>,
    stamp_starts: Vec<String>,
    cleanups: Vec<String>,
}

impl Target {
    pub(super) fn of_tree(tree: &Tree) -> Self {
        let mut target = Self::of_marks(&tree.marks);
        let roots = if tree.root_is_doubtful { &mut target.doubtful_roots } else { &mut target.roots };
        roots.extend(tree.root.filter(|root| *root > 1));
        target.add_cleanup(&tree.cleanup);
        target
    }

    pub(super) fn of_marks(marks: &Marks) -> Self {
        let mut target = Self::default();
        target.add_marker_start(&marks.marker);
        target.add_stamp_start(&marks.stamp);
        target
    }

    /// Adds every process whose marker starts with this. Text that does not begin with a whole id is ignored.
    pub(super) fn add_marker_start(&mut self, start: &str) {
        let is_plain = start.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        let has_id = start.find('.').is_some_and(|id_length| id_length > 0);
        if is_plain && has_id {
            self.marker_starts.push(start.to_owned());
        }
    }

    /// Adds every process whose stamp starts with this. Text that does not name an environment is ignored.
    pub(super) fn add_stamp_start(&mut self, start: &str) {
        let is_number = start.bytes().all(|byte| byte.is_ascii_digit());
        if is_number && (ENVIRONMENT_DIGITS..=STAMP_DIGITS).contains(&start.len()) {
            self.stamp_starts.push(start.to_owned());
        }
    }

    /// Adds bash to run once the processes are gone.
    pub(super) fn add_cleanup(&mut self, cleanup: &str) {
        if !cleanup.is_empty() {
            self.cleanups.push(cleanup.to_owned());
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.roots.extend_from_slice(&other.roots);
        self.doubtful_roots.extend_from_slice(&other.doubtful_roots);
        self.marker_starts.extend_from_slice(&other.marker_starts);
        self.stamp_starts.extend_from_slice(&other.stamp_starts);
        self.cleanups.extend_from_slice(&other.cleanups);
    }

    /// Makes every root doubtful, because the sandbox may have been restarted.
    pub(super) fn doubt_roots(&mut self) {
        self.doubtful_roots.append(&mut self.roots);
    }

    pub(super) fn roots(&self) -> &[u32] {
        &self.roots
    }

    /// The roots that count only if a marked process is in their group, since their ids may have been reused.
    pub(super) fn doubtful_roots(&self) -> &[u32] {
        &self.doubtful_roots
    }

    pub(super) fn marker_starts(&self) -> &[String] {
        &self.marker_starts
    }

    pub(super) fn stamp_starts(&self) -> &[String] {
        &self.stamp_starts
    }

    pub(super) fn cleanups(&self) -> &[String] {
        &self.cleanups
    }

    /// One extended regular expression for each mark, which matches a process's `environ` or `limits` in `/proc`.
    pub(super) fn mark_patterns(&self) -> impl Iterator<Item = String> {
        let markers = self.marker_starts.iter().map(|start| format!("TOOLYARD_CALL={}", start.replace('.', "[.]")));
        let stamps = self.stamp_starts.iter().map(|start| {
            let other_digits = "[0-9]".repeat(STAMP_DIGITS - start.len());
            format!("^Max file locks +{start}{other_digits} ")
        });
        markers.chain(stamps)
    }
}

/// The error of a sweep that could not make sure that its target is gone. `cause` completes the sentence.
pub(super) fn kill_failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::KillFailed, format!("Some of its processes may still be running: {cause}"))
}

/// The error of a sweep whose target was still there after SIGKILL.
pub(super) fn outlived_sigkill() -> Error {
    kill_failed("they outlived SIGKILL. They may be another user's, as under sudo, or be stuck on a device.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_would_match_strangers_gets_into_a_target() {
        for text in ["", ".", "1", "0123456789", "a.*", "a.|b."] {
            let marks = Marks { marker: text.into(), stamp: text.into() };
            let target = Target::of_tree(&Tree { root: Some(1), marks, ..Tree::default() });
            assert_eq!(target.mark_patterns().count(), 0, "{text}");
            assert!(target.roots().is_empty());
        }
    }
}
