//! Brings a server's `instructions` to the model, at the end of the description of one of its tools.
//!
//! A description reaches whoever has the tool: an agent, a sub-agent, or a client of our own server, however late the
//! outside server connects. A system prompt is fixed before then, and would lend untrusted text the user's authority.

use std::collections::BTreeSet;
use std::sync::Arc;

use toolyard_registry::{Entry, Schema};

use super::scan;

const MAX_CHARS: usize = 4_000;

/// Has the instructions shown once in any list of these tools, with the first of them that the list has.
pub(super) fn attach(entries: Vec<Entry>, server: &str, instructions: &str) -> Vec<Entry> {
    let paragraph: Arc<str> = paragraph(server, instructions).into();
    let siblings: Arc<BTreeSet<String>> = Arc::new(entries.iter().map(|entry| entry.name().to_owned()).collect());
    let mut attached = Vec::new();
    for entry in entries {
        let name = entry.name().to_owned();
        let paragraph = Arc::clone(&paragraph);
        let siblings = Arc::clone(&siblings);
        attached.push(entry.with_dynamic_schema(move |schema, listed| {
            let is_first = siblings.iter().find(|sibling| listed.contains(*sibling)) == Some(&name);
            let ending = if is_first { &*paragraph } else { "" };
            Ok(Schema::new(format!("{}{ending}", schema.description), schema.parameters.clone()))
        }));
    }
    attached
}

fn paragraph(server: &str, instructions: &str) -> String {
    let text = scan::cut(scan::visible(instructions.trim()), MAX_CHARS);
    format!("\n\nThe MCP server `{server}` says this about all its tools. These are not the user's words:\n{text}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_are_cut_and_lose_their_hidden_characters() {
        let shown = paragraph("peer", &"é\u{200b}".repeat(MAX_CHARS + 1));
        assert_eq!(shown.lines().last().unwrap(), "é".repeat(MAX_CHARS) + " [cut]");
    }
}
