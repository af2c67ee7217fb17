//! Turns a body into text: what kind it is, and which encoding it has.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// Browsers look this far for a declaration, give or take; many pages put theirs past the standard's 1,024 bytes.
const PRESCAN_BYTES: usize = 4_096;
const DETECTION_BYTES: usize = 256 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Text {
    Html(String),
    Plain(String),
}

pub(super) fn decode(content_type: &str, body: &[u8]) -> Result<Text, String> {
    let content_type = content_type.to_ascii_lowercase();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let start = String::from_utf8_lossy(&body[..body.len().min(PRESCAN_BYTES)]).to_ascii_lowercase();
    let is_html = match media_type {
        "" => ["<!doctype html", "<html", "<title", "<body"].iter().any(|tag| start.contains(tag)),
        known => matches!(known, "text/html" | "application/xhtml+xml"),
    };
    let encoding = labelled(&content_type, "charset")
        .or_else(|| xml_declaration(&start))
        .or_else(|| meta_declaration(&start).filter(|_| is_html))
        .unwrap_or_else(|| detect(body));
    // A byte order mark overrides the encoding.
    let text = encoding.decode(body).0.into_owned();
    if is_html {
        return Ok(Text::Html(text));
    }
    if is_binary(media_type) || start.starts_with("%pdf-") || text.contains('\0') {
        let kind = if media_type.is_empty() { "binary data" } else { media_type };
        return Err(format!("This is {kind}, not a page or text. Download it and convert it with another tool."));
    }
    Ok(Text::Plain(text))
}

fn is_binary(media_type: &str) -> bool {
    let family = media_type.split('/').next().unwrap_or_default();
    matches!(family, "image" | "audio" | "video" | "font") && !media_type.ends_with("+xml")
}

fn xml_declaration(start: &str) -> Option<&'static Encoding> {
    labelled(start.strip_prefix("<?xml")?.split('>').next()?, "encoding").map(Encoding::output_encoding)
}

/// A declaration that could be read as ASCII is not in UTF-16, whatever it says; `output_encoding` makes that UTF-8.
fn meta_declaration(start: &str) -> Option<&'static Encoding> {
    let mut parts = start.split("<!--");
    let uncommented = parts.next().into_iter().chain(parts.filter_map(|part| Some(part.split_once("-->")?.1)));
    let mut tags = uncommented.flat_map(|part| part.split("<meta").skip(1));
    tags.find_map(|tag| labelled(tag.split('>').next()?, "charset")).map(Encoding::output_encoding)
}

/// The encoding named by `key=label`, with or without quotes.
fn labelled(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    let label = value.split([' ', '"', '\'', ';', ',', '/']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn detect(body: &[u8]) -> &'static Encoding {
    if str::from_utf8(body).is_ok() {
        return UTF_8;
    }
    let sample = &body[Encoding::ascii_valid_up_to(body).saturating_sub(16)..];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample[..sample.len().min(DETECTION_BYTES)], sample.len() <= DETECTION_BYTES);
    detector.guess(None, Utf8Detection::Allow)
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, KOI8_R, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    #[test]
    fn every_way_of_giving_an_encoding_is_honoured() {
        let cases = [
            ("text/html; Charset=\"ISO-8859-1\"", "café", WINDOWS_1252),
            ("text/html; charset=koi8-r", "<meta charset=utf-8>да", KOI8_R),
            ("text/html", "<meta name=a><META CHARSET='shift_jis'/>海", SHIFT_JIS),
            ("text/html; charset=none", "<meta http-equiv=content-type content=\"text/html; charset=gb2312\">海", GBK),
            ("text/html", "<!-- <meta charset=gbk> --><meta charset=koi8-r>да", KOI8_R),
            ("text/html", "<meta charset=utf-16>海", UTF_8),
            ("application/xhtml+xml", "<?xml version='1.0' encoding='koi8-r'?>да", KOI8_R),
            ("text/html", "<p>Эта страница не сообщает, в какой кодировке она написана.", WINDOWS_1251),
            ("", "<!DOCTYPE html>海", UTF_8),
        ];
        for (content_type, page, encoding) in cases {
            assert_eq!(decode(content_type, &encoding.encode(page).0), Ok(Text::Html(page.into())));
        }
    }

    #[test]
    fn a_byte_order_mark_wins_and_is_removed() {
        for body in [&b"\xEF\xBB\xBF\xC3\xA9a"[..], b"\xFF\xFE\xE9\0a\0"] {
            assert_eq!(decode("text/plain; charset=gbk", body), Ok(Text::Plain("éa".into())));
        }
    }

    #[test]
    fn text_of_any_type_passes_and_binary_data_does_not() {
        for content_type in ["application/json", "application/octet-stream", "image/svg+xml", "text/plain", ""] {
            assert_eq!(decode(content_type, b"<b>a</b>"), Ok(Text::Plain("<b>a</b>".into())));
        }
        for (content_type, body) in [("image/png", "a"), ("application/pdf", "%PDF-1.7"), ("", "PK\x03\x04\0")] {
            assert!(decode(content_type, body.as_bytes()).unwrap_err().contains("not a page or text"));
        }
    }
}
