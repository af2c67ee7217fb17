//! `toolyard env`.

use std::io::{self, Write};
use std::process::ExitCode;

use toolyard_environments::{Capability, Error, Pool, Provider, SandboxInfo};
use toolyard_registry::{BoxError, CallContext};

use super::output::{print, table};
use crate::Runtime;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print a JSON array
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Clone, Copy, clap::Subcommand)]
enum Action {
    /// List the sandboxes of the chosen backend, or of every backend if that is the local one
    List,
    /// Remove the listed sandboxes that no toolyard process is using. A cloud sandbox's files are deleted with it
    Prune,
}

impl Action {
    async fn apply(self, provider: &dyn Provider) -> Result<Vec<SandboxInfo>, Error> {
        match self {
            Self::List => provider.list().await,
            Self::Prune => provider.prune().await,
        }
    }
}

pub(super) async fn run(args: Args, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let pool: Pool = runtime.host().require()?;
    let work = async {
        if pool.capabilities().has(Capability::HostFiles) {
            Ok(on_every_backend(&pool, args.action).await)
        } else {
            args.action.apply(&**pool.provider()).await
        }
    };
    let sandboxes = context.cancellation().run_until_cancelled(work).await.ok_or("interrupted")??;
    print(&match args.action {
        _ if args.json => serde_json::to_string_pretty(&sandboxes)?,
        Action::List if sandboxes.is_empty() => "No sandboxes.".into(),
        Action::List => as_table(&sandboxes),
        Action::Prune if sandboxes.is_empty() => "Nothing to remove.".into(),
        Action::Prune => as_removals(&sandboxes),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Applies the action to every backend. Most machines lack most backends, so a failure is only a note.
async fn on_every_backend(pool: &Pool, action: Action) -> Vec<SandboxInfo> {
    let mut sandboxes = Vec::new();
    let mut failed = Vec::new();
    for name in pool.backends().names() {
        let outcome = match pool.provider_named(name) {
            Ok(provider) => action.apply(&*provider).await,
            Err(cause) => Err(cause),
        };
        match outcome {
            Ok(found) => sandboxes.extend(found),
            Err(_) => failed.push(name),
        }
    }
    if !failed.is_empty() {
        writeln!(io::stderr(), "note: could not check {}; --backend NAME says why", failed.join(", ")).ok();
    }
    sandboxes
}

fn as_table(sandboxes: &[SandboxInfo]) -> String {
    let mut rows = vec![["BACKEND", "ID", "TASK", "STATE", "IN USE", "IMAGE"].map(String::from)];
    for SandboxInfo { backend, id, task, state, in_use, image, .. } in sandboxes {
        let in_use = if *in_use { "yes" } else { "no" };
        let cells: [&str; 6] = [backend, id, task, state, in_use, image];
        rows.push(cells.map(|cell| cell.replace(char::is_control, " ")));
    }
    table(&rows)
}

fn as_removals(sandboxes: &[SandboxInfo]) -> String {
    let lines: Vec<String> =
        sandboxes.iter().map(|sandbox| format!("removed {} {}", sandbox.backend, sandbox.id)).collect();
    lines.join("\n")
}
