//! The search for losses and leaks over many calls. The agents and the checks are in `tests/tests/soak/`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde_json::json;

use crate::fixture::{self, Fixture};
use crate::process;
use crate::suites::{self, Built};

const AGENTS: u32 = 64;
/// The variable that gives the soak's test binary its plan. Without it, the binary tests its own checks.
const PLAN_VARIABLE: &str = "TOOLYARD_SOAK";

/// How much is done on a backend.
struct Size {
    /// With none, the backend is left out.
    calls: u32,
    /// How often the container is killed or the connections are cut.
    faults: u32,
    /// Tasks with a container of their own, beside the agents.
    tasks: u32,
    /// Workspaces that are open at once over HTTP, afterwards.
    fleet: u32,
}

struct Sizes {
    backend: &'static str,
    full: Size,
    short: Size,
}

const SIZES: [Sizes; 5] = [
    Sizes {
        backend: "local",
        full: Size { calls: 20_000, faults: 0, tasks: 0, fleet: 1_000 },
        short: Size { calls: 1_500, faults: 0, tasks: 0, fleet: 300 },
    },
    Sizes {
        backend: "confined",
        full: Size { calls: 20_000, faults: 0, tasks: 0, fleet: 300 },
        short: Size { calls: 600, faults: 0, tasks: 0, fleet: 30 },
    },
    Sizes {
        backend: "confined-user",
        full: Size { calls: 2_000, faults: 0, tasks: 0, fleet: 30 },
        short: Size { calls: 0, faults: 0, tasks: 0, fleet: 0 },
    },
    Sizes {
        backend: "ssh",
        full: Size { calls: 2_000, faults: 8, tasks: 0, fleet: 100 },
        short: Size { calls: 600, faults: 2, tasks: 0, fleet: 10 },
    },
    Sizes {
        backend: "docker",
        full: Size { calls: 2_000, faults: 8, tasks: 20, fleet: 100 },
        short: Size { calls: 600, faults: 2, tasks: 3, fleet: 5 },
    },
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Make fewer calls, for a few minutes in all.
    #[arg(long)]
    short: bool,
    /// Only this backend; may be repeated.
    #[arg(long, value_name = "NAME", value_parser = SIZES.map(|sizes| sizes.backend))]
    backend: Vec<String>,
    /// Decides each agent's calls. How they interleave differs from run to run.
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// The most that one backend's calls may take.
    #[arg(long, default_value_t = 1_800)]
    seconds: u32,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let built = suites::build(&["soak"])?;
    let mut failed = Vec::new();
    for Sizes { backend, full, short } in &SIZES {
        if !args.backend.is_empty() && !args.backend.iter().any(|wanted| wanted == backend) {
            continue;
        }
        let size = if args.short { short } else { full };
        if size.calls == 0 {
            continue;
        }
        let plan = json!({
            "agents": AGENTS,
            "calls": size.calls,
            "faults": size.faults,
            "tasks": size.tasks,
            "seed": args.seed,
            "seconds": args.seconds,
        });
        if !passes(backend, |fixture| soak_command(fixture, &built, Some(plan.to_string())))? {
            failed.push(backend.to_string());
        }
        if !passes(backend, |fixture| fleet_command(fixture, &built, size.fleet))? {
            failed.push(format!("the fleet on {backend}"));
        }
        // `cargo test` tries the checks locally; a container is searched in other ways.
        if *backend == "docker" && !passes(backend, |fixture| soak_command(fixture, &built, None))? {
            failed.push("the checks' own test".into());
        }
    }
    if !failed.is_empty() {
        eprintln!("FAILED: {}", failed.join(", "));
    }
    Ok(process::verdict(failed.is_empty()))
}

/// Runs a command under a fresh fixture of the backend.
fn passes(backend: &str, command_for: impl FnOnce(&Fixture) -> Result<Command>) -> Result<bool> {
    let fixture = Fixture::start(fixture::named(backend)?);
    let fixture = fixture.with_context(|| format!("the {backend} fixture cannot start"))?;
    let mut command = command_for(&fixture)?;
    Ok(process::foreground(&mut command)?.success())
}

fn soak_command(fixture: &Fixture, built: &Built, plan: Option<String>) -> Result<Command> {
    let temporary = fixture.folder().join("soak-tmp");
    fs::create_dir(&temporary)?;
    std::os::unix::fs::chown(&temporary, Some(fs::metadata(fixture.folder())?.uid()), None)?;
    let mut command = fixture.command(built.test("soak")?);
    command.env("TMPDIR", temporary);
    match plan {
        Some(plan) => command.env(PLAN_VARIABLE, plan),
        None => command.env_remove(PLAN_VARIABLE),
    };
    Ok(command)
}

fn fleet_command(fixture: &Fixture, built: &Built, tasks: u32) -> Result<Command> {
    let mut command = fixture.script("fleet.py");
    command.arg(built.program()?).args(["--tasks", &tasks.to_string()]);
    Ok(command)
}
