//! Near names, for errors about a name that does not exist.

const MAX_SUGGESTIONS: usize = 3;
const MAX_NAME_LENGTH: usize = 200;
const MIN_SIMILARITY: f64 = 0.6;
/// A candidate this much worse than the best one is noise.
const MAX_GAP: f64 = 0.15;
/// The similarity of two names of which one holds the other, as `functions.terminal` holds `terminal`.
const NESTED_SIMILARITY: f64 = 0.7;
/// A shorter name is inside too many others by chance.
const MIN_NESTED_LENGTH: usize = 4;

struct Candidate<'a> {
    name: &'a str,
    similarity: f64,
}

/// Suggests what a wrong name may have meant, in a sentence such as `` Did you mean `file`?`` that has a space before
/// it. The text is empty if no known name is near.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    if wrong.len() > MAX_NAME_LENGTH {
        return String::new();
    }
    let wrong = fold(wrong);
    let rate = |name| Candidate { name, similarity: similarity(&wrong, &fold(name)) };
    let mut candidates: Vec<Candidate> = known.into_iter().map(rate).collect();
    candidates.sort_by(|a, b| b.similarity.total_cmp(&a.similarity).then(a.name.cmp(b.name)));
    candidates.dedup_by_key(|candidate| candidate.name);

    let best = candidates.first().map_or(0.0, |candidate| candidate.similarity);
    let floor = (best - MAX_GAP).max(MIN_SIMILARITY);
    candidates.retain(|candidate| candidate.similarity >= floor);
    candidates.truncate(MAX_SUGGESTIONS);
    if candidates.is_empty() {
        return String::new();
    }
    let quoted: Vec<String> = candidates.iter().map(|candidate| format!("`{}`", candidate.name)).collect();
    format!(" Did you mean {}?", quoted.join(" or "))
}

/// Drops the case and the separators of a name.
fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// How alike two folded names are, from 0 to 1.
fn similarity(a: &str, b: &str) -> f64 {
    let by_edits = strsim::normalized_damerau_levenshtein(a, b);
    let is_nested = a.len().min(b.len()) >= MIN_NESTED_LENGTH && (a.contains(b) || b.contains(a));
    if is_nested { by_edits.max(NESTED_SIMILARITY) } else { by_edits }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_of_spelling_case_and_prefix_are_near() {
        let known = ["terminal", "read_file", "write_file", "mcp__time__convert"];
        assert_eq!(suggestion("termnial", known), " Did you mean `terminal`?");
        assert_eq!(suggestion("ReadFile", known), " Did you mean `read_file`?");
        assert_eq!(suggestion("convert", known), " Did you mean `mcp__time__convert`?");
        assert_eq!(suggestion("functions.terminal", known), " Did you mean `terminal`?");
        assert_eq!(suggestion("juggle", known), "");
        assert_eq!(suggestion("", known), "");
    }
}
