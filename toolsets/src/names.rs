//! Near names, for errors about a name that does not exist.

const MAX_SUGGESTIONS: usize = 3;
const MAX_NAME_LENGTH: usize = 200;
const MIN_SIMILARITY: f64 = 0.6;
/// A candidate this much worse than the best one is noise.
const MAX_GAP: f64 = 0.15;

/// A sentence such as `` Did you mean `file`?`` with a space before it, or nothing if no name is near.
#[doc(hidden)]
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    if wrong.len() > MAX_NAME_LENGTH {
        return String::new();
    }
    let wrong = fold(wrong);
    let mut near: Vec<_> = known.into_iter().map(|name| (similarity(&wrong, &fold(name)), name)).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    let floor = near.first().map_or(0.0, |(best, _)| best - MAX_GAP).max(MIN_SIMILARITY);
    let near = near.iter().take(MAX_SUGGESTIONS).filter(|(score, _)| *score >= floor);
    let near: Vec<_> = near.map(|(_, name)| format!("`{name}`")).collect();
    if near.is_empty() { String::new() } else { format!(" Did you mean {}?", near.join(" or ")) }
}

fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn similarity(a: &str, b: &str) -> f64 {
    let nested = a.len().min(b.len()) >= 4 && (a.contains(b) || b.contains(a));
    strsim::normalized_damerau_levenshtein(a, b).max(if nested { 0.7 } else { 0.0 })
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
