//! Parses HTML into a tree of bounded size and depth.

use std::rc::Rc;
use std::time::{Duration, Instant};

use html5ever::tendril::TendrilSink;
use html5ever::{ParseOpts, parse_document};
use markup5ever_rcdom::{Handle, NodeData, RcDom};
use toolyard_registry::CancellationToken;

/// The parser is fed this much at a time, so that it can be stopped in between.
const CHUNK_BYTES: usize = 512;
const SIZE_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// The depth is limited because parsing each tag takes time in proportion to it.
const MAX_DEPTH: usize = 4_096;
const MAX_NODES: usize = 500_000;

/// Returns the root of the page's tree. It gives up once `stop` is cancelled.
pub(super) fn parse(mut html: &str, stop: &CancellationToken) -> Result<Handle, String> {
    let dom = RcDom::default();
    let document = Rc::clone(&dom.document);
    let mut parser = parse_document(dom, ParseOpts::default());
    let mut last_size_check = Instant::now();
    while !html.is_empty() {
        let (chunk, rest) = html.split_at(html.floor_char_boundary(CHUNK_BYTES));
        parser.process(chunk.into());
        // The parser keeps a message for every fault in the markup, and a page can have millions.
        parser.tokenizer.sink.sink.errors.borrow_mut().clear();
        html = rest;
        if stop.is_cancelled() {
            return Err("The page was not read to its end.".into());
        }
        // A few bytes can make the parser reopen thousands of tags, so the input's size does not bound the tree's.
        if last_size_check.elapsed() > SIZE_CHECK_INTERVAL {
            check_size(&document)?;
            last_size_check = Instant::now();
        }
    }
    parser.finish();
    check_size(&document)?;
    Ok(document)
}

fn check_size(document: &Handle) -> Result<(), String> {
    let mut pending = vec![(Rc::clone(document), 0)];
    let mut nodes = 0;
    while let Some((node, depth)) = pending.pop() {
        nodes += 1;
        if nodes > MAX_NODES {
            return Err(format!("The page has more than {MAX_NODES} elements and pieces of text."));
        }
        if depth > MAX_DEPTH {
            return Err(format!("The page nests its tags more than {MAX_DEPTH} deep."));
        }
        pending.extend(node.children.borrow().iter().map(|child| (Rc::clone(child), depth + 1)));
        if let NodeData::Element { template_contents, .. } = &node.data {
            pending.extend(template_contents.borrow().iter().map(|contents| (Rc::clone(contents), depth)));
        }
    }
    Ok(())
}
