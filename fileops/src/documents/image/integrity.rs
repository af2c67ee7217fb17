//! Finds the damage that our decoders forgive by filling in grey, but that a provider's decoder may not.

use image::ImageFormat;

/// Whether the file has its end, and for a JPEG whether its markers lead there.
pub(super) fn is_whole(format: ImageFormat, bytes: &[u8]) -> bool {
    match format {
        ImageFormat::Png => memchr::memmem::rfind(bytes, b"IEND").is_some(),
        ImageFormat::Jpeg => jpeg_reaches_its_end(bytes),
        ImageFormat::WebP => webp_has_its_declared_size(bytes),
        _ => true,
    }
}

/// A WebP file starts with four letters and the size of all that follows those eight bytes.
fn webp_has_its_declared_size(webp: &[u8]) -> bool {
    let Some(([_, _, _, _, size @ ..], rest)) = webp.split_first_chunk::<8>() else { return false };
    rest.len() >= u32::from_le_bytes(*size) as usize
}

/// Follows a JPEG from marker to marker. A marker is the byte 0xFF and a code, and most start a segment with a length.
/// Segments are skipped whole, because one may hold a thumbnail with an end marker of its own.
fn jpeg_reaches_its_end(mut rest: &[u8]) -> bool {
    const END_OF_IMAGE: u8 = 0xD9;
    while let Some(offset) = memchr::memchr(0xFF, rest) {
        rest = &rest[offset + 1..];
        match *rest {
            [END_OF_IMAGE, ..] => return true,
            // These have no segment: a 0xFF among the pixels, padding, a restart and the start of the image.
            [0x00 | 0xFF | 0xD0..=0xD8, ..] => {}
            [0xC0..=0xFE, high, low, ..] => {
                let length = usize::from(u16::from_be_bytes([high, low]));
                rest = rest.get(1 + length..).unwrap_or_default();
            }
            _ => return false,
        }
    }
    false
}
