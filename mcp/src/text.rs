//! Small helpers for names and messages.

use std::error::Error;

use rmcp::model::Implementation;
use sha2::{Digest, Sha256};

/// The name and version with which toolyard introduces itself to clients and servers.
pub(crate) fn implementation() -> Implementation {
    Implementation::new("toolyard", env!("CARGO_PKG_VERSION"))
}

/// Returns an even number of hexadecimal digits that depend on the text alone.
pub(crate) fn fingerprint(text: &str, digits: usize) -> String {
    hex::encode(&Sha256::digest(text)[..digits / 2])
}

/// Replaces every character but ASCII letters and digits with `_`.
pub(crate) fn plain(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

/// Describes an error together with its causes, since the outermost seldom says what to fix.
pub(crate) fn explain(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
