//! Names that every model provider accepts, and that never collide.

use std::collections::{BTreeMap, BTreeSet};

use crate::text::{fingerprint, plain};

/// What the name of every outside server's tool starts with.
pub(crate) const PREFIX: &str = "mcp__";
const MAX_LENGTH: usize = 64;
const MAX_SERVER_LENGTH: usize = 40;
/// The number of hexadecimal digits that tell apart names which would collide.
const HASH_LENGTH: usize = 8;

/// The prefix of a server's tools. No server's prefix starts with another's, so a name has one owner.
pub(super) fn prefix(server: &str, all: &[&str]) -> String {
    let plain_name = plain(server);
    if plain_name.len() <= MAX_SERVER_LENGTH && !all.iter().any(|other| yields_to(server, other)) {
        return simple_prefix(server);
    }
    // A double underscore in the stem could make this prefix start with another's.
    let words: Vec<&str> = plain_name.split('_').filter(|word| !word.is_empty()).collect();
    let mut stem = words.join("_");
    stem.truncate(MAX_SERVER_LENGTH - HASH_LENGTH - 1);
    format!("{PREFIX}{}_{}__", stem.trim_end_matches('_'), fingerprint(server, HASH_LENGTH))
}

fn simple_prefix(server: &str) -> String {
    format!("{PREFIX}{}__", plain(server))
}

/// Whether a server must give up its simple prefix, because that starts with the other server's.
/// Where the two are equal, as for `a-b` and `a_b`, the server whose name needed no change keeps it.
fn yields_to(server: &str, other: &str) -> bool {
    let own = simple_prefix(server);
    let theirs = simple_prefix(other);
    if own == theirs {
        return other != server && plain(server) != server;
    }
    own.starts_with(&theirs)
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

/// Gives each name a cleaned form of its own. One that is taken or too long ends in a hash of the original.
fn distinct<'a>(
    names: impl IntoIterator<Item = &'a str>,
    clean: impl Fn(&str) -> String,
    needs_no_change: impl Fn(&str) -> bool,
) -> BTreeMap<&'a str, String> {
    // A name that needs no change has first claim, and the order in which the server lists them does not matter.
    let sorted: BTreeSet<&str> = names.into_iter().collect();
    let (unchanged, changed): (Vec<&str>, Vec<&str>) = sorted.into_iter().partition(|name| needs_no_change(name));

    let mut taken = BTreeSet::new();
    let mut assigned = BTreeMap::new();
    for name in unchanged.into_iter().chain(changed) {
        let mut ours = clean(name);
        while ours.is_empty() || ours.len() > MAX_LENGTH || taken.contains(&ours) {
            let hash = fingerprint(&format!("{name} {ours}"), HASH_LENGTH);
            ours.truncate(MAX_LENGTH - HASH_LENGTH - 1);
            ours = format!("{ours}_{hash}");
        }
        taken.insert(ours.clone());
        assigned.insert(name, ours);
    }
    assigned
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
