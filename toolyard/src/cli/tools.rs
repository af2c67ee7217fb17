//! `toolyard tools`.

use std::process::ExitCode;

use toolyard_registry::{BoxError, CallContext, Definition};
use toolyard_toolsets::Format;

use super::{mcp, print};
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
    Anthropic,
    Mcp,
}

pub(super) async fn run(args: Args, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let listing = async {
        mcp::before_listing(runtime).await;
        let format = match args.format {
            Some(FormatName::Openai) => Format::OpenAi,
            Some(FormatName::Anthropic) => Format::Anthropic,
            Some(FormatName::Mcp) => Format::Mcp,
            None => return Ok(table(&context.tools().await, &runtime.unavailable_tools().await)),
        };
        serde_json::to_string_pretty(&runtime.definitions(format).await)
    };
    print(&context.cancellation().run_until_cancelled(listing).await.ok_or("interrupted")??)?;
    Ok(ExitCode::SUCCESS)
}

fn table(tools: &[Definition], unavailable: &[(String, String)]) -> String {
    let mut rows: Vec<_> = tools.iter().map(|tool| (&*tool.toolset, &*tool.name, summary(tool))).collect();
    rows.sort();
    rows.insert(0, ("TOOLSET", "TOOL", "WHAT IT DOES".into()));
    let (first, second) = rows.iter().fold((0, 0), |(a, b), row| (row.0.len().max(a), row.1.len().max(b)));
    let lines = rows.iter().map(|(toolset, name, summary)| format!("{toolset:first$}  {name:second$}  {summary}"));
    let mut table = lines.collect::<Vec<_>>().join("\n");
    if !unavailable.is_empty() {
        let names: Vec<_> = unavailable.iter().map(|(name, _)| name.as_str()).collect();
        table += &format!("\n\nUnavailable: {}. `toolyard doctor` says why.", names.join(", "));
    }
    table
}

/// The first sentence. An outside server wrote it, perhaps, so it gets no control of the terminal.
fn summary(tool: &Definition) -> String {
    let line = tool.schema.description.trim().lines().next().unwrap_or_default();
    let sentence = line.split(". ").next().unwrap_or(line).trim_end_matches('.');
    let mut letters = sentence.chars().filter(|letter| !letter.is_control());
    let shown: String = letters.by_ref().take(SUMMARY_CHARS).collect();
    if letters.next().is_some() { shown + "…" } else { shown }
}
