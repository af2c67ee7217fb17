//! `toolyard env`.

use std::io::{self, Write};
use std::process::ExitCode;

use toolyard_environments::{Error, Pool, Provider, SandboxInfo};
use toolyard_registry::{BoxError, CallContext};

use super::print;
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
    /// Remove those that no toolyard process is using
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
        if pool.capabilities().host {
            Ok(on_every_backend(&pool, args.action).await)
        } else {
            args.action.apply(&**pool.provider()).await
        }
    };
    let sandboxes = context.cancellation().run_until_cancelled(work).await.ok_or("interrupted")??;
    print(&match args.action {
        _ if args.json => serde_json::to_string_pretty(&sandboxes)?,
        Action::List if sandboxes.is_empty() => "No sandboxes.".into(),
        Action::List => table(&sandboxes),
        Action::Prune if sandboxes.is_empty() => "Nothing to remove.".into(),
        Action::Prune => {
            sandboxes.iter().map(|one| format!("removed {} {}", one.backend, one.id)).collect::<Vec<_>>().join("\n")
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Most machines lack most backends, so a failure is only a note.
async fn on_every_backend(pool: &Pool, action: Action) -> Vec<SandboxInfo> {
    let (mut sandboxes, mut failed) = (Vec::new(), Vec::new());
    for name in Pool::backend_names() {
        match async { action.apply(&*pool.provider_named(name)?).await }.await {
            Ok(found) => sandboxes.extend(found),
            Err(_) => failed.push(name),
        }
    }
    if !failed.is_empty() {
        writeln!(io::stderr(), "note: could not check {}; --backend NAME says why", failed.join(", ")).ok();
    }
    sandboxes
}

fn table(sandboxes: &[SandboxInfo]) -> String {
    let mut rows = vec![["BACKEND", "ID", "TASK", "STATE", "IN USE", "IMAGE"].map(String::from)];
    rows.extend(sandboxes.iter().map(|one| {
        let in_use = if one.in_use { "yes" } else { "no" };
        [&one.backend, &one.id, &one.task, &one.state, in_use, &one.image]
            .map(|cell: &str| cell.replace(char::is_control, " "))
    }));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: [usize; 6] = std::array::from_fn(width);
    let line =
        |row: &[String; 6]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}
