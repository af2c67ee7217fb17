//! What the scripts of the far end have in common.

use std::hash::{BuildHasher, RandomState};

use toolyard_environments::quote;

/// Returns sixteen hexadecimal digits that no file or file name can be expected to hold.
pub(super) fn random_word() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

/// Quotes each word for bash, and joins them with spaces.
pub(super) fn quote_all<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> String {
    let quoted: Vec<String> = words.into_iter().map(|word| quote(word.as_ref())).collect();
    quoted.join(" ")
}

/// Returns the bash that sets `temp_dir` and `private_folder`, which holds the scratch files of a file whose own
/// folder cannot be written.
pub(super) fn temp_dir_settings(temp_dir: &str) -> String {
    format!("temp_dir={}\nprivate_folder=$temp_dir/toolyard-edits-$EUID\n", quote(temp_dir.trim_end_matches('/')))
}

/// Returns what a script said on stderr as one line, for an error message.
pub(super) fn complaint(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let words: Vec<&str> = text.split_whitespace().collect();
    words.join(" ")
}
