//! HTML to a title and Markdown, in bounded time, memory and stack.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::{ParseOpts, QualName, parse_document};
use markup5ever_rcdom::{Handle, Node, NodeData, RcDom};
use toolyard_registry::CancellationToken;
use url::Url;

use super::decode::PRESCAN_BYTES;
use super::{inline, table};

const CHUNK_BYTES: usize = 512;
const AUDIT_INTERVAL: Duration = Duration::from_millis(100);
/// Parsing takes time in proportion to the depth, for every tag.
const MAX_DEPTH: usize = 4_096;
const MAX_NODES: usize = 500_000;
/// The converter recurses, so anything deeper becomes plain text.
const MAX_FORMATTED_DEPTH: usize = 96;
const MAX_ATTRIBUTE_BYTES: usize = 2_048;
const MAX_BYTES_OF_ALL_ATTRIBUTES: usize = 16 << 20;
const MAX_TITLE_CHARS: usize = 500;
/// A page that waits longer before it moves on is there to be read.
const MAX_REFRESH_SECONDS: f64 = 1.0;
const UNSEEN: [&str; 10] =
    ["head", "title", "script", "style", "noscript", "template", "svg", "iframe", "canvas", "datalist"];

/// The title and the Markdown. Parsing gives up once `stop` is cancelled.
pub(super) fn convert(html: &str, url: &Url, stop: &CancellationToken) -> Result<(String, String), String> {
    let document = parse(html, stop)?;
    let first = |wanted: &str| descendants(&document, &["svg"]).find(|node| tag(node) == Some(wanted));
    let mut titles = ["title", "h1"].into_iter().filter_map(first).map(|node| text_within(&node));
    let title = titles.find(|title| !title.trim().is_empty()).unwrap_or_default();
    let title = title.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_TITLE_CHARS).collect();
    let base = first("base").and_then(|node| base_address(&node, url)).unwrap_or_else(|| url.clone());
    Tidier { base, attribute_room: MAX_BYTES_OF_ALL_ATTRIBUTES }.tidy(&document, 0);

    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).add_handler(vec!["table"], table::convert);
    let converter = converter.add_handler(inline::TAGS.into(), inline::convert).build();
    let markdown = converter.convert(&document).map_err(|cause| format!("The page could not be converted: {cause}"))?;
    Ok((title, markdown))
}

/// Where a `<meta http-equiv=refresh>` sends the reader at once, which is how a static site redirects.
/// One within `<noscript>` is text to the parser, and so does not count.
pub(super) fn refresh_target(body: &[u8]) -> Option<String> {
    let start = String::from_utf8_lossy(&body[..body.len().min(PRESCAN_BYTES)]);
    if !start.to_ascii_lowercase().contains("refresh") {
        return None;
    }
    let document = parse(&start, &CancellationToken::new()).ok()?;
    let refreshes =
        |node: &Handle| attribute(node, "http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh"));
    let meta = descendants(&document, &[]).find(|node| tag(node) == Some("meta") && refreshes(node))?;
    let instruction = attribute(&meta, "content")?;
    let (delay, rest) = instruction.split_once([';', ','])?;
    let named = rest.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
    let target = named.map_or(rest, |(_, target)| target).trim().trim_matches(['"', '\'']);
    (delay.trim().parse::<f64>().ok()? <= MAX_REFRESH_SECONDS).then(|| target.to_owned())
}

fn parse(mut html: &str, stop: &CancellationToken) -> Result<Handle, String> {
    let dom = RcDom::default();
    let document = Rc::clone(&dom.document);
    let mut parser = parse_document(dom, ParseOpts::default());
    let mut audited = Instant::now();
    while !html.is_empty() {
        let (chunk, rest) = html.split_at(html.floor_char_boundary(CHUNK_BYTES));
        parser.process(chunk.into());
        parser.tokenizer.sink.sink.errors.borrow_mut().clear();
        html = rest;
        if stop.is_cancelled() {
            return Err("The page was not read to its end.".into());
        }
        // A few bytes can make the parser reopen thousands of tags, so the input's size bounds nothing.
        if audited.elapsed() > AUDIT_INTERVAL {
            audit(&document)?;
            audited = Instant::now();
        }
    }
    parser.finish();
    audit(&document).map(|()| document)
}

