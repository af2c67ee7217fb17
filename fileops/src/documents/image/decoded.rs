//! Decodes an image to prove that it is whole, and scales it down if a provider would refuse it.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::codecs::gif::GifDecoder;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{AnimationDecoder, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage};
use serde::{Deserialize, Serialize};

use super::integrity::is_whole;
use super::picture::{MAX_BYTES, Picture, media_type};
use crate::documents::document::DocumentError;
use crate::documents::worker;

/// The longest side that every provider accepts, however many images the request holds.
const MAX_SIDE: u32 = 2_000;
/// The most memory for decoded pixels, which leaves the child process room to scale them.
const MAX_DECODED_BYTES: u64 = 384 << 20;
const JPEG_QUALITY: u8 = 85;

/// A smaller or simpler copy of an image, as the child process sends it back.
#[derive(Serialize, Deserialize)]
struct Conversion {
    base64: String,
    note: String,
}

/// Checks an image and makes it fit. One that already fits keeps its bytes. It blocks until a child process answers.
pub(crate) fn prepare(bytes: &[u8]) -> Result<Picture, DocumentError> {
    let (data, note) = match worker::run(|| convert(bytes))? {
        Some(copy) => (BASE64_STANDARD.decode(copy.base64).map_err(DocumentError::damaged)?, Some(copy.note)),
        None => (bytes.to_vec(), None),
    };
    let media_type = media_type(&data).ok_or_else(|| DocumentError::damaged("it is not an image"))?;
    Ok(Picture { media_type, data, note })
}

/// Returns `None` if the image can be attached as it is.
fn convert(bytes: &[u8]) -> Result<Option<Conversion>, DocumentError> {
    let format = image::guess_format(bytes).map_err(explain)?;
    if !is_whole(format, bytes) {
        return Err(DocumentError::damaged("the image is cut short or garbled"));
    }
    let is_animated = format == ImageFormat::Gif && count_frames(bytes).map_err(explain)? > 1;
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(explain)?;
    let (width, height) = decoder.dimensions();
    if width == 0 || height == 0 {
        return Err(DocumentError::damaged("the image has no pixels"));
    }
    if decoder.total_bytes() > MAX_DECODED_BYTES {
        return Err(DocumentError::TooLarge(format!("an image of {width}x{height} pixels is too large to decode")));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(explain)?;

    let has_too_many_pixels = width.max(height) > MAX_SIDE;
    if !has_too_many_pixels && bytes.len() <= MAX_BYTES && !is_animated {
        return Ok(None);
    }
    if has_too_many_pixels {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    // A camera stores which way is up beside the pixels, and the copy has only the pixels.
    image.apply_orientation(orientation);
    let data = encode_to_fit(&mut image, format).map_err(explain)?;

    let original = format!("{width}x{height} pixels, {} bytes", bytes.len());
    let copy = format!("{}x{}", image.width(), image.height());
    let note = if is_animated {
        format!("It is the first frame, at {copy}, of an animation ({original}).")
    } else if image.width().max(image.height()) < width.max(height) {
        format!("It was scaled down to {copy} from {original}; crop the file to see detail.")
    } else {
        format!("It was compressed to fit the size that models accept, from {original}.")
    };
    Ok(Some(Conversion { base64: BASE64_STANDARD.encode(data), note }))
}

/// Encodes the image within [`MAX_BYTES`], and scales it down further if nothing else will do.
fn encode_to_fit(image: &mut DynamicImage, original_format: ImageFormat) -> Result<Vec<u8>, ImageError> {
    // PNG keeps the text of a screenshot sharp, but gains nothing for what was a JPEG already.
    if original_format != ImageFormat::Jpeg {
        let mut png = Vec::new();
        image.write_with_encoder(PngEncoder::new(&mut png))?;
        if png.len() <= MAX_BYTES {
            return Ok(png);
        }
    }
    loop {
        let mut jpeg = Vec::new();
        on_white(image).write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY))?;
        if jpeg.len() <= MAX_BYTES {
            return Ok(jpeg);
        }
        let side = image.width().max(image.height()) * 3 / 4;
        *image = image.thumbnail(side, side);
    }
}

/// JPEG has no transparency, and merely dropping it would leave dark lines on black.
fn on_white(image: &DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.to_rgb8();
    }
    let pixels = image.to_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = pixels.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|channel| (channel * alpha / 255 + (255 - alpha)) as u8))
    })
}

