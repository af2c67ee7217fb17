//! Tool search: three small tools that stand in for many rarely used ones.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolyard_protocol::{ErrorKind, TextResult, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, Definition, Effect, Entry, Need, Origin, Tool};

use crate::bm25;
use crate::folding::SearchSettings;
use crate::groups::{Identity, Toolsets};
use crate::names::suggestion;

const TOOLSET: &str = "tool_search";
const MATCH_DESCRIPTION_CHARS: usize = 400;

/// The names of the three tools.
pub(crate) const SEARCH_TOOL_NAMES: [&str; 3] = [Call::NAME, Describe::NAME, Search::NAME];

/// The three tools of tool search. They belong to a catalog, and are in no registry.
#[derive(Debug)]
pub(crate) struct SearchTools {
    /// `tool_call`, which relays a call to another tool.
    pub(crate) relay: Arc<Entry>,
    describe: Arc<Entry>,
    search: Arc<Entry>,
}

impl SearchTools {
    pub(crate) fn new(toolsets: &Arc<Toolsets>, settings: &SearchSettings) -> Self {
        let relay = Entry::new(Call { toolsets: Arc::clone(toolsets) });
        let describe = Entry::new(Describe)
            .with_effect(Effect::Reads)
            .with_needs(|arguments| vec![Need::Tool(arguments["name"].as_str().unwrap_or_default().into())])
            .with_text(description_as_text);
        let search = Entry::new(Search { toolsets: Arc::clone(toolsets), settings: settings.clone() })
            .with_effect(Effect::Reads)
            .with_needs(|_| vec![Need::EveryTool])
            .with_text(matches_as_text);
        Self { relay: Arc::new(relay), describe: Arc::new(describe), search: Arc::new(search) }
    }

    pub(crate) fn all(&self) -> [&Arc<Entry>; 3] {
        [&self.relay, &self.describe, &self.search]
    }
}

/// Shows each match of `tool_search` on one line.
fn matches_as_text(text: &mut TextResult) {
    text.omit(&["query"]);
    let matches = text.take("matches");
    let matches = matches.as_array().map_or(&[][..], Vec::as_slice);
    for found in matches {
        let name = found["name"].as_str().unwrap_or_default();
        let words: Vec<&str> = found["description"].as_str().unwrap_or_default().split_whitespace().collect();
        text.block(&format!("{name}: {}", words.join(" ")));
    }
    let available = text.take("total_available");
    text.note(format!("{} of {available} tools", matches.len()));
}

/// Shows the result of `tool_describe`. The parameters stay JSON, which is how a model knows a schema.
fn description_as_text(text: &mut TextResult) {
    text.omit(&["name"]);
    let description = text.take_str("description");
    text.block(&description);
    let parameters = text.take("parameters");
    text.block(&format!("Parameters: {parameters}"));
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
            let error = tool_error("`query` is empty. Give a few keywords for what you need done.");
            return Err(error.with_kind(ErrorKind::InvalidArguments));
        }
        let tools = context.tools().await;
        let folded: Vec<_> = tools.iter().filter(|tool| !self.toolsets.is_always_shown(tool)).collect();
        let limit = args.limit.unwrap_or(self.settings.search_default_limit).min(self.settings.max_search_limit);
        let best = rank(&args.query, &folded).into_iter().take(limit.max(1));
        let matches: Vec<Value> = best.map(|tool| describe_match(tool, context)).collect();
        Ok(tool_result(json!({"query": args.query, "total_available": folded.len(), "matches": matches})))
    }
}

/// The tools that match a query, best first, with a tool of exactly that name ahead of all.
/// If no word matches, part of a name will do.
fn rank<'a>(query: &str, tools: &[&'a Definition]) -> Vec<&'a Definition> {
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
    let mut matching: Vec<usize> = (0..tools.len()).filter(|index| scores[*index] > 0.0).collect();
    matching.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    matching.into_iter().map(|index| tools[index]).collect()
}

fn searchable_text(tool: &Definition) -> String {
    let parameters = tool.schema.parameters["properties"].as_object().into_iter().flat_map(Map::keys);
    let words = [&tool.name, &tool.schema.description].into_iter().chain(parameters);
    words.map(String::as_str).collect::<Vec<_>>().join(" ")
}

fn describe_match(tool: &Definition, context: &CallContext) -> Value {
    let entry = context.host().registry().get(&tool.name);
    let from_mcp = entry.is_some_and(|entry| matches!(entry.origin(), Origin::Mcp(_)));
    let description = context.host().secrets().masked(&tool.schema.description);
    json!({
        "name": tool.name,
        "source": if from_mcp { "mcp" } else { "plugin" },
        "source_name": tool.toolset,
        "description": description.chars().take(MATCH_DESCRIPTION_CHARS).collect::<String>(),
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
        let entry = context.host().registry().resolve(&args.name);
        let real_name = entry.as_deref().map_or(args.name.as_str(), Entry::name);
        let Some(tool) = tools.iter().find(|tool| tool.name == real_name) else {
            let near = suggestion(&args.name, tools.iter().map(|tool| tool.name.as_str()));
            let error = tool_error(format!("You have no tool named `{}`.{near} Use tool_search.", args.name));
            return Err(error.with_kind(ErrorKind::UnknownTool));
        };
        // An outside server's instructions come with the first of its tools in a list, and here the list has only one.
        let outside_entry = entry.as_deref().filter(|entry| matches!(entry.origin(), Origin::Mcp(_)));
        let alone = outside_entry.map(|entry| entry.definition(&BTreeSet::from([tool.name.clone()])));
        let schema = &alone.as_ref().unwrap_or(tool).schema;
        Ok(tool_result(json!({"name": tool.name, "description": schema.description, "parameters": schema.parameters})))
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
    /// Refuses to relay to a tool that the model is shown anyway, or to tool search itself.
    fn refuse_listed_tool(&self, name: &str, context: &CallContext) -> Result<(), ToolError> {
        let registry = context.host().registry();
        let is_listed = |entry: Arc<Entry>| {
            self.toolsets.is_core(entry.name(), entry.toolset())
                && self.toolsets.allows(context.scope(), &Identity::of(&entry, registry))
        };
        if SEARCH_TOOL_NAMES.contains(&name) || registry.resolve(name).is_some_and(is_listed) {
            let error = tool_error(format!("tool_call does not run `{name}`. Call `{name}` directly."));
            return Err(error.with_kind(ErrorKind::InvalidArguments));
        }
        Ok(())
    }
}
