//! Embeds the runtime and adds a tool that builds on another.

use serde_json::json;
use toolyard::protocol::{ToolResult, tool_result};
use toolyard::registry::{BoxError, CallContext, Entry, Tool, async_trait};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Args {
    /// The command to run.
    command: String,
}

struct CountLines;

#[async_trait]
impl Tool for CountLines {
    type Args = Args;
    const NAME: &str = "count_lines";
    const TOOLSET: &str = "mine";

    fn description(&self) -> String {
        "Counts the lines that a command prints.".into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let ran = context.invoke("terminal", json!({"command": args.command})).await;
        let lines = ran.value["output"].as_str().unwrap_or_default().lines().count();
        Ok(if ran.is_error() { ran } else { tool_result(json!({"lines": lines})) })
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let runtime = toolyard::Runtime::builder().tool(Entry::new(CountLines)).build().await?;
    println!("{}", runtime.call("count_lines", json!({"command": "seq 12"})).await.to_json());
    runtime.shutdown().await;
    Ok(())
}
