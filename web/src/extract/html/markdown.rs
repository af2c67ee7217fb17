//! The steps from a page's HTML to its text: parse, tidy, set the menus apart, and write Markdown.

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};
use markup5ever_rcdom::Handle;
use toolyard_registry::CancellationToken;
use url::Url;

use super::article::take_menus;
use super::parse::parse;
use super::tidy::tidy;
use super::tree::{find, text_within};
use super::{inline, table};
use crate::extract::content::Content;

/// Converts the page that was fetched from `url`. Parsing gives up once `stop` is cancelled.
pub(in crate::extract) fn convert(html: &str, url: &Url, stop: &CancellationToken) -> Result<Content, String> {
    let document = parse(html, stop)?;
    let title = title_of(&document);
    tidy(&document, url);
    let menus = markdown_of(&take_menus(&document, stop))?;
    let article = markdown_of(&document)?;
    if article.is_empty() {
        return Ok(Content { title, ..Content::plain(menus) });
    }
    Ok(Content { title, article, menus })
}

/// The words of the `<title>`, or else of the first `<h1>`.
fn title_of(document: &Handle) -> String {
    for tag in ["title", "h1"] {
        let text = find(document, tag).map(|node| text_within(&node)).unwrap_or_default();
        let words: Vec<&str> = text.split_whitespace().collect();
        if !words.is_empty() {
            return words.join(" ");
        }
    }
    String::new()
}

fn markdown_of(root: &Handle) -> Result<String, String> {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["table"], table::convert)
        .add_handler(inline::TAGS.into(), inline::convert)
        .build();
    converter.convert(root).map_err(|cause| format!("The page could not be converted: {cause}"))
}
