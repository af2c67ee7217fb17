//! The hidden names under which toolyard keeps unfinished work in a project's folders.

use std::ffi::OsStr;

/// Every such name starts with this. A user's file may too.
pub(crate) const STAGING_PREFIX: &str = ".toolyard-";
/// The fewest hexadecimal digits of the random id in such a name.
const MIN_ID_DIGITS: usize = 12;

/// Whether a name is one that toolyard makes, and so no part of the project.
pub(crate) fn is_staging_name(name: &OsStr) -> bool {
    if !name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes()) {
        return false;
    }
    let Some(rest) = name.to_str().and_then(|name| name.strip_prefix(STAGING_PREFIX)) else { return false };
    rest == "lock" || starts_with_id(rest) || is_of_download(rest) || is_of_undo(rest)
}

/// Edits, uploads and the mirror start a name with an id, as in `ID.journal`, `ID-2.new` and `ID.part`.
fn starts_with_id(rest: &str) -> bool {
    let id = rest.split(['-', '.']).next().unwrap_or_default();
    id.len() >= MIN_ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_of_download(rest: &str) -> bool {
    rest.starts_with("download-") && rest.ends_with(".part")
}

/// An undo uses `undo-STEP-NUMBER.in` and `undo-STEP-NUMBER.out`.
fn is_of_undo(rest: &str) -> bool {
    let Some((numbers, "in" | "out")) = rest.strip_prefix("undo-").and_then(|rest| rest.split_once('.')) else {
        return false;
    };
    numbers.split('-').all(|number| number.parse::<u64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_that_toolyard_makes_are_its_own() {
        let is_ours = |rest: &str| is_staging_name(format!("{STAGING_PREFIX}{rest}").as_ref());
        for rest in [
            "lock",
            "0123456789abcdef.journal",
            "0123456789abcdef-spool.new",
            "0123456789abcdef.pulled",
            "0123456789ab.part",
            "download-x7GhQ2.part",
            "undo-3-0.out",
        ] {
            assert!(is_ours(rest), "{rest}");
        }
        for rest in ["", "notes", "config.toml", "lock.md", "cafe.new", "notes.part", "undo-plan.in", "2026-01-02.log"]
        {
            assert!(!is_ours(rest), "{rest}");
        }
    }
}
