//! Tool search: three small tools that stand in for many rarely used ones.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolyard_protocol::{ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, Definition, Effect, Entry, Origin, Tool};

use crate::{Toolsets, bm25, suggestion};

const TOOLSET: &str = "tool_search";
const THRESHOLD_TOKENS_IF_CONTEXT_UNKNOWN: f64 = 20_000.0;
const BYTES_PER_TOKEN: f64 = 4.0;
const MATCH_DESCRIPTION_CHARS: usize = 400;

/// When tools that are not core fold behind tool search.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase", try_from = "Value")]
#[non_exhaustive]
pub enum SearchMode {
    /// When their definitions pass the threshold.
    #[default]
    Auto,
    /// Always.
    On,
    /// Never.
    Off,
}

impl TryFrom<Value> for SearchMode {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_str(), value.as_bool()) {
            (Some("auto"), _) => Ok(Self::Auto),
            (Some("on"), _) | (_, Some(true)) => Ok(Self::On),
            (Some("off"), _) | (_, Some(false)) => Ok(Self::Off),
            _ => Err(format!("invalid value: {value}, expected one of `auto`, `on`, `off`")),
        }
    }
}

/// The `[tools.tool_search]` settings.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SearchSettings {
    /// When to fold.
    pub enabled: SearchMode,
    /// The share of the context, in percent, that definitions of tools that are not core may take.
    pub threshold_pct: f64,
    /// The model's context window. Without it the threshold is 20,000 tokens.
    pub context_tokens: Option<u64>,
    /// How many matches a search returns unless told.
    pub search_default_limit: usize,
    /// The most matches a search returns.
    pub max_search_limit: usize,
}

impl Default for SearchSettings {
    fn default() -> Self {
        Self {
            enabled: SearchMode::Auto,
            threshold_pct: 10.0,
            context_tokens: None,
            search_default_limit: 5,
            max_search_limit: 20,
        }
    }
}

impl SearchSettings {
    pub(crate) fn folds(&self, foldable: &[&Definition]) -> bool {
        let size = |tool: &&Definition| {
            tool.name.len() + tool.schema.description.len() + tool.schema.parameters.to_string().len()
        };
        let share = |tokens: u64| tokens as f64 * self.threshold_pct / 100.0;
        let threshold = self.context_tokens.map_or(THRESHOLD_TOKENS_IF_CONTEXT_UNKNOWN, share);
        match self.enabled {
            _ if foldable.is_empty() => false,
            SearchMode::Auto => foldable.iter().map(size).sum::<usize>() as f64 / BYTES_PER_TOKEN > threshold,
            SearchMode::On => true,
            SearchMode::Off => false,
        }
    }
}

pub(crate) const BRIDGE_NAMES: [&str; 3] = [Call::NAME, Describe::NAME, Search::NAME];

/// The three tools, in the order of [`BRIDGE_NAMES`].
pub(crate) fn bridge(toolsets: &Arc<Toolsets>, settings: &SearchSettings) -> [Arc<Entry>; 3] {
    let search = Search { toolsets: Arc::clone(toolsets), settings: settings.clone() };
    [
        Entry::new(Call { toolsets: Arc::clone(toolsets) }),
        Entry::new(Describe).with_effect(Effect::Reads),
        Entry::new(search).with_effect(Effect::Reads),
    ]
    .map(Arc::new)
}

struct Search {
    toolsets: Arc<Toolsets>,
    settings: SearchSettings,
}

#[derive(Deserialize, JsonSchema)]
struct SearchArgs {
    /// Keywords for what you need done, such as "create issue".
    query: String,
    /// The most matches to return.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

#[async_trait]
impl Tool for Search {
    type Args = SearchArgs;
    const NAME: &str = "tool_search";
    const TOOLSET: &str = TOOLSET;

    fn description(&self) -> String {
        "Finds further tools that you have but that are not listed here. Search before concluding that no tool \
         fits. Read a match's parameters with tool_describe, then run it with tool_call."
            .into()
    }

