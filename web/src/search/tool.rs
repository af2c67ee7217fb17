//! The `web_search` tool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{ErrorKind, TextResult, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{BoxError, CallContext, Effect, Entry, Fact, Host, Probe, Tool};
use url::Url;

use super::configured;
use super::provider::{Hit, SearchProvider};
use super::service::ServiceError;
use crate::confined;
use crate::settings::Settings;

const DEFAULT_HITS: usize = 5;
const MAX_HITS: usize = 100;

pub(crate) fn entry(host: &Host, settings: &Settings, own_provider: Option<Arc<dyn SearchProvider>>) -> Entry {
    // The configured provider is made even if it goes unused, so that its key is masked all the same.
    let configured = configured::provider(host, settings);
    let (provider, endpoint) = match (own_provider, configured) {
        (Some(own), _) => (Ok(own), None),
        (None, Ok(configured)) => (Ok(configured.provider), Some(configured.endpoint)),
        (None, Err(reason)) => (Err(reason), None),
    };
    let tool = WebSearch { provider: provider.clone(), endpoint, time_limit: settings.time_limit() };
    let entry = Entry::new(tool).with_effect(Effect::Fetches).with_fact(Fact::CallableFromScripts).with_text(render);
    match provider {
        Ok(_) => entry,
        Err(reason) => entry.with_probe(Probe::new(move || std::future::ready(Err(reason.clone())))),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// What to look for. Operators such as site:example.com and "exact phrase" go to the search service as written.
    query: String,
    /// The most results to return, from 1 to 100. The default is 5.
    limit: Option<usize>,
}

struct WebSearch {
    /// The provider, or the reason why there is none.
    provider: Result<Arc<dyn SearchProvider>, String>,
    /// Where a built-in provider sends its requests. A host's own provider connects wherever its code does.
    endpoint: Option<Url>,
    time_limit: Duration,
}

#[async_trait]
impl Tool for WebSearch {
    type Args = Args;
    const NAME: &str = "web_search";
    const TOOLSET: &str = "web";

    fn description(&self) -> String {
        "Searches the web. `data.web` lists the results, best first, each with its title, url and description.".into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let limit = args.limit.unwrap_or(DEFAULT_HITS).clamp(1, MAX_HITS);
        let search = self.search(args.query.trim(), limit, context);
        let outcome = match context.cancellation().run_until_cancelled(search).await {
            Some(outcome) => outcome,
            None => Err(tool_error("The call was cancelled.").with_kind(ErrorKind::Cancelled)),
        };
        let hits = outcome.map_err(|error| error.with("success", false))?;
        let rows: Vec<Value> = hits.into_iter().zip(1..=limit).map(|(hit, position)| row(hit, position)).collect();
        Ok(tool_result(json!({"success": true, "data": {"web": rows}})))
    }
}

impl WebSearch {
    async fn search(&self, query: &str, limit: usize, context: &CallContext) -> Result<Vec<Hit>, ToolError> {
        if query.is_empty() {
            return Err(tool_error("The query is empty. Say what to look for.").with_kind(ErrorKind::InvalidArguments));
        }
        let provider = self.provider.as_ref().map_err(|reason| tool_error(reason).with_kind(ErrorKind::Unavailable))?;
        if let Some(endpoint) = &self.endpoint {
            confined::admit(endpoint, context).await?;
        }
        let Ok(answer) = tokio::time::timeout(self.time_limit, provider.search(query, limit)).await else {
            let message = format!("The search took more than {} s (web.timeout).", self.time_limit.as_secs());
            return Err(tool_error(message).with_kind(ErrorKind::TimedOut));
        };
        answer.map_err(provider_failure)
    }
}

fn provider_failure(cause: BoxError) -> ToolError {
    let kind = cause.downcast_ref::<ServiceError>().map_or(ErrorKind::Failed, |error| error.kind);
    tool_error(&cause).with_kind(kind).with_source(cause)
}

fn row(hit: Hit, position: usize) -> Value {
    json!({"title": hit.title, "url": hit.url, "description": hit.description, "position": position})
}

/// Shows each hit as its title, its address and its description, with a blank line between hits.
fn render(text: &mut TextResult) {
    let Some(rows) = text.get("data")["web"].as_array() else { return };
    let hits: Vec<String> = rows.iter().map(render_hit).collect();
    text.omit(&["success", "data"]);
    if hits.is_empty() {
        text.note("no results");
    }
    text.block(&hits.join("\n\n"));
}

fn render_hit(row: &Value) -> String {
    let fields = ["title", "url", "description"].into_iter().filter_map(|name| row[name].as_str());
    let lines: Vec<&str> = fields.filter(|line| !line.is_empty()).collect();
    lines.join("\n")
}