fn audit(document: &Handle) -> Result<(), String> {
    let mut pending = vec![(Rc::clone(document), 0)];
    for _ in 0..=MAX_NODES {
        let Some((node, depth)) = pending.pop() else { return Ok(()) };
        if depth > MAX_DEPTH {
            return Err(format!("The page nests its tags more than {MAX_DEPTH} deep."));
        }
        pending.extend(node.children.borrow().iter().map(|child| (Rc::clone(child), depth + 1)));
        if let NodeData::Element { template_contents, .. } = &node.data {
            pending.extend(template_contents.borrow().iter().map(|contents| (Rc::clone(contents), depth)));
        }
    }
    Err(format!("The page has more than {MAX_NODES} elements and pieces of text."))
}

/// Removes what a reader would not see, and makes links absolute.
struct Tidier {
    base: Url,
    attribute_room: usize,
}

impl Tidier {
    fn tidy(&mut self, node: &Handle, depth: usize) {
        self.tidy_attributes(node);
        if depth == MAX_FORMATTED_DEPTH {
            return make_only_child(text_node(node), node);
        }
        if let Some(code) = missing_code_element(node) {
            make_only_child(text_node(node), &code);
            return make_only_child(code, node);
        }
        node.children.borrow_mut().retain(|child| !tag(child).is_some_and(|name| UNSEEN.contains(&name)));
        for child in node.children.borrow().iter() {
            self.tidy(child, depth + 1);
        }
    }

    fn tidy_attributes(&mut self, node: &Handle) {
        let NodeData::Element { attrs, .. } = &node.data else { return };
        attrs.borrow_mut().retain_mut(|attribute| {
            if attribute.value.len() > MAX_ATTRIBUTE_BYTES.min(self.attribute_room) {
                return false;
            }
            if matches!(&*attribute.name.local, "href" | "src") {
                match self.base.join(&attribute.value) {
                    Ok(url) if !matches!(url.scheme(), "data" | "javascript") => attribute.value = url.as_str().into(),
                    _ => return false,
                }
            }
            self.attribute_room = self.attribute_room.saturating_sub(attribute.value.len() + 1);
            self.attribute_room > 0
        });
    }
}

/// The converter fences only `<pre><code>`, and many sites leave out the second tag.
/// A block with links, such as a folder's listing, stays unfenced so that it keeps them.
fn missing_code_element(node: &Handle) -> Option<Handle> {
    let NodeData::Element { name, .. } = &node.data else { return None };
    let is_kept = |inner: Handle| tag(&inner) == Some("code") || attribute(&inner, "href").is_some();
    (tag(node) == Some("pre") && !descendants(node, &[]).any(is_kept)).then(|| {
        Node::new(NodeData::Element {
            name: QualName { local: "code".into(), ..name.clone() },
            attrs: RefCell::default(),
            template_contents: RefCell::default(),
            mathml_annotation_xml_integration_point: false,
        })
    })
}

fn text_node(source: &Handle) -> Handle {
    Node::new(NodeData::Text { contents: StrTendril::from(text_within(source)).into() })
}

fn make_only_child(child: Handle, parent: &Handle) {
    child.parent.set(Some(Rc::downgrade(parent)));
    parent.children.replace(vec![child]);
}

fn base_address(node: &Handle, url: &Url) -> Option<Url> {
    url.join(&attribute(node, "href").filter(|href| href.len() <= MAX_ATTRIBUTE_BYTES)?).ok()
}

fn attribute(node: &Handle, name: &str) -> Option<StrTendril> {
    let NodeData::Element { attrs, .. } = &node.data else { return None };
    attrs.borrow().iter().find(|attribute| &*attribute.name.local == name).map(|attribute| attribute.value.clone())
}

fn tag(node: &Handle) -> Option<&str> {
    match &node.data {
        NodeData::Element { name, .. } => Some(&name.local),
        _ => None,
    }
}

/// Everything below `root` in document order, except what is inside the `closed` tags.
fn descendants(root: &Handle, closed: &'static [&str]) -> impl Iterator<Item = Handle> + use<> {
    let mut pending: Vec<Handle> = root.children.borrow().iter().rev().cloned().collect();
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        if !tag(&node).is_some_and(|name| closed.contains(&name)) {
            pending.extend(node.children.borrow().iter().rev().cloned());
        }
        Some(node)
    })
}