    async fn call(&self, args: SearchArgs, context: &CallContext) -> ToolResult {
        if args.query.trim().is_empty() {
            return Err(tool_error("`query` is empty. Give a few keywords for what you need done."));
        }
        let tools = context.tools().await;
        let folded: Vec<_> = tools.iter().filter(|tool| !self.toolsets.is_core(&tool.name, &tool.toolset)).collect();
        let limit = args.limit.unwrap_or(self.settings.search_default_limit).min(self.settings.max_search_limit);
        let matches = rank(&args.query, &folded).take(limit.max(1)).map(|tool| describe_match(tool, context));
        let matches: Vec<_> = matches.collect();
        Ok(tool_result(json!({"query": args.query, "total_available": folded.len(), "matches": matches})))
    }
}

/// Best first, with a tool of exactly that name ahead of all. If no word matches, part of a name will do.
fn rank<'a>(query: &str, tools: &[&'a Definition]) -> impl Iterator<Item = &'a Definition> {
    let documents: Vec<_> = tools.iter().map(|tool| bm25::terms(&searchable_text(tool))).collect();
    let mut scores = bm25::scores(query, &documents);
    let no_word_matches = scores.iter().all(|score| *score == 0.0);
    let query = query.trim().to_lowercase();
    for (score, tool) in scores.iter_mut().zip(tools) {
        let name = tool.name.to_lowercase();
        if name == query {
            *score = f64::INFINITY;
        } else if no_word_matches && name.contains(&query) {
            *score = 1.0;
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(tools.iter().copied()).filter(|(score, _)| *score > 0.0).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, tool)| tool)
}

fn searchable_text(tool: &Definition) -> String {
    let parameters = tool.schema.parameters["properties"].as_object().into_iter().flat_map(Map::keys);
    let words = [&tool.name, &tool.schema.description].into_iter().chain(parameters);
    words.map(String::as_str).collect::<Vec<_>>().join(" ")
}

fn describe_match(tool: &Definition, context: &CallContext) -> Value {
    let entry = context.host().registry().get(&tool.name);
    let from_mcp = entry.is_some_and(|entry| matches!(entry.origin(), Origin::Mcp(_)));
    json!({
        "name": tool.name,
        "source": if from_mcp { "mcp" } else { "plugin" },
        "source_name": tool.toolset,
        "description": tool.schema.description.chars().take(MATCH_DESCRIPTION_CHARS).collect::<String>(),
    })
}

struct Describe;

#[derive(Deserialize, JsonSchema)]
struct DescribeArgs {
    /// A name that tool_search returned.
    name: String,
}

#[async_trait]
impl Tool for Describe {
    type Args = DescribeArgs;
    const NAME: &str = "tool_describe";
    const TOOLSET: &str = TOOLSET;

    fn description(&self) -> String {
        "Gives the full description and the parameters of a tool found with tool_search.".into()
    }

    async fn call(&self, args: DescribeArgs, context: &CallContext) -> ToolResult {
        let tools = context.tools().await;
        let Some(tool) = tools.iter().find(|tool| tool.name == args.name) else {
            let near = suggestion(&args.name, tools.iter().map(|tool| tool.name.as_str()));
            return Err(tool_error(format!("You have no tool named `{}`.{near} Use tool_search.", args.name)));
        };
        let (description, parameters) = (&tool.schema.description, &tool.schema.parameters);
        Ok(tool_result(json!({"name": tool.name, "description": description, "parameters": parameters})))
    }
}

struct Call {
    toolsets: Arc<Toolsets>,
}

#[derive(Deserialize, JsonSchema)]
struct CallArgs {
    /// A name that tool_search returned.
    name: String,
    /// That tool's arguments, as tool_describe lists them.
    arguments: Map<String, Value>,
}

#[async_trait]
impl Tool for Call {
    type Args = CallArgs;
    const NAME: &str = "tool_call";
    const TOOLSET: &str = TOOLSET;

    fn description(&self) -> String {
        "Runs a tool found with tool_search and returns its result. Call the tools listed here directly.".into()
    }

    async fn call(&self, args: CallArgs, context: &CallContext) -> ToolResult {
        self.refuse_listed_tool(&args.name, context)?;
        Ok(context.invoke(&args.name, args.arguments.into()).await)
    }
}

impl Call {
    fn refuse_listed_tool(&self, name: &str, context: &CallContext) -> Result<(), ToolError> {
        let listed = |entry: Arc<Entry>| {
            let toolset = entry.toolset();
            self.toolsets.is_core(name, toolset) && self.toolsets.allows(context.scope(), name, toolset)
        };
        if BRIDGE_NAMES.contains(&name) || context.host().registry().get(name).is_some_and(listed) {
            return Err(tool_error(format!("tool_call does not run `{name}`. Call `{name}` directly.")));
        }
        Ok(())
    }
}
