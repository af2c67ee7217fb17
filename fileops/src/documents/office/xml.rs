//! A small XML tree that knows names without their namespaces, since programs choose different ones.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::documents::document::DocumentError;

/// The readers recurse into the tree, and no program nests a real document this deep.
const MAX_DEPTH: usize = 256;

pub(super) struct Element<'a> {
    tag: BytesStart<'a>,
    /// The text directly inside the element. Office formats do not mix text with child elements.
    pub(super) text: String,
    pub(super) children: Vec<Element<'a>>,
}

impl<'a> Element<'a> {
    /// Parses a part and returns its root.
    pub(super) fn parse(xml: &'a str) -> Result<Self, DocumentError> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Self> = Vec::new();
        loop {
            let text = match reader.read_event().map_err(DocumentError::damaged)? {
                Event::Start(_) if open.len() == MAX_DEPTH => {
                    return Err(DocumentError::damaged(format!("its XML is nested more than {MAX_DEPTH} deep")));
                }
                Event::Start(tag) => {
                    open.push(Self { tag, text: String::new(), children: Vec::new() });
                    continue;
                }
                Event::End(_) => {
                    let mut closed = open.pop().ok_or_else(|| DocumentError::damaged("its XML has a stray end tag"))?;
                    closed.children.shrink_to_fit();
                    let Some(parent) = open.last_mut() else { return Ok(closed) };
                    parent.children.push(closed);
                    continue;
                }
                Event::Text(text) => text.into_inner(),
                Event::CData(text) => text.into_inner(),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", &*name);
                    Cow::Owned(unescape(&reference).map_err(DocumentError::damaged)?.into_owned())
                }
                Event::Eof => return Err(DocumentError::damaged("its XML is cut short")),
                _ => continue,
            };
            if let Some(parent) = open.last_mut() {
                parent.text.push_str(&text);
            }
        }
    }

    pub(super) fn name(&self) -> &str {
        self.tag.local_name().into_inner()
    }

    pub(super) fn attribute(&self, name: &str) -> Option<String> {
        let mut attributes = self.tag.attributes().flatten();
        let found = attributes.find(|attribute| attribute.key.local_name().as_ref() == name)?;
        Some(unescape(&found.value).ok()?.into_owned())
    }

    pub(super) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name() == name)
    }

    pub(super) fn children_named(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name() == name)
    }

    /// The element that is reached by taking the first child of each name in turn.
    pub(super) fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |element, name| element.child(name))
    }

    /// The `val` attribute of the element at `path`, which is how Word writes nearly every property.
    pub(super) fn value_at(&self, path: &[&str]) -> Option<String> {
        self.at(path)?.attribute("val")
    }

    /// The `val` attribute of the element at `path`, as a number.
    pub(super) fn number_at(&self, path: &[&str]) -> Option<usize> {
        self.value_at(path)?.parse().ok()
    }
}
