//! The search for leaks over many calls. The agents and the checks are in `tests/tests/soak/`.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::fixture::{self, Fixture};
use crate::{process, suites};

const AGENTS: u32 = 64;

/// How much is done on a backend.
struct Size {
    calls: u32,
    faults: u32,
    /// Tasks with a container of their own.
    tasks: u32,
}

/// Each backend's full and short form.
const SIZES: [(&str, Size, Size); 3] = [
    ("local", Size { calls: 20_000, faults: 0, tasks: 0 }, Size { calls: 1_500, faults: 0, tasks: 0 }),
    ("ssh", Size { calls: 2_000, faults: 8, tasks: 0 }, Size { calls: 600, faults: 2, tasks: 0 }),
    ("docker", Size { calls: 2_000, faults: 8, tasks: 20 }, Size { calls: 600, faults: 2, tasks: 3 }),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Make fewer calls, for about a minute in all.
    #[arg(long)]
    short: bool,
    /// Only this backend; may be repeated.
    #[arg(long, value_name = "NAME", value_parser = SIZES.map(|(name, ..)| name))]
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
    let binary = built.test("soak")?;
    let mut failed = Vec::new();
    for (name, full, short) in &SIZES {
        if !args.backend.is_empty() && !args.backend.iter().any(|wanted| wanted == name) {
            continue;
        }
        let Size { calls, faults, tasks } = if args.short { short } else { full };
        let plan = json!({
            "agents": AGENTS, "calls": calls, "faults": faults, "tasks": tasks, "seed": args.seed, "seconds": args.seconds,
        });
        if !passes(name, binary, Some(plan))? {
            failed.push(*name);
        }
        // `cargo test` tries the checks locally; a container is searched in other ways.
        if *name == "docker" && !passes(name, binary, None)? {
            failed.push("the checks' own test");
        }
    }
    if !failed.is_empty() {
        eprintln!("FAILED: {}", failed.join(", "));
    }
    Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn passes(backend: &str, binary: &Path, plan: Option<Value>) -> Result<bool> {
    let fixture =
        Fixture::start(fixture::named(backend)?).with_context(|| format!("the {backend} fixture cannot start"))?;
    let temporary = fixture.folder().join("soak-tmp");
    fs::create_dir(&temporary)?;
    let mut command = fixture.command(binary);
    command.env("TMPDIR", temporary).env_remove("TOOLYARD_SOAK");
    command.envs(plan.map(|plan| ("TOOLYARD_SOAK", plan.to_string())));
    Ok(process::foreground(&mut command)?.success())
}
