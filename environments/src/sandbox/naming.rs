//! Names for sandboxes and their folders.

use sha2::{Digest, Sha256};

const LONGEST_PLAIN_NAME: usize = 40;
const SHORT_DIGEST_LENGTH: usize = 12;

/// Returns the SHA-256 of the bytes, in hexadecimal.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Returns twelve hexadecimal digits of the bytes' SHA-256, which is enough to tell sandboxes apart.
pub(crate) fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    digest(bytes)[..SHORT_DIGEST_LENGTH].to_owned()
}

/// Turns any text into a name that is safe for a folder or a container.
///
/// No two texts get the same name, even on a file system that ignores case. A short, plain text is its own name.
pub fn slug(text: &str) -> String {
    let is_plain = |letter: &char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    let plain: String = text.to_lowercase().chars().filter(is_plain).take(LONGEST_PLAIN_NAME).collect();
    if plain == text && !text.is_empty() {
        return plain;
    }
    format!("x{plain}.{}", short_digest(text))
}

/// Returns this machine's name, which tells apart machines that share a home folder or an engine.
pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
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
