//! Turns a downloaded body into text, whatever its kind.

use toolyard_protocol::Secrets;
use toolyard_registry::CancellationToken;

use super::content::Content;
use super::decode::{Text, decode};
use super::fetch::Download;
use super::html;

const MAX_TITLE_CHARS: usize = 500;

/// Returns the text with its secrets masked. This blocks, and gives up on HTML once `stop` is cancelled.
pub(super) fn convert(download: &Download, secrets: &Secrets, stop: &CancellationToken) -> Result<Content, String> {
    let mut content = match decode(&download.content_type, &download.body)? {
        // The HTML is masked too, because Markdown's escapes would disguise a secret that holds `_` or `*`.
        Text::Html(markup) => html::convert(&secrets.masked(&markup), &download.url, stop)?,
        Text::Plain(text) => Content::plain(text),
        Text::InPdf => Content::plain(pdf_text(&download.body)?),
    };
    content.mask(secrets);
    content.title = content.title.chars().take(MAX_TITLE_CHARS).collect();
    Ok(content)
}

/// The pages of a PDF as `read_file` shows them, and then a line for each part that could not be read.
#[cfg(feature = "documents")]
fn pdf_text(pdf: &[u8]) -> Result<String, String> {
    let document =
        toolyard_fileops::documents::read_pdf(pdf).map_err(|cause| format!("The PDF cannot be read: {cause}."))?;
    let mut text = document.text;
    for note in document.notes {
        text.push_str(&format!("[{note}]\n"));
    }
    Ok(text)
}

#[cfg(not(feature = "documents"))]
fn pdf_text(_pdf: &[u8]) -> Result<String, String> {
    Err("This is a PDF, and toolyard was built without the feature `documents`, which reads them.".into())
}
