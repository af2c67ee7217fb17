//! `toolyard tools`.

use std::process::ExitCode;

use toolyard_registry::{BoxError, CallContext, Definition, Need};
use toolyard_toolsets::Format;

use super::output::{print, table};
use crate::Runtime;

const SUMMARY_CHARS: usize = 72;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print the definitions that a model is shown, as a JSON array
    #[arg(long)]
    format: Option<FormatName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    Openai,
    OpenaiResponses,
    Anthropic,
    Mcp,
}

pub(super) async fn run(args: Args, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let listing = context.cancellation().run_until_cancelled(listing(args, runtime, &context)).await;
    print(&listing.ok_or("interrupted")??)?;
    Ok(ExitCode::SUCCESS)
}

async fn listing(args: Args, runtime: &Runtime, context: &CallContext) -> Result<String, BoxError> {
    context.resolve(&Need::EveryTool).await.map_err(|cause| cause.to_string())?;
    let format = match args.format {
        Some(FormatName::Openai) => Format::OpenAi,
        Some(FormatName::OpenaiResponses) => Format::OpenAiResponses,
        Some(FormatName::Anthropic) => Format::Anthropic,
        Some(FormatName::Mcp) => Format::Mcp,
        None => return Ok(as_table(&context.tools().await, &runtime.unavailable_tools().await)),
    };
    Ok(serde_json::to_string_pretty(&runtime.definitions(format).await)?)
}

fn as_table(tools: &[Definition], unavailable: &[(String, String)]) -> String {
    let mut rows: Vec<_> = tools.iter().map(|tool| [tool.toolset.clone(), tool.name.clone(), summary(tool)]).collect();
    rows.sort();
    rows.insert(0, ["TOOLSET", "TOOL", "WHAT IT DOES"].map(String::from));
    let mut text = table(&rows);
    if !unavailable.is_empty() {
        let names: Vec<_> = unavailable.iter().map(|(name, _)| name.as_str()).collect();
        text += &format!("\n\nUnavailable: {}. `toolyard doctor` says why.", names.join(", "));
    }
    text
}

/// The first sentence of a tool's description.
/// An outside server may have written it, so control characters are dropped.
fn summary(tool: &Definition) -> String {
    let line = tool.schema.description.trim().lines().next().unwrap_or_default();
    let sentence = line.split(". ").next().unwrap_or(line).trim_end_matches('.');
    let mut letters = sentence.chars().filter(|letter| !letter.is_control());
    let shown: String = letters.by_ref().take(SUMMARY_CHARS).collect();
    if letters.next().is_some() { shown + "…" } else { shown }
}
