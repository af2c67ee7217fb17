//! Finds a `<meta http-equiv=refresh>`, which is how a static site redirects.

use markup5ever_rcdom::Handle;
use toolyard_registry::CancellationToken;

use super::parse::parse;
use super::tree::{attribute, descendants, tag};

/// A page that waits longer than this before it moves on is there to be read.
const MAX_DELAY_SECONDS: f64 = 1.0;

/// Where the page that starts with this HTML sends the reader at once.
/// A tag within `<noscript>` is text to the parser, and so does not count.
pub(in crate::extract) fn refresh_target(html: &str) -> Option<String> {
    if !html.to_ascii_lowercase().contains("refresh") {
        return None;
    }
    let document = parse(html, &CancellationToken::new()).ok()?;
    let meta = descendants(&document).find(is_refresh)?;

    // The content reads `0; url=/next`, or only `0; /next`.
    let content = attribute(&meta, "content")?;
    let (delay, rest) = content.split_once([';', ','])?;
    let delay_seconds: f64 = delay.trim().parse().ok()?;
    let target = match rest.split_once('=') {
        Some((name, target)) if name.trim().eq_ignore_ascii_case("url") => target,
        _ => rest,
    };
    (delay_seconds <= MAX_DELAY_SECONDS).then(|| target.trim().trim_matches(['"', '\'']).to_owned())
}

fn is_refresh(node: &Handle) -> bool {
    tag(node) == Some("meta") && attribute(node, "http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh"))
}
