//! Removes from a page what a reader would not see, makes its links absolute, and bounds its depth.

use html5ever::Attribute;
use markup5ever_rcdom::{Handle, NodeData};
use url::Url;

use super::tree::{
    UNSEEN_TAGS, attribute, descendants, find, has_tag, new_element, new_text, set_children, tag, text_within,
};

/// The later steps recurse into the tree, so anything deeper than this becomes plain text.
const MAX_FORMATTED_DEPTH: usize = 96;
const MAX_ATTRIBUTE_BYTES: usize = 2_048;
/// Making links absolute can multiply a page's size, so all attributes together have a limit too.
const MAX_BYTES_OF_ALL_ATTRIBUTES: usize = 16 << 20;

/// Tidies the page that was fetched from `url`.
pub(super) fn tidy(document: &Handle, url: &Url) {
    let base = declared_base(document, url).unwrap_or_else(|| url.clone());
    let mut tidier = Tidier { base, attribute_room: MAX_BYTES_OF_ALL_ATTRIBUTES };
    tidier.tidy(document, 0);
}

/// The address that the page's `<base>` tag tells links to start from.
fn declared_base(document: &Handle, url: &Url) -> Option<Url> {
    let href = attribute(&find(document, "base")?, "href").filter(|href| href.len() <= MAX_ATTRIBUTE_BYTES)?;
    url.join(&href).ok()
}

struct Tidier {
    base: Url,
    /// How many more bytes of attributes may be kept.
    attribute_room: usize,
}

impl Tidier {
    fn tidy(&mut self, node: &Handle, depth: usize) {
        if let NodeData::Element { attrs, .. } = &node.data {
            let tidied = attrs.take().into_iter().filter_map(|attribute| self.tidied(attribute)).collect();
            attrs.replace(tidied);
        }
        if depth == MAX_FORMATTED_DEPTH {
            set_children(node, vec![new_text(text_within(node))]);
            return;
        }
        if lacks_code_element(node) {
            let code = new_element("code", vec![new_text(text_within(node))]);
            set_children(node, vec![code]);
            return;
        }
        node.children.borrow_mut().retain(|child| !has_tag(child, &UNSEEN_TAGS));
        for child in node.children.borrow().iter() {
            self.tidy(child, depth + 1);
        }
    }

    /// Returns the attribute with any link in it made absolute, or `None` if it is to be dropped.
    fn tidied(&mut self, mut attribute: Attribute) -> Option<Attribute> {
        if attribute.value.len() > MAX_ATTRIBUTE_BYTES.min(self.attribute_room) {
            return None;
        }
        if matches!(&*attribute.name.local, "href" | "src") {
            let url = self.base.join(&attribute.value).ok()?;
            if matches!(url.scheme(), "data" | "javascript") {
                return None;
            }
            attribute.value = url.as_str().into();
        }
        self.attribute_room = self.attribute_room.saturating_sub(attribute.value.len() + 1);
        (self.attribute_room > 0).then_some(attribute)
    }
}

/// Whether this is a `<pre>` that needs a `<code>` inside it. The converter fences only the pair, and many sites leave
/// out the second tag. A block with links, such as a folder's listing, stays unfenced so that it keeps them.
fn lacks_code_element(node: &Handle) -> bool {
    let is_code_or_link = |inner: Handle| tag(&inner) == Some("code") || attribute(&inner, "href").is_some();
    tag(node) == Some("pre") && !descendants(node).any(is_code_or_link)
}
