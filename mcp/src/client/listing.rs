//! Reads a server's list of tools, page by page.

use std::collections::HashSet;

use rmcp::ServiceError;
use rmcp::model::{PaginatedRequestParams, ServerCapabilities, Tool};

use super::connect::Session;

const MAX_PAGES: usize = 1_000;
const MAX_TOOLS: usize = 5_000;

#[derive(Default, PartialEq)]
pub(super) struct Listing {
    /// The server's tools. Of two with the same name, only the first is kept.
    pub tools: Vec<Tool>,
    pub capabilities: ServerCapabilities,
    /// What the server tells a model about its tools as a whole, unless that is blank.
    pub instructions: Option<String>,
    /// Why the list is not whole.
    pub warning: Option<String>,
}

pub(super) async fn read(session: &Session) -> Result<Listing, ServiceError> {
    let capabilities = session.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
    let instructions = session.peer_info().and_then(|info| info.instructions.clone());
    let instructions = instructions.filter(|text| !text.trim().is_empty());
    let mut listing = Listing { capabilities, instructions, ..Listing::default() };
    let mut seen_names = HashSet::new();
    let mut seen_cursors = HashSet::new();
    let mut cursor: Option<String> = None;
    for _ in 0..MAX_PAGES {
        // Some servers end the list with an empty cursor, and then refuse it or start again.
        let may_be_over = cursor.as_deref() == Some("") || listing.capabilities.tools.is_none();
        let page = match session.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await {
            Err(ServiceError::McpError(_)) if may_be_over => return Ok(listing),
            page => page?,
        };
        for tool in page.tools {
            let is_new = seen_names.insert(tool.name.clone());
            if is_new {
                listing.tools.push(tool);
            }
        }
        if listing.tools.len() > MAX_TOOLS {
            listing.tools.truncate(MAX_TOOLS);
            listing.warning = Some(format!("only its first {MAX_TOOLS} tools are used"));
            return Ok(listing);
        }
        let Some(next_cursor) = page.next_cursor else { return Ok(listing) };
        let goes_in_a_circle = !seen_cursors.insert(next_cursor.clone());
        if goes_in_a_circle {
            return Ok(listing);
        }
        cursor = Some(next_cursor);
    }
    listing.warning = Some(format!("only the first {MAX_PAGES} pages of its tools are used"));
    Ok(listing)
}
