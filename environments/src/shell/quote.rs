//! Turns any bytes into one bash word.

use std::fmt::Write;

/// Quotes text as one bash word of printable ASCII, so that it means the same in every locale.
/// Bash cannot hold a NUL: it ends the word's value.
///
/// ```
/// assert_eq!(toolyard_environments::quote("it's $HOME\n"), r"$'it\'s $HOME\n'");
/// ```
pub fn quote(text: impl AsRef<[u8]>) -> String {
    let text = text.as_ref();
    let mut word = String::with_capacity(text.len() + 16);
    word.push_str("$'");
    for &byte in text {
        match byte {
            b'\'' => word.push_str("\\'"),
            b'\\' => word.push_str("\\\\"),
            b'\n' => word.push_str("\\n"),
            b' '..=b'~' => word.push(byte.into()),
            _ => _ = write!(word, "\\{byte:03o}"),
        }
    }
    word.push('\'');
    word
}
