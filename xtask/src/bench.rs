//! The latency and edit benchmarks, beside Hermes in the same run.

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::fixture::{self, Backend, Fixture};
use crate::process;

const PEER_PACKAGE: &str = "hermes-agent==0.19.0";
const MAX_MEMORY_MB: f64 = 25.0;
const MAX_FLOORS: f64 = 2.0;
const COMPARED: [&str; 3] = ["local", "ssh", "docker"];

/// How many times as fast as Hermes each row must be, on each of the [`COMPARED`] backends.
const TARGETS: &[(&str, [f64; 3])] = &[
    ("start_to_first_result", [5.0, 3.0, 2.0]),
    ("terminal", [3.0, 5.0, 10.0]),
    ("terminal_32_calls_8_at_once", [3.0, 3.0, 5.0]),
    ("read_500_lines", [10.0; 3]),
    ("write_500_lines", [8.0, 10.0, 10.0]),
    ("patch_exact_2k_lines", [10.0; 3]),
    ("patch_fuzzy_2k_lines", [10.0; 3]),
    ("patch_miss_2k_lines", [100.0; 3]),
    ("patch_miss_20k_lines", [100.0; 3]),
    ("search_2k_files", [2.0, 2.0, 3.0]),
    ("execute_code_20_calls", [2.5, 15.0, 15.0]),
    ("output_100_mb", [1.0; 3]),
];

/// A bash at the far end, reached by the backend's own client.
const BARE_CHANNELS: &[(&str, &str)] = &[
    (
        "ssh",
        "ssh -q -o StrictHostKeyChecking=accept-new -i \"$TERMINAL_SSH_KEY\" -p \"$TERMINAL_SSH_PORT\" \
         \"$TERMINAL_SSH_USER@$TERMINAL_SSH_HOST\" bash --norc",
    ),
    (
        "docker",
        "docker run -i --rm --label \"toolyard.fixture=$TOOLYARD_TEST_FIXTURE\" \"$TERMINAL_DOCKER_IMAGE\" bash",
    ),
    (
        "apptainer",
        "apptainer -q exec --userns --containall --writable-tmpfs --pwd / \"$TERMINAL_SINGULARITY_IMAGE\" bash",
    ),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The backend to measure. Hermes is compared on local, ssh and docker.
    #[arg(long, value_name = "NAME", default_value = "local", value_parser = fixture::named)]
    backend: &'static Backend,
    /// Only these rows of bench.py, and neither edit accuracy nor dispatch.
    #[arg(long, value_name = "ROW", num_args = 1..)]
    only: Vec<String>,
    /// How many calls each median is taken over.
    #[arg(long, default_value_t = 20)]
    rounds: u32,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    succeed(process::cargo().args(["build", "--release", "--locked", "--package", "toolyard"]))?;
    let server = format!("'{}' mcp serve", crate::target().join("release/toolyard").display());
    let column = COMPARED.iter().position(|name| *name == args.backend.name);
    let peer = column.map(|_| install_peer()).transpose()?;
    let fixture = Fixture::start(args.backend)?;

    let mut latency = script(&fixture, "bench.py", &server);
    latency.args(["--json", "--rounds", &args.rounds.to_string()]).args(peer.iter().flat_map(|peer| ["--peer", peer]));
    if !args.only.is_empty() {
        latency.arg("--only").args(&args.only);
    }
    let measured = json_of(&mut latency)?;
    let mut met = print_rows(&measured["rows"], column)?;

    let (terminal, floor) = match BARE_CHANNELS.iter().find(|(name, _)| *name == args.backend.name) {
        Some((_, channel)) => {
            let measured = json_of(script(&fixture, "channel_floor.py", &server).args(["--channel", channel]))?;
            (measured["terminal_ms"].as_f64(), measured["floor_ms"].as_f64())
        }
        None if column.is_some() => (measured["rows"]["terminal"][0].as_f64(), measured["floor_ms"].as_f64()),
        None => (None, None),
    };
    if let Some((terminal, floor)) = terminal.zip(floor) {
        let line = format!("terminal {terminal:.2} ms, a bare bash {floor:.2} ms: {:.2}x", terminal / floor);
        met &= verdict(&line, terminal / floor <= MAX_FLOORS, &format!("at most {MAX_FLOORS}x"));
    }
    if args.backend.name == "local" && args.only.is_empty() {
        for (name, server) in [("Hermes", peer.as_deref().unwrap_or_default()), ("toolyard", &server)] {
            println!("\nEdit accuracy of {name}");
            met &=
                process::foreground(&mut script(&fixture, "edit_accuracy.py", server))?.success() || name == "Hermes";
        }
        met &= process::foreground(process::cargo().args(["bench", "--quiet", "--package", "toolyard-dispatch"]))?
            .success();
    }
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_rows(rows: &Value, column: Option<usize>) -> Result<bool> {
    let mut met = true;
    println!("{:30}{:>10}{:>10}{:>9}", "median ms", "toolyard", "Hermes", "ratio");
    for (name, row) in rows.as_object().context("bench.py gave no rows")? {
        let ours = row[0].as_f64().context("bench.py gave no figure")?;
        let mut line = format!("{name:30}{ours:10.1}");
        let ratio = row[1].as_f64().map(|peer| {
            line += &format!("{peer:10.1}{:8.1}x", peer / ours);
            peer / ours
        });
        let target =
            TARGETS.iter().find(|(row, _)| row == name).zip(column).map(|((_, targets), column)| targets[column]);
        match ratio.zip(target) {
            Some((ratio, target)) => met &= verdict(&line, ratio >= target, &format!("at least {target}x")),
            None if name == "peak_memory_mb" => {
                met &= verdict(&line, ours < MAX_MEMORY_MB, &format!("under {MAX_MEMORY_MB}"))
            }
            None => println!("{line}"),
        }
    }
    if let Some((small, large)) = rows["patch_miss_2k_lines"][0].as_f64().zip(rows["patch_miss_20k_lines"][0].as_f64())
    {
        met &= verdict(
            &format!("a miss in 20,000 lines against 2,000: {:.1}x", large / small),
            large / small <= 12.0,
            "at most 12x",
        );
    }
    Ok(met)
}

fn verdict(line: &str, met: bool, target: &str) -> bool {
    println!("{line:59}  {target}: {}", if met { "met" } else { "MISSED" });
    met
}

fn scripts() -> PathBuf {
    crate::root().join("tests/acceptance")
}

fn script(fixture: &Fixture, name: &str, server: &str) -> Command {
    let mut command = fixture.command("python3");
    command.arg(scripts().join(name)).args(["--server", server]).stdin(Stdio::null());
    command
}

fn json_of(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_str(&process::output(command)?)?)
}

fn succeed(command: &mut Command) -> Result<()> {
    ensure!(process::foreground(command)?.success(), "`{}` failed", command.get_program().display());
    Ok(())
}

/// Returns the command that serves Hermes's tools.
fn install_peer() -> Result<String> {
    let folder = crate::target().join("peer");
    if !folder.join("bin/hermes").exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        succeed(Command::new(folder.join("bin/pip")).args(["install", "--quiet", PEER_PACKAGE]))?;
    }
    Ok(format!("'{}' '{}'", folder.join("bin/python").display(), scripts().join("hermes_peer.py").display()))
}
