//! Tells a slip of the fingers from another name.
//!
//! Names in code often differ by one letter: `getter` and `setter`, `row` and `rows`, `strcmp` and `strncmp`. So the
//! more a slip looks like such a pair, the longer the word has to be.

use std::ops::Range;

/// In fewer letters a swap is as likely to be another name, as in `pos_xy` and `pos_yx`.
const MIN_LETTERS_FOR_SWAP: usize = 4;
/// In fewer letters a doubled one is as likely to be another word, as in `lose` and `loose`.
const MIN_LETTERS_FOR_DOUBLING: usize = 6;
/// In fewer letters one more or one other is as likely to be another name, as in `getuid` and `geteuid`.
const MIN_LETTERS_FOR_ANY_SLIP: usize = 8;
/// So many letters at each end of a word may be a prefix or an ending, which changes its meaning.
const LETTERS_OF_AN_AFFIX: usize = 2;

/// Whether `typed` is `found` with two letters swapped or one doubled, or, deep inside a long word, with a letter
/// dropped, a letter added or a vowel mistaken.
pub(super) fn is_misspelling(typed: &str, found: &str) -> bool {
    if found.starts_with(char::is_numeric) {
        return false;
    }
    let typed: Vec<char> = typed.chars().collect();
    let found: Vec<char> = found.chars().collect();
    let Some(at) = typed.iter().zip(&found).position(|(left, right)| left != right) else { return false };
    if typed.len() == found.len() {
        return swaps_letters(&typed, &found, at) || mistakes_vowel(&typed, &found, at);
    }
    let (longer, shorter) = if typed.len() > found.len() { (&typed, &found) } else { (&found, &typed) };
    let has_one_more_letter = longer[at + 1..] == shorter[at..];
    // An `s` makes a plural, also in the middle of a name.
    let is_stray_letter = longer[at] != 's' && is_deep_in_long_word(longer, at);
    has_one_more_letter && (doubles_letter(longer, shorter, at) || is_stray_letter)
}

fn swaps_letters(typed: &[char], found: &[char], at: usize) -> bool {
    let are_letters = typed.get(at..at + 2).is_some_and(|pair| pair.iter().all(|letter| letter.is_alphabetic()));
    if !are_letters || run_around(typed, at, char::is_alphabetic).len() < MIN_LETTERS_FOR_SWAP {
        return false;
    }
    let mut swapped = typed.to_vec();
    swapped.swap(at, at + 1);
    swapped == found
}

fn mistakes_vowel(typed: &[char], found: &[char], at: usize) -> bool {
    is_vowel(typed[at]) && is_vowel(found[at]) && typed[at + 1..] == found[at + 1..] && is_deep_in_long_word(found, at)
}

/// Whether the letter that `longer` has over `shorter` repeats the one before it, and more letters follow.
fn doubles_letter(longer: &[char], shorter: &[char], at: usize) -> bool {
    let is_repeated = at > 1 && longer[at] == longer[at - 1] && longer[at].is_alphabetic();
    let is_long = run_around(shorter, at, char::is_alphabetic).len() >= MIN_LETTERS_FOR_DOUBLING;
    is_repeated && shorter[at].is_alphabetic() && is_long
}

/// Whether the letter lies well inside one word of a name. A capital starts a new word.
fn is_deep_in_long_word(name: &[char], at: usize) -> bool {
    let mut word = run_around(name, at, char::is_lowercase);
    if word.start > 0 && name[word.start - 1].is_uppercase() {
        word.start -= 1;
    }
    let is_inner = at >= word.start + LETTERS_OF_AN_AFFIX && at + LETTERS_OF_AN_AFFIX < word.end;
    // Letters without a vowel among them are an abbreviation, as at the start of `strncasecmp`.
    let follows_syllable = name[word.start..at].iter().any(|letter| is_vowel(letter.to_ascii_lowercase()));
    word.len() >= MIN_LETTERS_FOR_ANY_SLIP && is_inner && follows_syllable
}

fn is_vowel(letter: char) -> bool {
    "aeiou".contains(letter)
}

/// The run of characters of one kind that reaches this position.
fn run_around(name: &[char], at: usize, is_of_kind: fn(char) -> bool) -> Range<usize> {
    let before = name[..at].iter().rev().take_while(|letter| is_of_kind(**letter)).count();
    let after = name[at..].iter().take_while(|letter| is_of_kind(**letter)).count();
    at - before..at + after
}
