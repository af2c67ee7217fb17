//! Sets a page's menus apart from its article.
//!
//! `dom_smoothie`, a port of Firefox's reader view, finds the article. Its own copy of the article is not used, because
//! it drops whatever looks like clutter, tables and lists of links included. It only tells which elements it kept. The
//! menus around those are then moved out of the original tree, so that nothing is lost and the rest keeps its order.

use std::collections::HashSet;
use std::rc::Rc;

use dom_smoothie::{ParsePolicy, Readability};
use html5ever::serialize::{SerializeOpts, serialize};
use markup5ever_rcdom::{Handle, NodeData, SerializableHandle};
use toolyard_registry::CancellationToken;

use super::parse::parse;
use super::tree::{attribute, descendants, has_tag, new_element, set_attribute, tag, text_within};

/// Numbers each element, so that it can be recognised in the reader view.
const NUMBER_ATTRIBUTE: &str = "data-toolyard-number";
/// The reader view cannot be interrupted, so it is not tried on a page with more elements than this.
const MAX_ELEMENTS: usize = 50_000;
/// The reader view keeps many a list of links, and the heading above it. So the text in these tags says nothing about
/// where the article is.
const LABEL_TAGS: [&str; 8] = ["a", "option", "h1", "h2", "h3", "h4", "h5", "h6"];
const MIN_BYTES_OF_A_SENTENCE: usize = 16;
const MIN_LINKS_OF_A_MENU: usize = 3;
/// Text before the article that is shorter than this may be a byline or a warning, and keeps its place.
const MIN_CHARS_OF_A_BANNER: usize = 2_000;

/// Moves the menus, sidebars and footers out of a tidied page, and returns an element that holds them.
pub(super) fn take_menus(document: &Handle, stop: &CancellationToken) -> Handle {
    let mut navigation = Vec::new();
    take_navigation(document, &mut navigation);
    let mut menus = Vec::new();
    match Article::find(document, stop).filter(|article| article.reaches_into(document)) {
        Some(article) => article.take_surroundings(document, &mut menus),
        None => take_menus_above_title(document, &mut menus),
    }
    // What the page itself calls navigation is the least likely to be wanted, so it comes last.
    menus.extend(navigation);
    // A cell of a table that lays out the page would not be converted outside its table.
    let blocks = menus.into_iter().map(|menu| match tag(&menu) {
        Some("td" | "th") => new_element("div", menu.children.take()),
        _ => menu,
    });
    new_element("div", blocks.collect())
}

/// Moves every element below `parent` that calls itself navigation into `taken`.
fn take_navigation(parent: &Handle, taken: &mut Vec<Handle>) {
    for child in parent.children.take() {
        let says_so = tag(&child) == Some("nav") || attribute(&child, "role").as_deref() == Some("navigation");
        // A `<nav>` that was never closed holds the rest of the page.
        if says_so && !contains_tag(&child, &["main", "article"]) {
            taken.push(child);
        } else {
            take_navigation(&child, taken);
            parent.children.borrow_mut().push(child);
        }
    }
}

/// Moves the menus that come before the first `<h1>` into `taken`. That serves a page in which the reader view finds no
/// prose, such as the reference of one function.
fn take_menus_above_title(parent: &Handle, taken: &mut Vec<Handle>) {
    let mut above = parent.children.borrow().clone();
    let has_title = |child: &Handle| has_tag(child, &["h1"]) || contains_tag(child, &["h1"]);
    let Some(position) = above.iter().position(has_title) else { return };
    let from_title = above.split_off(position);
    let (menus, mut staying): (Vec<Handle>, Vec<Handle>) = above.into_iter().partition(is_menu);
    taken.extend(menus);
    take_menus_above_title(&from_title[0], taken);
    staying.extend(from_title);
    parent.children.replace(staying);
}

/// The elements that the reader view keeps of a page.
struct Article {
    numbers: HashSet<String>,
}