fn text_within(root: &Handle) -> String {
    let mut text = String::new();
    for node in descendants(root, &UNSEEN) {
        match &node.data {
            NodeData::Text { contents } => text.push_str(&contents.borrow()),
            _ if matches!(tag(&node), Some("p" | "div" | "br" | "li" | "td" | "th")) => text.push('\n'),
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(html: &str) -> Result<(String, String), String> {
        convert(html, &"https://example.com/a/b".parse().unwrap(), &CancellationToken::new())
    }

    #[test]
    fn structure_is_kept_and_machinery_is_dropped() {
        let html = "<title>\n Fish &amp;\n chips</title><style>p{}</style><h1>Menu</h1><script>run()</script>\
            <p>See <a href=c>this</a>, <a href='javascript:go()'>that</a><img src='data:image/png;base64,AA'>.\
            <ul><li>one<li><b>two</b></ul><pre><code>if a:\n    b</code></pre>";
        let markdown =
            "# Menu\n\nSee [this](https://example.com/a/c), that.\n\n- one\n- **two**\n\n```\nif a:\n    b\n```";
        assert_eq!(page(html), Ok(("Fish & chips".into(), markdown.into())));
    }

    #[test]
    fn preformatted_text_is_fenced_unless_that_would_lose_links() {
        assert_eq!(page("<pre><span># a</span>\n  b &lt;c&gt;<br>d</pre>").unwrap().1, "```\n# a\n  b <c>\nd\n```");
        assert_eq!(page("<pre><a href=c>c</a>  1K</pre>").unwrap().1, "[c](https://example.com/a/c)  1K");
    }

    #[test]
    fn raised_and_struck_text_keeps_its_meaning() {
        let html = "10<sup>3</sup> 2<sup>n+1</sup><sup></sup> <s>£20 </s>£15";
        assert_eq!(page(html).unwrap().1, "10^3 2^(n+1) ~~£20~~ £15");
    }

    #[test]
    fn only_an_immediate_refresh_is_a_redirect() {
        for (html, target) in [
            (r#"<META HTTP-EQUIV="Refresh" CONTENT="0; URL='/A?b=1&amp;c=2'">"#, Some("/A?b=1&c=2")),
            ("<meta content='1,next?a=b' http-equiv=refresh>", Some("next?a=b")),
            ("<meta http-equiv=refresh content='900;url=/logout'>", None),
            ("<meta http-equiv=refresh content=0>", None),
            ("<noscript><meta http-equiv=refresh content='0;url=/no-js'></noscript>", None),
            ("<!-- <meta http-equiv=refresh content='0;url=/old'> -->", None),
        ] {
            assert_eq!(refresh_target(html.as_bytes()).as_deref(), target, "{html}");
        }
    }

    #[test]
    fn links_follow_the_base_tag_and_a_heading_stands_in_for_the_title() {
        let html = "<base href=/docs/><svg><title>icon</title></svg><h1><a href=x>Start</a></h1>";
        assert_eq!(page(html), Ok(("Start".into(), "# [Start](https://example.com/docs/x)".into())));
    }

    #[test]
    fn a_table_keeps_every_cell_and_is_not_padded() {
        let html = "<table><caption>Sizes</caption><tr><th>name<th colspan=2>size<tr><th>a|b<td>1<br>2<td>long cell\
            <tfoot><tr><td>sum</table>";
        let markdown = "Sizes\n\n| name | size |  |\n|---|---|---|\n| a\\|b | 1 2 | long cell |\n| sum |";
        assert_eq!(page(html).unwrap().1, markdown);
    }

    #[test]
    fn a_table_used_for_layout_is_read_as_paragraphs() {
        assert_eq!(page("<table><tr><td><h1>Top</h1><p>text<td>side</table>").unwrap().1, "# Top\n\ntext\n\nside");
    }

    #[test]
    fn deep_nesting_keeps_its_text_up_to_the_limit() {
        for tag in ["<div>", "<blockquote>", "<ul><li>", "<table><tr><th>", "<span>"] {
            assert!(page(&format!("{}core", tag.repeat(300))).unwrap().1.contains("core"), "{tag}");
        }
        assert!(page(&"<span>".repeat(500_000)).unwrap_err().contains("deep"));
    }

    #[test]
    fn a_small_page_that_multiplies_its_tags_is_refused() {
        let unclosed: String = (0..200).map(|n| format!("<b id={n}>")).collect();
        assert!(page(&format!("<p>{unclosed}{}", "<p>x".repeat(100_000))).unwrap_err().contains("elements"));
    }
}
