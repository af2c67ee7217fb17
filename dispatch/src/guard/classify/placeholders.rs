//! Placeholders for text that only a run could tell. They are Unicode noncharacters, so they survive a second parse.

/// Stands for any text, which may be empty.
pub(super) const UNKNOWN: &str = "\u{FDD0}";
/// Stands for any text that was downloaded or decoded.
pub(super) const FETCHED: &str = "\u{FDD1}";
/// Stands for a local file's content, or a tool's shell set-up. Running it is like running a script.
pub(super) const LOCAL: &str = "\u{FDD2}";
/// Stands for one file name or a number, which is never empty, `..` or a path.
pub(super) const NAME: &str = "\u{FDD3}";
/// Stands for the ids of processes that were picked by name.
pub(super) const PIDS: &str = "\u{FDD4}";
/// Stands for the path of a pipe from `<( )`. What can be read from the pipe follows it.
pub(super) const PIPE: &str = "\u{FDD5}";
/// Separates the items of an array, or the fields of an expansion. It stands for no text.
pub(super) const SPLIT: &str = "\u{FDD6}";
/// Follows the [`NAME`] of a file that `find` picked by name, at any depth. The pattern comes next.
pub(super) const FOUND: &str = "\u{FDD7}";

pub(super) fn is_placeholder(character: char) -> bool {
    ('\u{FDD0}'..='\u{FDD5}').contains(&character)
}

/// The placeholder for a text that is made from these in some unknown way. What is made from a download is one too.
pub(super) fn derived_from<'a>(sources: impl IntoIterator<Item = &'a str>) -> &'static str {
    if sources.into_iter().any(|source| source.contains(FETCHED)) { FETCHED } else { UNKNOWN }
}
