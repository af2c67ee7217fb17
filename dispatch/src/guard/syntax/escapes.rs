//! Backslash escapes, as `$' '`, `printf` and `echo -e` decode them.

/// One decoded escape.
struct Escape {
    character: char,
    /// How many bytes the escape takes after its backslash.
    length: usize,
}

/// Decodes the escapes in a text. A backslash that starts no known escape stays.
pub(in crate::guard) fn unescape(mut text: &str) -> String {
    let mut decoded = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        let escape = numeric_escape(after).or_else(|| letter_escape(after));
        let Escape { character, length } = escape.unwrap_or(Escape { character: '\\', length: 0 });
        decoded.push_str(before);
        decoded.push(character);
        text = &after[length..];
    }
    decoded + text
}

/// Decodes `x41`, `u0041`, `U00000041` or `101` at the start of the text.
fn numeric_escape(text: &str) -> Option<Escape> {
    let (prefix, radix, max_digits) = match text.chars().next()? {
        'x' => ("x", 16, 2),
        'u' => ("u", 16, 4),
        'U' => ("U", 16, 8),
        _ => ("", 8, 3),
    };
    let after_prefix = &text[prefix.len()..];
    let digits = after_prefix.chars().take(max_digits).take_while(|digit| digit.is_digit(radix)).count();
    let number = u32::from_str_radix(&after_prefix[..digits], radix).ok()?;
    Some(Escape { character: char::from_u32(number)?, length: prefix.len() + digits })
}

fn letter_escape(text: &str) -> Option<Escape> {
    let character = match text.chars().next()? {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        same @ ('\\' | '\'' | '"') => same,
        _ => return None,
    };
    Some(Escape { character, length: 1 })
}
