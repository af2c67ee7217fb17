//! Takes the secrets out of the lines that a refusal or a warning quotes.
//!
//! The matcher knows no secrets. It cuts long lines and puts a number before each, and either can split a secret so that
//! it is no longer recognised. So each line that holds a part of one is quoted afresh, from the masked text.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use toolyard_protocol::Secrets;

use super::cut::{CUT_MARK, first_chars, mask_keeping_lines};
use crate::fuzzy::Excerpt;

const MAX_LINE_CHARS: usize = 1_000;

/// Returns the excerpts of a text with every secret masked.
pub(super) fn masked_excerpts(secrets: &Arc<Secrets>, text: &str, excerpts: &[Excerpt]) -> Vec<Excerpt> {
    let quoted: BTreeSet<usize> =
        excerpts.iter().flat_map(|excerpt| excerpt.text.lines()).filter_map(line_number).collect();
    if quoted.is_empty() || secrets.is_empty() {
        return excerpts.to_vec();
    }
    let masked = mask_keeping_lines(secrets, text);
    let mut masked_lines = BTreeMap::new();
    for (number, (line, masked_line)) in (1..).zip(text.lines().zip(masked.lines().chain(std::iter::repeat("")))) {
        if line != masked_line && quoted.contains(&number) {
            masked_lines.insert(number, numbered(number, masked_line));
        }
    }
    let requote = |excerpt: &Excerpt| {
        let replacement = |line| line_number(line).and_then(|number| masked_lines.get(&number));
        let lines: Vec<&str> =
            excerpt.text.split('\n').map(|line| replacement(line).map_or(line, String::as_str)).collect();
        Excerpt { line: excerpt.line, text: lines.join("\n") }
    };
    excerpts.iter().map(requote).collect()
}

fn line_number(quoted_line: &str) -> Option<usize> {
    let (digits, _) = quoted_line.split_once('|')?;
    digits.parse().ok()
}

fn numbered(number: usize, line: &str) -> String {
    let shown = first_chars(line, MAX_LINE_CHARS);
    let mark = if shown.len() < line.len() { CUT_MARK } else { "" };
    format!("{number}|{shown}{mark}")
}
