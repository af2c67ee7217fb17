//! Okapi BM25 over a handful of short documents.

use std::collections::BTreeSet;

/// How slowly further occurrences of a term stop adding to a document's score.
const K1: f64 = 1.5;
/// How much a long document is marked down for its length, from 0 to 1.
const B: f64 = 0.75;
const MAX_QUERY_TERMS: usize = 64;

/// The terms of a text. It is split at anything but letters and digits, and inside `camelCase`.
/// A plural counts as its singular.
pub(crate) fn terms(text: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(text.len());
    let mut after_lowercase = false;
    for letter in text.chars() {
        // Scripts that put no space between words are matched character by character.
        let ideograph = ('\u{3040}'..='\u{9fff}').contains(&letter);
        if ideograph || (after_lowercase && letter.is_uppercase()) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        if ideograph {
            spaced.push(' ');
        }
        after_lowercase = letter.is_lowercase();
    }
    spaced.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(singular).collect()
}

fn singular(word: &str) -> String {
    match (word.strip_suffix("ies"), word.strip_suffix('s')) {
        (Some(stem), _) if stem.len() > 2 => format!("{stem}y"),
        (_, Some(stem)) if stem.len() > 2 && !stem.ends_with('s') => stem.into(),
        _ => word.into(),
    }
}

/// The score of each document; zero for one that shares no term with the query.
pub(crate) fn scores(query: &str, documents: &[Vec<String>]) -> Vec<f64> {
    let total = documents.len() as f64;
    let average_length = (documents.iter().map(Vec::len).sum::<usize>() as f64 / total).max(1.0);
    let mut scores = vec![0.0; documents.len()];
    for term in terms(query).into_iter().take(MAX_QUERY_TERMS).collect::<BTreeSet<_>>() {
        let count = |document: &Vec<String>| document.iter().filter(|word| **word == term).count() as f64;
        let counts: Vec<f64> = documents.iter().map(count).collect();
        let holders = counts.iter().filter(|count| **count > 0.0).count() as f64;
        let rarity = (1.0 + (total - holders + 0.5) / (holders + 0.5)).ln();
        for (index, document) in documents.iter().enumerate() {
            let damping = K1 * (1.0 - B + B * document.len() as f64 / average_length);
            scores[index] += rarity * counts[index] * (K1 + 1.0) / (counts[index] + damping);
        }
    }
    scores
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_prose_give_the_same_terms() {
        assert_eq!(terms("mcp__git__listIssues"), terms("MCP, git: list issue"));
        assert_eq!(terms("Queries pass 天气"), ["query", "pass", "天", "气"]);
    }

    #[test]
    fn a_score_follows_the_formula() {
        let scores = scores("red", &[terms("red red fox"), terms("dog")]);
        let wanted = 2f64.ln() * 2.0 * 2.5 / (2.0 + 1.5 * (0.25 + 0.75 * 1.5));
        assert!((scores[0] - wanted).abs() < 1e-12, "{scores:?}");
        assert_eq!(scores[1], 0.0);
    }
}
