//! The far end: the bash scripts that look at files and change them, wherever the terminal runs.

mod commit;
mod probe;

use std::hash::{BuildHasher, RandomState};

pub(crate) use self::commit::{CommitError, Step, commit};
pub(crate) use self::probe::{Kind, LargePage, MAX_FILE_BYTES, PageRequest, Probed, Snapshot, load, look};

/// Sixteen hexadecimal digits that no file can be expected to hold.
fn nonce() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

/// A script without its comments and indentation, since every byte of it is sent and parsed on each call.
fn compact(script: &str) -> String {
    let code = script.lines().map(str::trim_start).filter(|line| !line.is_empty() && !line.starts_with('#'));
    code.flat_map(|line| [line, "\n"]).collect()
}

/// What a script said on stderr, for an error message.
fn complaint(stderr: &[u8]) -> String {
    String::from_utf8_lossy(stderr).split_whitespace().collect::<Vec<_>>().join(" ")
}
