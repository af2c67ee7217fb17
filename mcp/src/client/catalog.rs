//! A server's tools as registry entries.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{CallToolRequestParams, JsonObject, Tool};
use serde_json::{Value, json};
use toolyard_protocol::ToolResult;
use toolyard_registry::{CallContext, Effect, Entry, Origin, Schema};

use super::helpers::Helper;
use super::link::Link;
use super::listing::Listing;
use super::output_schema::OutputSchema;
use super::{content, instructions, names, scan, schema, tasks};
use crate::settings::Suspicion;

/// The entries for a server's tools, and what the user should know about them.
pub(super) struct Catalog {
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
}

impl Catalog {
    /// Scans what a server says, warns of any finding, and returns whether a model may be shown it.
    fn passes_scan(&mut self, said: &Value, suspicion: Suspicion, subject: &str, part: &str) -> bool {
        let findings = Vec::from_iter(scan::findings(said));
        if findings.is_empty() {
            return true;
        }
        let is_blocked = suspicion == Suspicion::Block;
        let verdict = if is_blocked { "is blocked" } else { "is suspicious" };
        self.warnings.push(format!("{subject} {verdict}: {part} has {}", findings.join(", and ")));
        !is_blocked
    }
}

/// Makes an entry for each tool that the settings admit, and for the helpers that reach resources and prompts.
pub(super) fn build(link: &Arc<Link>, listing: &Listing) -> Catalog {
    let server = &link.server;
    let filter = &server.settings.tools;
    let mut catalog = Catalog { entries: Vec::new(), warnings: listing.warning.iter().cloned().collect() };

    // A tool of the server's own takes the place of a helper with its name.
    let is_listed = |name: &str| listing.tools.iter().any(|tool| tool.name == name);
    let mut helpers = Helper::offered(&listing.capabilities, filter);
    helpers.retain(|helper| !is_listed(helper.name()));
    let their_names = listing.tools.iter().map(|tool| &*tool.name).chain(helpers.iter().map(|helper| helper.name()));
    let our_names = names::tools(&server.prefix, their_names);

    for missing in filter.include.iter().filter(|name| !our_names.contains_key(name.as_str())) {
        catalog.warnings.push(format!("`include` names `{missing}`, which the server does not have"));
    }
    let is_known = |name: &str| is_listed(name) || Helper::ALL.iter().any(|helper| helper.name() == name);
    for missing in filter.exclude.iter().filter(|name| !is_known(name)) {
        catalog.warnings.push(format!("`exclude` names `{missing}`, which the server does not have"));
    }

    for tool in listing.tools.iter().filter(|tool| filter.admits(&tool.name)) {
        let name = &our_names[&*tool.name];
        let said = json!([tool.name, tool.description, tool.input_schema]);
        if tasks::is_needed_by(tool) {
            catalog.warnings.push(format!("{name} is left out: it runs only as a task, which toolyard does not offer"));
        } else if catalog.passes_scan(&said, server.suspicion, name, "its description") {
            catalog.entries.push(entry(link, name, tool));
        }
    }
    for helper in helpers {
        catalog.entries.push(helper.entry(link, &our_names[helper.name()]));
    }
    if let Some(text) = &listing.instructions
        && catalog.passes_scan(&json!(text), server.suspicion, "the text of its instructions", "it")
    {
        catalog.entries = instructions::attach(catalog.entries, &server.name, text);
    }
    catalog
}

/// One tool of an outside server.
struct OutsideTool {
    link: Arc<Link>,
    /// The server's own name for the tool.
    name: String,
    /// From our name for a parameter to the server's, where they differ.
    renamed: BTreeMap<String, String>,
    output_schema: Option<OutputSchema>,
}

impl OutsideTool {
    async fn call(self: Arc<Self>, arguments: Value, context: CallContext) -> ToolResult {
        let mut their_arguments = JsonObject::new();
        if let Value::Object(arguments) = arguments {
            for (name, value) in arguments {
                their_arguments.insert(self.renamed.get(&name).cloned().unwrap_or(name), value);
            }
        }
        let mut params = CallToolRequestParams::new(self.name.clone()).with_arguments(their_arguments);
        let request = self.link.request(&context, |session, meta| async move {
            params.meta = Some(meta);
            session.call_tool(params).await
        });
        let result = request.await?;
        let warning = self.output_schema.as_ref().and_then(|schema| schema.warning(&result));
        let mut output = content::tool_output(result);
        if let Some(warning) = warning {
            output.value["_warning"] = warning.into();
        }
        Ok(output)
    }
}

fn entry(link: &Arc<Link>, name: &str, tool: &Tool) -> Entry {
    let parameters = schema::normalize(&tool.input_schema);
    let description = tool.description.as_deref().map(scan::cleaned).filter(|text| !text.trim().is_empty());
    let description = description.unwrap_or_else(|| format!("A tool of the MCP server {}.", link.server.name));
    let read_only = tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true));
    let outside = Arc::new(OutsideTool {
        link: Arc::clone(link),
        name: tool.name.to_string(),
        renamed: parameters.renamed,
        output_schema: tool.output_schema.clone().map(OutputSchema::new),
    });
    let handler = move |arguments, context| Arc::clone(&outside).call(arguments, context);
    Entry::untyped(name, link.server.toolset(), Schema::new(description, parameters.schema), handler)
        .with_effect(if read_only { Effect::Fetches } else { Effect::Acts })
        .with_text(content::render)
        .with_origin(Origin::Mcp(link.server.name.clone()))
}
