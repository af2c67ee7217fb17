//! `toolyard call`.

use std::io::Read;
use std::process::ExitCode;

use serde_json::Value;
use toolyard_dispatch::{Call, Hook};
use toolyard_protocol::{ErrorKind, ToolError, ToolResult, tool_error};
use toolyard_registry::{BoxError, CallContext, Fact, async_trait};

use super::output::print;
use crate::{RuntimeBuilder, Settings};

const MAX_STDIN_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The tool's name; `toolyard tools` lists them
    tool: String,
    /// Its arguments as a JSON object, or `-` to read them from stdin
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
}

/// Keeps jobs and sub-agents out of the background, since the program ends with its one call.
pub(super) fn prepare(builder: RuntimeBuilder, settings: &mut Settings) -> RuntimeBuilder {
    settings.delegation.background = false;
    builder.hook(ForegroundOnly)
}

pub(super) async fn run(args: Args, context: CallContext) -> Result<ExitCode, BoxError> {
    let context = context.foreground_only();
    let output = call(args, &context).await.unwrap_or_else(Into::into);
    let text = context.results().render(&output);
    print(text.strip_suffix('\n').unwrap_or(&text))?;
    if !output.attachments.is_empty() {
        tracing::warn!("the result's attachments are not printed; an MCP client of `toolyard mcp serve` gets them");
    }
    Ok(if output.is_error() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn call(args: Args, context: &CallContext) -> ToolResult {
    let mut text = args.arguments;
    if text == "-" {
        let reading =
            context.cancellation().run_until_cancelled(async { tokio::task::spawn_blocking(read_stdin).await? }).await;
        let cancelled = || tool_error("The call was cancelled. It had not started.").with_kind(ErrorKind::Cancelled);
        text = reading.ok_or_else(cancelled)??;
    }
    Ok(context.invoke(&args.tool, parse(&text)?).await)
}

fn read_stdin() -> Result<String, ToolError> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_STDIN_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_STDIN_BYTES {
        return Err(tool_error("The arguments on stdin are over the limit of 64 MiB."));
    }
    String::from_utf8(bytes).map_err(|_| tool_error("The arguments on stdin are not UTF-8 text."))
}

fn parse(text: &str) -> Result<Value, ToolError> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
        tool_error(format!(r#"The arguments are not valid JSON: {cause}. Write them like '{{"command": "ls"}}'."#))
    })
}

/// Refuses to start a job for a caller who will not be there to follow it.
struct ForegroundOnly;

#[async_trait]
impl Hook for ForegroundOnly {
    async fn before(&self, call: &Call) -> Result<(), ToolError> {
        let starts_job = call.entry().has(Fact::StartsJobs) && call.arguments()["background"] == true;
        if starts_job && !call.context().may_start_jobs() {
            return Err(tool_error(
                "`toolyard call` ends when the call returns, and a background process would end with it. \
                 Leave out `background`, or use `toolyard mcp serve`.",
            ));
        }
        Ok(())
    }
}
