//! Turns a glob as a model types it into the globs that ripgrep takes.

use ignore::overrides::{Override, OverrideBuilder};
use unicode_normalization::UnicodeNormalization;

use super::error::SearchError;
use crate::formats::names::fold;

const MAX_NAMED_DIRECTORIES: usize = 16;
const LIST_SEPARATORS: [char; 4] = [',', ';', '|', ' '];
const MATCHING_EVERYTHING: [&str; 6] = ["", "*", "**", "**/*", "/**", "/**/*"];

/// The globs for a pattern for names. One without a slash also matches the end of a name.
pub(super) fn for_names(typed: &str) -> Vec<String> {
    if typed.contains(LIST_SEPARATORS) && is_list_of_extensions(typed) {
        return for_filter(typed);
    }
    if typed.contains('/') || typed.starts_with(['*', '!']) { readings(typed) } else { readings(&format!("*{typed}")) }
}

/// The globs for a file filter, which models also write as `.py` or `*.py,*.pyi`. As globs, those would match nothing.
pub(super) fn for_filter(typed: &str) -> Vec<String> {
    if !is_list_of_extensions(typed) {
        return readings(typed);
    }
    list_items(typed).map(|part| format!("*{}", part.trim_start_matches('*'))).collect()
}

fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(LIST_SEPARATORS).filter(|item| !item.is_empty())
}

fn is_list_of_extensions(text: &str) -> bool {
    list_items(text).next().is_some()
        && list_items(text).all(|part| {
            let extension = part.strip_prefix('*').unwrap_or(part).strip_prefix('.');
            extension.is_some_and(|name| !name.is_empty() && name.chars().all(char::is_alphanumeric))
        })
}

/// Every glob that a typed one may stand for. Its brackets may be a name's own, as in `app/[id]/`, and its accents may
/// be stored composed or decomposed.
///
/// A glob that matches everything has none, since ripgrep would take it as leave to enter ignored trees.
fn readings(typed: &str) -> Vec<String> {
    let glob = typed.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(typed);
    if MATCHING_EVERYTHING.contains(&glob) {
        return Vec::new();
    }
    // A glob is read as a line of .gitignore, where `#` starts a comment.
    let glob = if glob.starts_with('#') { format!("\\{glob}") } else { glob.to_owned() };
    let (folders, name) = glob.split_at(glob.rfind('/').unwrap_or_default());
    let (stem, extension) = glob.split_at(glob.rfind('.').unwrap_or_default());
    let literal = [escape_brackets(folders) + name, escape_brackets(stem) + extension, escape_brackets(&glob)];
    // Project templates have folders such as `{{name}}`, which no glob needs for a choice.
    let literal = literal.map(|reading| reading.replace("{{", r"\{\{").replace("}}", r"\}\}"));

    let mut readings: Vec<String> = Vec::new();
    for reading in literal.iter().chain([&glob]).filter(|reading| compile(std::slice::from_ref(reading)).is_ok()) {
        readings.extend([reading.clone(), reading.nfc().collect(), reading.nfd().collect()]);
    }
    readings.sort_unstable();
    readings.dedup();
    // An invalid glob stays, so that the error can say what is wrong with it.
    if readings.is_empty() { vec![glob] } else { readings }
}

fn escape_brackets(glob: &str) -> String {
    let mut escaped = String::new();
    let mut follows_backslash = false;
    for character in glob.chars() {
        if matches!(character, '[' | ']') && !follows_backslash {
            escaped.push('\\');
        }
        escaped.push(character);
        follows_backslash = character == '\\' && !follows_backslash;
    }
    escaped
}

/// Globs for the directories that this one spells out, which would not be entered if they are hidden or ignored.
pub(super) fn named_directories(glob: &str) -> Vec<String> {
    // Inside braces or brackets, a slash does not end a glob.
    let opens_group = |at: &usize| !glob[..*at].ends_with('\\');
    let plain_end = glob.match_indices(['!', '{', '[']).map(|(at, _)| at).find(opens_group).unwrap_or(glob.len());
    let plain = glob[..plain_end].trim_start_matches('/');
    let directories = plain.match_indices('/').map(|(at, _)| &plain[..at]).take(MAX_NAMED_DIRECTORIES);
    let is_spelled_out = |path: &&str| path.rsplit('/').next().is_some_and(|name| !name.contains(['*', '?']));
    directories.filter(is_spelled_out).filter(|path| !path.ends_with('\\')).map(|path| format!("/{path}/")).collect()
}

/// Splits a glob into the directories that it spells out at its start, and the rest, which starts with a slash.
pub(super) fn split_at_wildcard(glob: &str) -> Option<(&str, &str)> {
    if glob.starts_with('!') {
        return None;
    }
    let plain_end = glob.find(['*', '?', '{', '\\']).unwrap_or(glob.len());
    let slash = glob[..plain_end].rfind('/')?;
    Some((&glob[..slash], &glob[slash..]))
}

/// A glob for the [`loose_path`] of the files that a typed glob comes close to: each of its names may be part of a
/// longer one, in any letter case and at any depth.
pub(super) fn loosened(typed: &str) -> String {
    let glob = loose_path(typed);
    let names = glob.split('/').map(|name| name.trim_matches('*')).filter(|name| !["", ".", ".."].contains(name));
    names.map(|name| format!("**/*{name}*")).collect::<Vec<_>>().join("/")
}

/// A path without the differences that a reader overlooks.
pub(super) fn loose_path(path: &str) -> String {
    fold(path).to_lowercase().replace(['‘', '’'], "'").replace('\\', "/")
}

pub(super) fn compile(globs: &[String]) -> Result<Override, SearchError> {
    let mut builder = OverrideBuilder::new("/");
    for glob in globs {
        builder.add(glob)?;
    }
    Ok(builder.build()?)
}
