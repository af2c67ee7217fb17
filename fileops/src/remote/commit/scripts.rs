//! Puts the commit and repair scripts together.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use toolyard_environments::{compact_script, quote};

use super::step::Step;
use crate::remote::script::{quote_all, temp_dir_settings};

/// How long a commit waits for another process to release a folder, before it refuses.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(10);
/// Past this, bash takes longer over a string than a program takes to start.
const MAX_SHORT_BYTES: usize = 40 << 10;

static SHARED: LazyLock<String> = LazyLock::new(|| joined(&[include_str!("lock.sh"), include_str!("steps.sh")]));
static COMMIT: LazyLock<String> = LazyLock::new(|| {
    joined(&[
        include_str!("replacement.sh"),
        include_str!("stage.sh"),
        include_str!("commit.sh"),
        include_str!("journal.sh"),
        include_str!("undo.sh"),
        include_str!("apply.sh"),
    ])
});
/// All that one new file needs of [`COMMIT`]. Reading and parsing the rest would only slow such a write down.
static CREATE_ONE: LazyLock<String> = LazyLock::new(|| joined(&[include_str!("stage.sh"), include_str!("commit.sh")]));
static REPAIR: LazyLock<String> =
    LazyLock::new(|| joined(&[include_str!("journal.sh"), include_str!("undo.sh"), include_str!("repair.sh")]));

fn joined(files: &[&str]) -> String {
    compact_script(&files.concat())
}

/// What it costs a backend to give a script a stdin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StdinCost {
    Free,
    /// Over a kept channel, a stdin takes two more processes than the same bytes in the script.
    Processes,
}

/// One attempt at a commit.
pub(super) struct CommitScript<'a> {
    pub(super) id: &'a str,
    pub(super) steps: &'a [Step],
    pub(super) temp_dir: &'a str,
    pub(super) lock_patience: Duration,
    pub(super) stdin_cost: StdinCost,
}

impl CommitScript<'_> {
    /// Returns the folders that the commit locks, in that order. The first gets the whole journal.
    pub(super) fn folders(&self) -> BTreeSet<&str> {
        self.steps.iter().flat_map(Step::folders).collect()
    }

    /// Returns the script's source, and its stdin if it needs one.
    pub(super) fn build(&self) -> (String, Option<Bytes>) {
        let mut source = temp_dir_settings(self.temp_dir);
        _ = writeln!(source, "id={} lock_seconds={}", self.id, self.lock_patience.as_secs());
        _ = writeln!(source, "folders=({})", quote_all(self.folders()));
        let contents: Vec<&Bytes> = self.steps.iter().filter_map(Step::new_content).collect();
        let (input, stdin) = match contents[..] {
            [] => ("stream", None),
            [only] if !suits_bash(only) => ("stream", Some(only.clone())),
            [only] if self.stdin_cost == StdinCost::Free => ("short", Some(only.clone())),
            [only] => {
                _ = writeln!(source, "content={}", quote(only));
                ("inline", None)
            }
            _ => {
                let slices: Vec<&[u8]> = contents.iter().map(|content| &content[..]).collect();
                ("joined", Some(slices.concat().into()))
            }
        };
        _ = writeln!(source, "input={input}");
        source.push_str(&SHARED);
        for step in self.steps {
            _ = writeln!(source, "add_step {}", quote_all(step.arguments()));
        }
        let creates_one_file = matches!(self.steps, [Step::Create { .. }]);
        source.push_str(if creates_one_file { &CREATE_ONE } else { &COMMIT });
        (source, stdin)
    }
}

/// Returns the source of the script that repairs these folders.
pub(super) fn repair_script(folders: &BTreeSet<String>, temp_dir: &str, lock_patience: Duration) -> String {
    let settings = format!("suspects=({})\nlock_seconds={}\n", quote_all(folders), lock_patience.as_secs());
    format!("{}{settings}{}{}", temp_dir_settings(temp_dir), *SHARED, *REPAIR)
}

/// Whether bash can hold the bytes faithfully, and passes them on sooner than `cat` would start.
fn suits_bash(bytes: &[u8]) -> bool {
    let is_short = (1..=MAX_SHORT_BYTES).contains(&bytes.len());
    // Bash cannot hold a NUL, and uses the other two bytes as marks of its own.
    is_short && memchr::memchr3(0, 0x01, 0x7f, bytes).is_none()
}
