//! A server's tools as registry entries.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{CallToolRequestParams, Tool};
use serde_json::{Value, json};
use toolyard_protocol::ToolResult;
use toolyard_registry::{CallContext, Effect, Entry, Origin, Schema};

use super::helpers::Helper;
use super::link::Link;
use super::listing::Listing;
use super::{content, names, scan, schema};
use crate::Suspicion;

pub(super) struct Catalog {
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
}

pub(super) fn build(link: &Arc<Link>, Listing { tools, capabilities, warning }: &Listing) -> Catalog {
    let mut catalog = Catalog { entries: Vec::new(), warnings: Vec::from_iter(warning.clone()) };
    let filter = &link.settings.tools;
    let listed = |name: &str| tools.iter().any(|tool| tool.name == name);
    let helpers: Vec<_> = Helper::offered(capabilities, filter).filter(|helper| !listed(helper.name())).collect();
    let theirs = tools.iter().map(|tool| &*tool.name).chain(helpers.iter().map(|helper| helper.name()));
    let ours = names::tools(&link.prefix, theirs);
    for missing in filter.include.iter().filter(|name| !ours.contains_key(name.as_str())) {
        catalog.warnings.push(format!("`include` names `{missing}`, which the server does not have"));
    }
    let is_known = |name: &str| listed(name) || Helper::ALL.iter().any(|helper| helper.name() == name);
    for missing in filter.exclude.iter().filter(|name| !is_known(name)) {
        catalog.warnings.push(format!("`exclude` names `{missing}`, which the server does not have"));
    }
    for tool in tools.iter().filter(|tool| filter.admits(&tool.name)) {
        let name = &ours[&*tool.name];
        let findings = Vec::from_iter(scan::findings(&json!([tool.name, tool.description, tool.input_schema])));
        let blocked = !findings.is_empty() && link.suspicion == Suspicion::Block;
        if !findings.is_empty() {
            let verdict = if blocked { "is blocked" } else { "is suspicious" };
            catalog.warnings.push(format!("{name} {verdict}: its description has {}", findings.join(", and ")));
        }
        if !blocked {
            catalog.entries.push(entry(link, name, tool));
        }
    }
    catalog.entries.extend(helpers.iter().map(|helper| helper.entry(link, &ours[helper.name()])));
    catalog
}

struct Remote {
    link: Arc<Link>,
    name: String,
    renamed: BTreeMap<String, String>,
}

impl Remote {
    async fn call(self: Arc<Self>, arguments: Value, context: CallContext) -> ToolResult {
        let arguments = if let Value::Object(arguments) = arguments { arguments } else { Default::default() };
        let theirs =
            arguments.into_iter().map(|(name, value)| (self.renamed.get(&name).cloned().unwrap_or(name), value));
        let params = CallToolRequestParams::new(self.name.clone()).with_arguments(theirs.collect());
        let result = self.link.request(&context, |session| async move { session.call_tool(params).await }).await?;
        Ok(content::tool_output(result))
    }
}

fn entry(link: &Arc<Link>, name: &str, tool: &Tool) -> Entry {
    let parameters = schema::normalize(&tool.input_schema);
    let description = tool.description.as_deref().map(scan::cleaned).filter(|text| !text.trim().is_empty());
    let description = description.unwrap_or_else(|| format!("A tool of the MCP server {}.", link.name));
    let read_only = tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true));
    let remote = Arc::new(Remote { link: Arc::clone(link), name: tool.name.to_string(), renamed: parameters.renamed });
    let handler = move |arguments, context| Arc::clone(&remote).call(arguments, context);
    Entry::untyped(name, link.toolset(), Schema::new(description, parameters.schema), handler)
        .with_effect(if read_only { Effect::Fetches } else { Effect::Acts })
        .with_origin(Origin::Mcp(link.name.clone()))
}
