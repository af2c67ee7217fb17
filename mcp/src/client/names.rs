//! Names that every model provider accepts, and that never collide.

use std::collections::{BTreeMap, BTreeSet};

use crate::fingerprint;

const MAX_LENGTH: usize = 64;
const MAX_SERVER_LENGTH: usize = 40;
const MARK_LENGTH: usize = 8;

pub(crate) fn plain(name: &str) -> String {
    name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect()
}

/// The prefix of a server's tools. No server's prefix starts with another's, so a name has one owner.
pub(super) fn prefix(server: &str, all: &[&str]) -> String {
    let simple = |name: &str| format!("mcp__{}__", plain(name));
    let own = simple(server);
    let yields_to = |other: &&str| {
        let theirs = simple(other);
        *other != server && own.starts_with(&theirs) && (own != theirs || plain(server) != server)
    };
    if plain(server).len() <= MAX_SERVER_LENGTH && !all.iter().any(yields_to) {
        return own;
    }
    let words = plain(server).split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    let stem = words[..words.len().min(MAX_SERVER_LENGTH - MARK_LENGTH - 1)].trim_end_matches('_');
    format!("mcp__{stem}_{}__", fingerprint(server, MARK_LENGTH))
}

/// Maps each of a server's tool names to ours.
pub(super) fn tools<'a>(prefix: &str, names: impl IntoIterator<Item = &'a str>) -> BTreeMap<&'a str, String> {
    distinct(names, |name| format!("{prefix}{}", plain(name)), |name| plain(name) == name)
}

/// Maps each parameter's name to one that providers accept.
pub(super) fn parameters<'a>(names: impl IntoIterator<Item = &'a str>) -> BTreeMap<&'a str, String> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
    distinct(names, |name| name.replace(|letter| !allowed(letter), "_"), |name| name.chars().all(allowed))
}

/// A name that needed no change has first claim. One that is taken or too long ends in a mark made from the original.
fn distinct<'a>(
    names: impl IntoIterator<Item = &'a str>,
    clean: impl Fn(&str) -> String,
    unchanged: impl Fn(&str) -> bool,
) -> BTreeMap<&'a str, String> {
    let in_order: BTreeSet<_> = names.into_iter().map(|name| (!unchanged(name), name)).collect();
    let mut taken = BTreeSet::new();
    let assign = |(_, name): (bool, &'a str)| {
        let mut ours = clean(name);
        while !(1..=MAX_LENGTH).contains(&ours.len()) || !taken.insert(ours.clone()) {
            let mark = fingerprint(&format!("{name} {ours}"), MARK_LENGTH);
            ours.truncate(MAX_LENGTH - MARK_LENGTH - 1);
            ours = format!("{ours}_{mark}");
        }
        (name, ours)
    };
    in_order.into_iter().map(assign).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_follow_the_contract() {
        let prefix = prefix("my-server", &["my-server", "other"]);
        assert_eq!(tools(&prefix, ["get.time"])["get.time"], "mcp__my_server__get_time");
    }

    #[test]
    fn awkward_names_stay_apart_and_acceptable() {
        let long = ["x".repeat(90), "x".repeat(91)];
        let awkward =
            ["a", "a_", "a__b", "a-b", "a_b", "a.b", "b__c", "c", "_c", "时间", "日期", "", &long[0], &long[1]];
        let mut seen = BTreeSet::new();
        for server in awkward {
            let prefix = prefix(server, &awkward);
            for name in tools(&prefix, awkward).into_values() {
                assert!(name.len() <= 64 && name.starts_with(&prefix) && plain(&name) == name, "{name}");
                assert!(seen.insert(name.clone()), "{name} is given twice");
            }
        }
        assert_eq!(tools(&prefix("a_b", &awkward), awkward)["a_b"], "mcp__a_b__a_b");
    }
}
