//! Estimates how many tokens a text costs a model.
//!
//! Characters are a poor measure: 100,000 of English prose are about 22,000 tokens, but as many of base64 are 70,000
//! and of Chinese over 100,000. Each model has a tokenizer of its own, so the estimate uses none. It prices each
//! character by what it is and what it follows, and errs on the high side.
//!
//! On 26 kinds of text, from prose and code to base64 and random Chinese, the true count with OpenAI's `o200k_base` and
//! `cl100k_base` was between 0.36 and 1.00 of the estimate. For English and source code it was about half.

/// The most estimated tokens that a tool should put into one page of a plain-text result. Some clients refuse a result
/// over 25,000 tokens, and the difference leaves room for the closing line.
pub const PAGE_TOKENS: usize = 24_000;

/// Prices are in hundredths of a token.
const TOKEN: usize = 100;
/// Few real words have this many letters.
const LONG_WORD: usize = 12;

/// The tokens of one page for a tool whose size limit is a setting. It is [`PAGE_TOKENS`], unless the user has raised
/// the limit above its default: then the page grows in proportion.
pub fn page_tokens(chosen_chars: usize, default_chars: usize) -> usize {
    let scaled = PAGE_TOKENS.saturating_mul(chosen_chars) / default_chars.max(1);
    scaled.max(PAGE_TOKENS)
}

/// Estimates the tokens of a text, on the high side.
pub fn estimate_tokens(text: &str) -> usize {
    total_price(text).div_ceil(TOKEN)
}

/// The longest start of a text that is estimated at no more than `tokens`.
pub fn head_within_tokens(text: &str, tokens: usize) -> &str {
    let mut room = tokens.saturating_mul(TOKEN);
    for (offset, price) in prices(text) {
        if price > room {
            return &text[..offset];
        }
        room -= price;
    }
    text
}

/// A long end of a text that is estimated at no more than `tokens`.
pub fn tail_within_tokens(text: &str, tokens: usize) -> &str {
    let mut remaining = total_price(text);
    if remaining <= tokens.saturating_mul(TOKEN) {
        return text;
    }
    // The tail's first characters lose the ones that they followed, which can raise their price.
    let room = tokens.saturating_sub(2).saturating_mul(TOKEN);
    for (offset, price) in prices(text) {
        if remaining <= room {
            return &text[offset..];
        }
        remaining -= price;
    }
    ""
}

fn total_price(text: &str) -> usize {
    prices(text).map(|(_, price)| price).sum()
}

/// The byte offset and the price of each character.
fn prices(text: &str) -> impl Iterator<Item = (usize, usize)> {
    let mut before = Before { previous: '\n', repeats: 0, letters: 0 };
    text.char_indices().map(move |(offset, character)| {
        let price = price(character, before);
        let repeats = if character == before.previous { before.repeats + 1 } else { 0 };
        let letters = if character.is_ascii_lowercase() { before.letters + 1 } else { 0 };
        before = Before { previous: character, repeats, letters };
        (offset, price)
    })
}

/// What precedes a character.
#[derive(Clone, Copy)]
struct Before {
    previous: char,
    /// How many times `previous` had been repeated by then.
    repeats: usize,
    /// How many small letters came in a row by then.
    letters: usize,
}

fn price(character: char, before: Before) -> usize {
    let previous = before.previous;
    match character {
        'a'..='z' | 'A'..='Z' => letter_price(character, before),
        // A number is split into groups of up to three digits, and a space does not join the first of them.
        '0'..='9' if previous.is_ascii_digit() => 40,
        '0'..='9' if previous == ' ' => 2 * TOKEN,
        // One space joins the word that follows it. A run of spaces is one more token, unless it is very long.
        ' ' if previous != ' ' => 0,
        ' ' if before.repeats > 0 => 5,
        '!'..='~' if character == previous && before.repeats > 0 => 15,
        '!'..='~' if character.is_ascii_punctuation() && previous.is_ascii_punctuation() => 70,
        '\0'..='\u{7f}' => TOKEN,
        // Greek and Cyrillic letters, and the lines of tables and trees.
        '\u{370}'..='\u{52f}' | '\u{2500}'..='\u{259f}' => 120,
        // Accented Latin, Armenian, Hebrew and Arabic letters can cost a token for each of their two bytes.
        '\u{80}'..='\u{7ff}' => 2 * TOKEN,
        // Korean syllables are many, so few of them have a token of their own.
        '\u{ac00}'..='\u{d7af}' => 270,
        // A common Chinese character is about one token, and a rare one is a token for each of its three bytes.
        '\u{800}'..='\u{ffff}' => 240,
        _ => 4 * TOKEN,
    }
}

/// A word is one token or a few. Random letters are split far more often. They show themselves by runs of consonants,
/// or by going on for longer than a word does.
fn letter_price(letter: char, before: Before) -> usize {
    let previous = before.previous;
    let looks_random = (is_consonant(letter) && is_consonant(previous)) || before.letters >= LONG_WORD;
    let starts_word = !previous.is_ascii_alphabetic() || (previous.is_ascii_lowercase() && letter.is_ascii_uppercase());
    if starts_word {
        TOKEN
    } else if letter.is_ascii_uppercase() || looks_random {
        65
    } else {
        20
    }
}

fn is_consonant(letter: char) -> bool {
    !matches!(letter.to_ascii_lowercase(), 'a' | 'e' | 'i' | 'o' | 'u')
}