impl Article {
    fn find(document: &Handle, stop: &CancellationToken) -> Option<Self> {
        let elements: Vec<Handle> = descendants(document).filter(|node| tag(node).is_some()).collect();
        if elements.len() > MAX_ELEMENTS {
            return None;
        }
        for (number, element) in elements.iter().enumerate() {
            set_attribute(element, NUMBER_ATTRIBUTE, &number.to_string());
        }
        let mut html = Vec::new();
        serialize(&mut html, &SerializableHandle::from(Rc::clone(document)), SerializeOpts::default()).ok()?;
        let mut readability = Readability::new(String::from_utf8(html).ok()?, None, None).ok()?;
        // The laxer policies, which the library would try if the article is short, end by keeping the menus.
        let reader_view = readability.parse_with_policy(ParsePolicy::Strict).ok()?;

        let kept = parse(&reader_view.content, stop).ok()?;
        let numbers = descendants(&kept).filter_map(|node| attribute(&node, NUMBER_ATTRIBUTE));
        Some(Self { numbers: numbers.map(String::from).collect() })
    }

    /// Whether the reader view kept this element, and it has a sentence of its own.
    fn has_paragraph(&self, node: &Handle) -> bool {
        let is_kept = attribute(node, NUMBER_ATTRIBUTE).is_some_and(|number| self.numbers.contains(&*number));
        is_kept && own_text_bytes(node) >= MIN_BYTES_OF_A_SENTENCE
    }

    /// Whether the node is a paragraph of the article, or holds one.
    fn reaches_into(&self, node: &Handle) -> bool {
        if has_tag(node, &LABEL_TAGS) {
            return false;
        }
        self.has_paragraph(node) || node.children.borrow().iter().any(|child| self.reaches_into(child))
    }

    /// Goes down from `parent` to the smallest element that holds the whole article, and moves the menus that it passes
    /// into `taken`.
    fn take_surroundings(&self, parent: &Handle, taken: &mut Vec<Handle>) {
        let children = parent.children.borrow().clone();
        let Some(first) = children.iter().position(|child| self.reaches_into(child)) else { return };
        let last = children.iter().rposition(|child| self.reaches_into(child)).unwrap_or(first);
        // The article's own element may well end with a list of links, such as "See also".
        let is_articles_own_element = first < last || self.has_paragraph(&children[first]);

        let mut staying = Vec::new();
        for (index, child) in children.iter().enumerate() {
            let is_taken = if index < first {
                is_aside(child) || is_menu(child) || is_banner(child)
            } else if index > last {
                is_aside(child) || (is_menu(child) && !is_articles_own_element)
            } else {
                false
            };
            let destination = if is_taken { &mut *taken } else { &mut staying };
            destination.push(Rc::clone(child));
        }
        parent.children.replace(staying);
        if !is_articles_own_element {
            self.take_surroundings(&children[first], taken);
        }
    }
}

fn is_aside(node: &Handle) -> bool {
    has_tag(node, &["aside", "footer"])
}

/// Whether most of the node's text is in links, or in the choices of a drop-down list.
fn is_menu(node: &Handle) -> bool {
    let links: Vec<Handle> = descendants(node).filter(|inner| has_tag(inner, &["a", "option"])).collect();
    let chars_in_links: usize = links.iter().map(visible_chars).sum();
    links.len() >= MIN_LINKS_OF_A_MENU && 2 * chars_in_links > visible_chars(node)
}

/// Whether the node is a long text that starts no section, such as a notice about cookies.
fn is_banner(node: &Handle) -> bool {
    has_tag(node, &["div", "header", "section", "form", "dialog"])
        && !contains_tag(node, &["h1", "h2", "h3"])
        && visible_chars(node) >= MIN_CHARS_OF_A_BANNER
}

fn contains_tag(node: &Handle, names: &[&str]) -> bool {
    descendants(node).any(|inner| has_tag(&inner, names))
}

fn visible_chars(node: &Handle) -> usize {
    text_within(node).chars().filter(|character| !character.is_whitespace()).count()
}

/// The size of the text that stands directly in an element, and not in one of its children.
fn own_text_bytes(node: &Handle) -> usize {
    let bytes_of = |child: &Handle| match &child.data {
        NodeData::Text { contents } => contents.borrow().trim().len(),
        _ => 0,
    };
    node.children.borrow().iter().map(bytes_of).sum()
}
