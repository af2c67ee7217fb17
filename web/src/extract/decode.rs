//! Turns a body into text: what kind it is, and which encoding it has.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// Browsers look this far for a declaration, give or take; many pages put theirs past the standard's 1,024 bytes.
pub(super) const PRESCAN_BYTES: usize = 4_096;
const DETECTION_BYTES: usize = 256 << 10;
const XHTML: &str = "application/xhtml+xml";
/// The tags whose content an HTML parser reads as text, up to their end tag.
const RAW_TAGS: [&str; 6] = ["script", "style", "title", "textarea", "iframe", "noscript"];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Text {
    Html(String),
    Plain(String),
    /// The body is a PDF, whose text needs a reader of its own.
    InPdf,
}

pub(super) fn decode(content_type: &str, body: &[u8]) -> Result<Text, String> {
    let content_type = content_type.to_ascii_lowercase();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let start = String::from_utf8_lossy(&body[..body.len().min(PRESCAN_BYTES)]).to_ascii_lowercase();
    // Servers label PDFs in many ways, and label an error page as the PDF that was asked for.
    if start.trim_start().starts_with("%pdf-") || (media_type == "application/pdf" && start.contains("%pdf-")) {
        return Ok(Text::InPdf);
    }
    let is_html = match media_type {
        "" => ["<!doctype html", "<html", "<title", "<body"].iter().any(|tag| start.contains(tag)),
        known => matches!(known, "text/html" | XHTML),
    };
    let encoding = labelled(&content_type, "charset")
        .or_else(|| xml_declaration(&start))
        .or_else(|| meta_declaration(&start).filter(|_| is_html))
        .unwrap_or_else(|| detect(body));
    // A byte order mark overrides the encoding.
    let (text, _, _) = encoding.decode(body);
    // Servers call many things HTML, but a real page survives a stray NUL.
    let is_markup = is_html && text.trim_start().starts_with('<');
    if is_binary(media_type) || (!is_markup && text.contains('\0')) {
        let kind = if media_type.is_empty() || is_html { "binary data" } else { media_type };
        return Err(format!("This is {kind}, not a page or text. Download it and convert it with another tool."));
    }
    Ok(match media_type {
        XHTML => Text::Html(without_empty_raw_tags(&text)),
        _ if is_html => Text::Html(text.into_owned()),
        _ => Text::Plain(text.into_owned()),
    })
}

/// Removes tags such as `<script/>`. XHTML allows them, but an HTML parser takes one as open to the end of the page.
fn without_empty_raw_tags(xhtml: &str) -> String {
    let mut html = String::with_capacity(xhtml.len());
    for piece in xhtml.split_inclusive('>') {
        let text_and_empty_tag = piece.strip_suffix("/>").and_then(|rest| rest.rsplit_once('<'));
        match text_and_empty_tag {
            Some((text, tag)) if RAW_TAGS.iter().any(|name| tag.starts_with(name)) => html.push_str(text),
            _ => html.push_str(piece),
        }
    }
    html
}

fn is_binary(media_type: &str) -> bool {
    let family = media_type.split('/').next().unwrap_or_default();
    matches!(family, "image" | "audio" | "video" | "font") && !media_type.ends_with("+xml")
}

/// The encoding in `<?xml ... ?>`. A declaration that could be read as ASCII is not in UTF-16, whatever it says, and
/// `output_encoding` turns that claim into UTF-8.
fn xml_declaration(start: &str) -> Option<&'static Encoding> {
    let declaration = start.strip_prefix("<?xml")?.split('>').next()?;
    labelled(declaration, "encoding").map(Encoding::output_encoding)
}

/// The encoding in the first `<meta>` tag that names one and is not in a comment.
fn meta_declaration(start: &str) -> Option<&'static Encoding> {
    let uncommented = without_comments(start);
    let mut tags = uncommented.split("<meta").skip(1).filter_map(|rest| rest.split('>').next());
    tags.find_map(|tag| labelled(tag, "charset")).map(Encoding::output_encoding)
}

fn without_comments(mut html: &str) -> String {
    let mut kept = String::new();
    while let Some((before, comment_onwards)) = html.split_once("<!--") {
        kept.push_str(before);
        html = comment_onwards.split_once("-->").map_or("", |(_, after)| after);
    }
    kept + html
}

/// The encoding named by `key=label`, with or without quotes.
fn labelled(text: &str, key: &str) -> Option<&'static Encoding> {
    let (_, after_key) = text.split_once(key)?;
    let value = after_key.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    let label = value.split([' ', '"', '\'', ';', ',', '/']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn detect(body: &[u8]) -> &'static Encoding {
    if is_mostly_utf8(body) {
        return UTF_8;
    }
    // ASCII tells the detector nothing, so the sample starts just before the first byte that is not ASCII.
    let sample = &body[Encoding::ascii_valid_up_to(body).saturating_sub(16)..];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample[..sample.len().min(DETECTION_BYTES)], sample.len() <= DETECTION_BYTES);
    detector.guess(None, Utf8Detection::Allow)
}

/// Whether the body is UTF-8 apart from a few damaged bytes. Text in another encoding is seldom valid UTF-8 by chance.
fn is_mostly_utf8(body: &[u8]) -> bool {
    let mut sound = 0;
    let mut damaged = 0;
    for chunk in body.utf8_chunks() {
        sound += chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        damaged += usize::from(!chunk.invalid().is_empty());
    }
    sound >= 4 * damaged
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
    fn a_damaged_byte_costs_only_itself() {
        let body = ["<p>naïve 日本語".as_bytes(), b"\xFF\0"].concat();
        assert_eq!(decode("text/html", &body), Ok(Text::Html("<p>naïve 日本語\u{fffd}\0".into())));
    }

    #[test]
    fn an_empty_script_tag_of_xhtml_does_not_swallow_the_page() {
        let xhtml = b"<title/>a<script src='a/b.js' /><br/><script>b</script>c";
        assert_eq!(decode(XHTML, xhtml), Ok(Text::Html("a<br/><script>b</script>c".into())));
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
        for (content_type, body) in [("image/png", "a"), ("", "PK\x03\x04\0"), ("text/html", "PK\x03\x04\0")] {
            assert!(decode(content_type, body.as_bytes()).unwrap_err().contains("not a page or text"));
        }
    }

    #[test]
    fn a_pdf_is_known_by_its_bytes_and_not_by_its_label() {
        for content_type in ["application/pdf", "application/octet-stream", "text/html", ""] {
            assert_eq!(decode(content_type, b"%PDF-1.7\n\0"), Ok(Text::InPdf));
        }
        assert_eq!(decode("application/pdf", b"Sign in first."), Ok(Text::Plain("Sign in first.".into())));
    }
}