/// Counts a GIF's frames up to two, since some providers refuse an animation.
fn count_frames(gif: &[u8]) -> Result<usize, ImageError> {
    let mut decoder = GifDecoder::new(Cursor::new(gif))?;
    decoder.set_limits(image::Limits::default())?;
    Ok(decoder.into_frames().take(2).count())
}

fn explain(error: ImageError) -> DocumentError {
    match error {
        ImageError::Limits(_) => DocumentError::TooLarge("the image is too large to decode".into()),
        ImageError::Unsupported(cause) => DocumentError::Unsupported(format!("it cannot be decoded ({cause})")),
        other => DocumentError::damaged(other),
    }
}

#[cfg(test)]
mod tests {
    use image::codecs::gif::GifEncoder;
    use image::{Frame, GenericImageView, GrayImage, Luma, Rgba, RgbaImage};

    use super::*;

    fn stripes(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        let image = GrayImage::from_fn(width, height, |x, y| Luma([(x * 31 + y * 17) as u8]));
        let mut bytes = Cursor::new(Vec::new());
        DynamicImage::from(image).into_rgb8().write_to(&mut bytes, format).unwrap();
        bytes.into_inner()
    }

    fn dimensions(picture: &Picture) -> (u32, u32) {
        image::load_from_memory(&picture.data).unwrap().dimensions()
    }

    #[test]
    fn an_image_that_fits_keeps_its_bytes_and_one_cut_short_is_an_error() {
        for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
            let whole = stripes(64, 64, format);
            let unchanged = Picture { media_type: format.to_mime_type(), data: whole.clone(), note: None };
            assert_eq!(prepare(&whole), Ok(unchanged));
            let cut = prepare(&whole[..whole.len() * 9 / 10]);
            assert!(matches!(cut, Err(DocumentError::Damaged(_))), "{format:?}: {cut:?}");
        }
    }

    #[test]
    fn a_jpeg_with_a_garbled_middle_is_an_error() {
        let mut jpeg = stripes(64, 64, ImageFormat::Jpeg);
        let late = jpeg.len() * 9 / 10;
        jpeg[late..late + 2].copy_from_slice(b"\xFF\x13");
        assert!(matches!(prepare(&jpeg), Err(DocumentError::Damaged(_))));
    }

    #[test]
    fn a_long_image_is_scaled_and_the_note_gives_both_sizes() {
        let picture = prepare(&stripes(20, 10_000, ImageFormat::Png)).unwrap();
        assert_eq!((picture.media_type, dimensions(&picture)), ("image/png", (4, 2_000)));
        assert!(picture.note.unwrap().contains("to 4x2000 from 20x10000"));
        assert_eq!(dimensions(&prepare(&stripes(9_000, 1, ImageFormat::Png)).unwrap()), (2_000, 1));
    }

    #[test]
    fn a_scaled_photograph_is_turned_upright() {
        let quarter_turn = b"\xFF\xE1\0\x22Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        let plain = stripes(4_000, 8, ImageFormat::Jpeg);
        let picture = prepare(&[&plain[..2], quarter_turn, &plain[2..]].concat()).unwrap();
        assert_eq!((picture.media_type, dimensions(&picture)), ("image/jpeg", (4, 2_000)));
    }

    #[test]
    fn an_animation_gives_its_first_frame() {
        let mut gif = Vec::new();
        let frames = [0, 255].map(|red| Frame::new(RgbaImage::from_pixel(4, 4, Rgba([red, 0, 0, 255]))));
        GifEncoder::new(&mut gif).encode_frames(frames).unwrap();
        let picture = prepare(&gif).unwrap();
        assert_eq!(image::load_from_memory(&picture.data).unwrap().get_pixel(0, 0), Rgba([0, 0, 0, 255]));
        assert!(picture.note.unwrap().contains("first frame"));
    }

    #[test]
    fn a_small_file_that_claims_a_vast_size_is_refused() {
        let mut gif = stripes(4, 4, ImageFormat::Gif);
        gif[6..10].fill(0xFF);
        assert!(matches!(prepare(&gif), Err(DocumentError::TooLarge(_))));
    }

    #[test]
    fn transparency_becomes_white() {
        let clear = DynamicImage::from(RgbaImage::from_pixel(1, 1, Rgba([0, 0, 0, 0])));
        assert_eq!(on_white(&clear).into_raw(), [255, 255, 255]);
    }
}
