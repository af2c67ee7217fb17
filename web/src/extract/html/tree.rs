//! Small operations on the tree of a parsed page. None of them recurses, since the tree can be deep.

use std::cell::RefCell;
use std::rc::Rc;

use html5ever::tendril::StrTendril;
use html5ever::{Attribute, QualName, ns};
use markup5ever_rcdom::{Handle, Node, NodeData};

/// The tags whose content a reader does not see as text.
pub(super) const UNSEEN_TAGS: [&str; 10] =
    ["head", "title", "script", "style", "noscript", "template", "svg", "iframe", "canvas", "datalist"];

pub(super) fn tag(node: &Handle) -> Option<&str> {
    match &node.data {
        NodeData::Element { name, .. } => Some(&name.local),
        _ => None,
    }
}

pub(super) fn has_tag(node: &Handle, names: &[&str]) -> bool {
    tag(node).is_some_and(|name| names.contains(&name))
}

pub(super) fn attribute(node: &Handle, name: &str) -> Option<StrTendril> {
    let NodeData::Element { attrs, .. } = &node.data else { return None };
    attrs.borrow().iter().find(|attribute| &*attribute.name.local == name).map(|attribute| attribute.value.clone())
}

pub(super) fn set_attribute(node: &Handle, name: &str, value: &str) {
    let NodeData::Element { attrs, .. } = &node.data else { return };
    let mut attributes = attrs.borrow_mut();
    attributes.retain(|attribute| &*attribute.name.local != name);
    attributes.push(Attribute { name: QualName::new(None, ns!(), name.into()), value: value.into() });
}

/// The first element with this tag. A drawing is not searched, because it has a `<title>` of its own.
pub(super) fn find(root: &Handle, name: &str) -> Option<Handle> {
    descendants_outside(root, &["svg"]).find(|node| tag(node) == Some(name))
}

/// Everything below `root`, in document order.
pub(super) fn descendants(root: &Handle) -> impl Iterator<Item = Handle> + use<> {
    descendants_outside(root, &[])
}

/// Everything below `root` in document order, except what is inside one of the `closed_tags`.
fn descendants_outside(root: &Handle, closed_tags: &'static [&str]) -> impl Iterator<Item = Handle> + use<> {
    let mut pending: Vec<Handle> = root.children.borrow().iter().rev().cloned().collect();
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        if !has_tag(&node, closed_tags) {
            pending.extend(node.children.borrow().iter().rev().cloned());
        }
        Some(node)
    })
}

/// The text that a reader sees below `root`, with a line break before each block.
pub(super) fn text_within(root: &Handle) -> String {
    let mut text = String::new();
    for node in descendants_outside(root, &UNSEEN_TAGS) {
        match &node.data {
            NodeData::Text { contents } => text.push_str(&contents.borrow()),
            _ if has_tag(&node, &["p", "div", "br", "li", "td", "th"]) => text.push('\n'),
            _ => {}
        }
    }
    text
}

pub(super) fn new_text(text: String) -> Handle {
    Node::new(NodeData::Text { contents: StrTendril::from(text).into() })
}

pub(super) fn new_element(name: &str, children: Vec<Handle>) -> Handle {
    let element = Node::new(NodeData::Element {
        name: QualName::new(None, ns!(html), name.into()),
        attrs: RefCell::default(),
        template_contents: RefCell::default(),
        mathml_annotation_xml_integration_point: false,
    });
    set_children(&element, children);
    element
}

pub(super) fn set_children(parent: &Handle, children: Vec<Handle>) {
    for child in &children {
        child.parent.set(Some(Rc::downgrade(parent)));
    }
    parent.children.replace(children);
}
