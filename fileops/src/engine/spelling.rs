//! Finds the path that was meant, when no file has the path that was typed.

use std::collections::{BTreeSet, HashMap};

use crate::formats::names::fold;
use crate::remote::snapshot::folder_of;

const MAX_SIMILAR_PATHS: usize = 5;
const MIN_NAME_LIKENESS: f64 = 0.6;
/// What a name gains in likeness by differing only in its extension.
const SAME_STEM_BONUS: f64 = 0.6;

/// Existing paths, found by how their last name looks.
pub(super) struct LookAlikes<'a>(HashMap<String, BTreeSet<&'a str>>);

impl<'a> LookAlikes<'a> {
    pub(super) fn new(existing: &'a [String]) -> Self {
        let mut by_look: HashMap<String, BTreeSet<&str>> = HashMap::new();
        for path in existing {
            by_look.entry(look_of(path)).or_default().insert(path);
        }
        Self(by_look)
    }

    /// Returns the other spellings of a missing path. In each, the first name that does not exist is replaced by an
    /// existing one that looks the same.
    pub(super) fn of(&self, missing: &str) -> Vec<String> {
        let name_ends = missing.rmatch_indices('/').map(|(slash, _)| slash);
        for end in std::iter::once(missing.len()).chain(name_ends) {
            let (start, rest) = missing.split_at(end);
            match self.0.get(&look_of(start)) {
                // This much of the path exists as it is, so the missing name has no other spelling.
                Some(paths) if paths.contains(start) => break,
                Some(paths) => return paths.iter().map(|path| format!("{path}{rest}")).collect(),
                None => {}
            }
        }
        Vec::new()
    }
}

/// Returns a path with only its last name folded, since folders that look the same are still two folders.
fn look_of(path: &str) -> String {
    let (folder, name) = path.split_at(folder_of(path).len());
    format!("{folder}{}", fold(name))
}

/// Returns the paths beside a missing file whose names come closest to its name, the closest first.
pub(super) fn similar_paths(missing: &str, neighbours: &[String]) -> Vec<String> {
    let (folder, wanted) = missing.rsplit_once('/').unwrap_or_default();
    let wanted = fold(wanted).to_lowercase();
    let mut scored: Vec<(f64, &str)> = Vec::new();
    for name in neighbours.iter().map(|name| name.trim_end_matches('/')) {
        let score = likeness(&fold(name).to_lowercase(), &wanted);
        if score >= MIN_NAME_LIKENESS {
            scored.push((score, name));
        }
    }
    scored.sort_by(|(left, _), (right, _)| right.total_cmp(left));
    scored.iter().take(MAX_SIMILAR_PATHS).map(|(_, name)| format!("{folder}/{name}")).collect()
}

fn likeness(name: &str, wanted: &str) -> f64 {
    let longest = name.chars().count().max(wanted.chars().count());
    let sameness = 1.0 - strsim::osa_distance(name, wanted) as f64 / longest as f64;
    let has_same_stem = !stem(name).is_empty() && stem(name) == stem(wanted);
    if has_same_stem { sameness + SAME_STEM_BONUS } else { sameness }
}

fn stem(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}
