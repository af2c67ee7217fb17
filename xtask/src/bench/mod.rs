//! The benchmarks. Every target is a ratio within one run, or a size.

mod latency;
mod load;
mod pods;
mod report;
mod undo;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};

use self::latency::Latency;
use self::report::Report;
use crate::fixture::{self, Backend, Fixture};
use crate::{folders, process};

const PEER_PACKAGE: &str = "hermes-agent==0.19.0";
/// The rows that are not among those of `bench.py`.
const FLEET_ROW: &str = "fleet";
const ENDINGS_ROW: &str = "endings";
const UNDO_ROW: &str = "undo";
const TRANSFER_ROW: &str = "transfer";
const PODS_ROW: &str = "pods";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The backend to measure. Hermes is compared on local, ssh and docker.
    #[arg(long, value_name = "NAME", default_value = "local", value_parser = fixture::named)]
    backend: &'static Backend,
    /// Only these rows: `fleet`, `endings`, `undo`, `transfer`, `pods` or those of bench.py. Edit accuracy and
    /// dispatch are left out.
    #[arg(long, value_name = "ROW", num_args = 1..)]
    only: Vec<String>,
    /// How many calls each median is taken over.
    #[arg(long, default_value_t = 20)]
    rounds: u32,
    /// A release build of an earlier toolyard, to compare latency and the fleet's CPU time with.
    #[arg(long, value_name = "PROGRAM")]
    baseline: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    succeed(process::cargo().args(["build", "--release", "--locked", "--package", "toolyard"]))?;
    let program = folders::target().join("release/toolyard");
    let baseline = args.baseline.as_deref().map(std::path::absolute).transpose()?;
    let fixture = Fixture::start(args.backend)?;
    let mut report = Report::default();

    let wants_everything = args.only.is_empty();
    let wants = |row: &str| wants_everything || args.only.iter().any(|wanted| wanted == row);
    let is_local = fixture.backend() == "local";
    let mut latency_rows = args.only.clone();
    latency_rows.retain(|row| ![FLEET_ROW, ENDINGS_ROW, UNDO_ROW, TRANSFER_ROW, PODS_ROW].contains(&row.as_str()));

    if wants_everything || !latency_rows.is_empty() {
        let server = process::serve_command(&program);
        let latency = Latency { fixture: &fixture, server, rows: latency_rows, rounds: args.rounds };
        let hermes = if latency.has_targets() { Some(install_hermes()?) } else { None };
        if fixture.backend() == "confined" {
            latency.against_local(&mut report)?;
        } else {
            latency.against_hermes(hermes.as_deref(), &mut report)?;
        }
        if let Some(baseline) = &baseline {
            latency.against_baseline(&process::serve_command(baseline), &mut report)?;
        }
        if let Some(hermes) = hermes.filter(|_| is_local && wants_everything) {
            edit_accuracy(&fixture, &hermes, &latency.server, &mut report)?;
            succeed(process::cargo().args(["bench", "--quiet", "--package", "toolyard-dispatch"]))?;
        }
    }
    if wants(PODS_ROW) && fixture.backend() == "kubernetes" {
        pods::against_kubernetes(&fixture, &program, args.rounds, &mut report)?;
    }
    if wants(FLEET_ROW) {
        load::fleet(&fixture, &program, baseline.as_deref(), &mut report)?;
    }
    if wants(ENDINGS_ROW) && is_local {
        load::endings(&fixture, &program, &mut report)?;
    }
    if wants(UNDO_ROW) && is_local {
        undo::cost(&fixture, &program, &mut report)?;
    }
    if wants(TRANSFER_ROW) {
        let status = process::foreground(fixture.script("transfer.py").arg(&program))?;
        report.target("a transfer of 1 GiB", status.success(), "exact, and at most 32 MB more memory");
    }
    Ok(process::verdict(report.all_met()))
}

/// Prints both servers' accuracy. Only toolyard's has a target.
fn edit_accuracy(fixture: &Fixture, hermes: &str, toolyard: &str, report: &mut Report) -> Result<()> {
    let measure = |server| process::foreground(fixture.script("edit_accuracy.py").args(["--server", server]));
    println!("\nEdit accuracy of Hermes");
    measure(hermes)?;
    println!("\nEdit accuracy of toolyard");
    let status = measure(toolyard)?;
    report.target("edit accuracy", status.success(), "99% recovered and none wrong");
    Ok(())
}

fn succeed(command: &mut Command) -> Result<()> {
    ensure!(process::foreground(command)?.success(), "`{}` failed", command.get_program().display());
    Ok(())
}

/// Returns the command that serves Hermes's tools.
fn install_hermes() -> Result<String> {
    let folder = folders::target().join("peer");
    if !folder.join("bin/hermes").exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        succeed(Command::new(folder.join("bin/pip")).args(["install", "--quiet", PEER_PACKAGE]))?;
    }
    let python = process::quoted(&folder.join("bin/python"));
    let script = process::quoted(&folders::acceptance_script("hermes_peer.py"));
    Ok(format!("{python} {script}"))
}
