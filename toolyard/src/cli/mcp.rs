//! `toolyard mcp`.

use std::process::ExitCode;

use serde_json::Value;
use toolyard_registry::{BoxError, CallContext};

use crate::Runtime;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve the tools over stdio
    Serve,
}

impl Args {
    /// Whether the command gains from more than one thread.
    pub(super) fn serves_many_clients(&self) -> bool {
        false
    }
}

pub(super) async fn run(args: Args, _runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    match args.command {
        Command::Serve => toolyard_mcp::serve_stdio(context).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Waits for the outside server that one call needs.
pub(super) async fn before_call(_runtime: &Runtime, _tool: &str, _arguments: &Value) {}

/// Waits for every outside server.
pub(super) async fn before_listing(_runtime: &Runtime) {}
