//! Placeholders for text that only a run could tell. They are Unicode noncharacters, so they survive a second parse.

/// Anything, or nothing.
pub(super) const UNKNOWN: &str = "\u{FDD0}";
/// Anything, downloaded or decoded.
pub(super) const FETCHED: &str = "\u{FDD1}";
/// A local file's content, or a tool's shell set-up. Running it is like running a script.
pub(super) const LOCAL: &str = "\u{FDD2}";
/// One file name, or a number: never empty, `..` or a path.
pub(super) const NAME: &str = "\u{FDD3}";
/// The ids of processes that were picked by name.
pub(super) const PIDS: &str = "\u{FDD4}";
/// Starts the name of a pipe from `<( )`; its content follows.
pub(super) const PIPE: &str = "\u{FDD5}";
/// Separates the items of an array, or the fields of an expansion.
pub(super) const SPLIT: &str = "\u{FDD6}";

pub(super) fn is_placeholder(character: char) -> bool {
    ('\u{FDD0}'..='\u{FDD5}').contains(&character)
}

/// The placeholder for something made from these texts.
pub(super) fn derived<'a>(sources: impl IntoIterator<Item = &'a str>) -> &'static str {
    if sources.into_iter().any(|source| source.contains(FETCHED)) { FETCHED } else { UNKNOWN }
}

/// Whether `word` is in a list that spaces separate.
pub(super) fn is_one_of(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|item| item == word)
}
