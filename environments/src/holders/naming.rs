//! Names for sandboxes and their folders.

use sha2::{Digest, Sha256};

const LONGEST_PLAIN_NAME: usize = 40;

/// SHA-256, in hexadecimal.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Enough of [`digest`] to tell sandboxes apart.
pub(crate) fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    digest(bytes)[..12].to_owned()
}

/// Any text as a name that is safe for a folder or a container, and that no other text gets, whatever the case
/// rules of the file system.
pub(crate) fn slug(text: &str) -> String {
    let is_plain = |letter: &char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    let plain: String = text.to_lowercase().chars().filter(is_plain).take(LONGEST_PLAIN_NAME).collect();
    if plain == text && !text.is_empty() { plain } else { format!("x{plain}.{}", short_digest(text)) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn slugs_are_safe_and_distinct() {
        let long = "a".repeat(500);
        let texts = ["a", "A", "a/", "../a", "..", ".", "", "任务", &long, &long[1..]];
        let slugs: BTreeSet<_> = texts.map(slug).into();
        assert_eq!(slugs.len(), texts.len());
        assert!(
            slugs
                .iter()
                .all(|slug| slug.is_ascii() && slug.len() < 60 && !slug.contains('/') && !slug.starts_with('.'))
        );
        assert_eq!(slug("default"), "default");
    }
}
