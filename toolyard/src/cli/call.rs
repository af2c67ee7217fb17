//! `toolyard call`.

use std::io::Read;
use std::process::ExitCode;

use serde_json::Value;
use toolyard_dispatch::{Call, Hook};
use toolyard_protocol::{ToolError, ToolResult, tool_error};
use toolyard_registry::{BoxError, CallContext, async_trait};

use super::{mcp, print};
use crate::{Runtime, RuntimeBuilder, Settings};

const MAX_STDIN_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The tool's name; `toolyard tools` lists them
    tool: String,
    /// Its arguments as a JSON object, or `-` to read them from stdin
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
}

/// The program ends with the call, so nothing can go on in the background.
pub(super) fn prepare(builder: RuntimeBuilder, settings: &mut Settings) -> RuntimeBuilder {
    settings.delegation.background = false;
    builder.hook(ForegroundOnly)
}

pub(super) async fn run(args: Args, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let output = call(args, runtime, &context).await.unwrap_or_else(Into::into);
    print(&output.to_json())?;
    if !output.attachments.is_empty() {
        tracing::warn!("the result's attachments are not printed; an MCP client of `toolyard mcp serve` gets them");
    }
    Ok(if output.is_error() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn call(args: Args, runtime: &Runtime, context: &CallContext) -> ToolResult {
    let prepare = async {
        let text = match args.arguments.as_str() {
            "-" => tokio::task::spawn_blocking(read_stdin).await??,
            _ => args.arguments,
        };
        let arguments = parse(&text)?;
        mcp::before_call(runtime, &args.tool, &arguments).await?;
        Ok::<_, ToolError>(arguments)
    };
    let prepared = context.cancellation().run_until_cancelled(prepare).await;
    let arguments = prepared.ok_or_else(|| tool_error("The call was cancelled. It had not started."))??;
    Ok(context.invoke(&args.tool, arguments).await)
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

struct ForegroundOnly;

#[async_trait]
impl Hook for ForegroundOnly {
    async fn before(&self, call: &Call) -> Result<(), ToolError> {
        let top_level = call.context().agent().ancestors().next().is_none();
        if top_level && call.name() == "terminal" && call.arguments()["background"] == true {
            return Err(tool_error(
                "`toolyard call` ends when the call returns, and a background process would end with it. \
                 Leave out `background`, or use `toolyard mcp serve`.",
            ));
        }
        Ok(())
    }
}
