//! Inline tags that the converter drops, although they change what the text says: `10<sup>3</sup>` is not 103.

use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};

pub(super) const TAGS: [&str; 4] = ["sup", "s", "del", "strike"];

/// Writes raised text as `^3` and struck text as `~~old~~`. A raised link, such as a footnote, gets no parentheses.
pub(super) fn convert(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let words = content.trim();
    let marked = match element.node.tag_name() {
        _ if words.is_empty() || words.contains('\n') => return Some(content.into()),
        Some("sup") if words.contains([' ', '+']) && !words.contains("](") => format!("^({words})"),
        Some("sup") => format!("^{words}"),
        _ => format!("~~{words}~~"),
    };
    Some(content.replacen(words, &marked, 1).into())
}
