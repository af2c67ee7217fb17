//! Images in a build without the feature `images`, which can neither check nor scale them.

use super::picture::{MAX_BYTES, Picture, media_type};
use crate::documents::document::DocumentError;

const MISSING_FEATURE: &str = "toolyard was built without the feature `images`";

/// Passes the image on as it is, unless it has too many bytes for a provider.
pub(crate) fn prepare(bytes: &[u8]) -> Result<Picture, DocumentError> {
    let media_type = media_type(bytes).ok_or_else(|| DocumentError::damaged("it is not an image"))?;
    if bytes.len() > MAX_BYTES {
        return Err(DocumentError::Unsupported(format!("the image must be scaled down, and {MISSING_FEATURE}")));
    }
    let note = format!("It was neither checked nor scaled, because {MISSING_FEATURE}.");
    Ok(Picture { media_type, data: bytes.to_vec(), note: Some(note) })
}
