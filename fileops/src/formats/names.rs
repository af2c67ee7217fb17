//! What the name of a file says, and which names look the same.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

/// Returns the part of a path after its last dot, in lower case.
pub(crate) fn extension(path: &str) -> String {
    Path::new(path).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Returns a name as somebody would type it after seeing it: with composed accents and plain spaces.
///
/// macOS, for one, stores accents decomposed, and puts a narrow no-break space into the name of a screenshot.
pub(crate) fn fold(name: &str) -> String {
    name.nfc().map(|character| if looks_like_a_space(character) { ' ' } else { character }).collect()
}

fn looks_like_a_space(character: char) -> bool {
    matches!(character, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}')
}
