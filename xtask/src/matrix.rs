//! The same tests on every backend.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};

use crate::fixture::{self, Backend, Fixture};
use crate::suites::{self, Built};
use crate::{folders, process};

/// A test binary of `tests/` that follows the `TERMINAL_*` variables.
struct Suite {
    name: &'static str,
    /// Part of the names of the tests that follow those variables, if not all do.
    only: Option<&'static str>,
}

const SUITES: &[Suite] = &[
    Suite { name: "cases", only: None },
    Suite { name: "files", only: None },
    Suite { name: "backends", only: None },
    Suite { name: "project", only: Some("every_backend") },
    Suite { name: "jobs", only: Some("the_next_start_adopts") },
];

/// The row that repeats `confined` without root. In place of [`SUITES`] it runs these, the first of which `cargo test`
/// runs as the caller. The toolchain that builds the tests may be root's alone, so the test that uses it is left out.
const ORDINARY_USER: &str = "confined-user";
const SUITES_OF_ORDINARY_USER: [(&str, &[&str]); 2] = [("confined", &["--skip", "cargo"]), ("backends", &[])];

/// The rows that repeat `docker` with other utilities in the image. They leave out the tests of the engine itself, and
/// copy a project where `docker` mounts it, since the copy is made by scripts at the far end.
const OTHER_UTILITIES: [&str; 2] = ["docker-uutils", "docker-busybox"];
const SKIP_TESTS_OF_THE_ENGINE: [&str; 4] = ["--skip", "docker::", "--skip", "sharing::"];
const SKIP_TESTS_OF_THE_MOUNT: [&str; 2] = ["--skip", "each_project_has_its_own_sandbox"];

/// The suite, and the backend, whose tests need a cluster.
const KUBERNETES: &str = "kubernetes";

/// The backends on which the cases also run from outside, over MCP: this machine, and one that is remote.
const OVER_MCP: [&str; 2] = ["local", "ssh"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this backend; may be repeated.
    #[arg(long, value_name = "NAME", value_parser = fixture::named)]
    backend: Vec<&'static Backend>,
    /// Fail, instead of skipping, when a backend cannot start.
    #[arg(long, env = "TOOLYARD_TEST_STRICT", value_parser = clap::builder::FalseyValueParser::new())]
    strict: bool,
    #[command(flatten)]
    options: fixture::Options,
    /// Arguments for the test binaries, such as part of a test's name.
    #[arg(last = true)]
    test_arguments: Vec<String>,
}

/// How many tests ended in each way.
#[derive(Debug, Default, PartialEq)]
struct Tally {
    passed: u32,
    failed: u32,
    ignored: u32,
}

impl Tally {
    /// Adds the counts of a line like `test result: ok. 3 passed; 0 failed; 1 ignored`, or `3 passed, 0 failed`.
    fn read(&mut self, line: &str) {
        let is_summary = line.starts_with("test result:") || line.starts_with(|first: char| first.is_ascii_digit());
        if !is_summary {
            return;
        }
        let words: Vec<&str> = line.split([' ', ';', ',']).collect();
        for pair in words.windows(2) {
            match (pair[0].parse::<u32>(), pair[1]) {
                (Ok(count), "passed") => self.passed += count,
                (Ok(count), "failed") => self.failed += count,
                (Ok(count), "ignored") => self.ignored += count,
                _ => {}
            }
        }
    }
}

enum Outcome {
    Passed,
    Skipped(String),
    Failed(String),
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut suite_names: Vec<&str> = SUITES.iter().map(|suite| suite.name).collect();
    suite_names.extend(SUITES_OF_ORDINARY_USER.map(|(name, _)| name));
    suite_names.push(KUBERNETES);
    let built = suites::build(&suite_names)?;
    let backends = if args.backend.is_empty() { fixture::all().collect() } else { args.backend.clone() };

    let heading = format!("{:14}{:>7}{:>7}{:>8}{:>8}  result", "backend", "passed", "failed", "ignored", "seconds");
    let mut table = vec![heading];
    let mut all_good = true;
    for backend in backends {
        eprintln!("== {}", backend.name);
        let started = Instant::now();
        let mut tally = Tally::default();
        let outcome = match Fixture::start_with(backend, &args.options) {
            Ok(fixture) => test(&fixture, &built, &args.test_arguments, &mut tally)?,
            Err(reason) if args.strict => Outcome::Failed(format!("it did not start: {reason:#}")),
            Err(reason) => Outcome::Skipped(format!("{reason:#}")),
        };
        process::check_interruption()?;
        let result = match outcome {
            Outcome::Passed => "ok".to_owned(),
            Outcome::Skipped(reason) => format!("skipped: {reason}"),
            Outcome::Failed(reason) => {
                all_good = false;
                format!("FAILED: {reason}")
            }
        };
        let Tally { passed, failed, ignored } = tally;
        let seconds = started.elapsed().as_secs();
        table.push(format!("{:14}{passed:7}{failed:7}{ignored:8}{seconds:8}  {result}", backend.name));
    }
    println!("\n{}", table.join("\n"));
    Ok(process::verdict(all_good))
}

/// Runs the suites under one fixture. A suite in which no test ran fails, so that a renamed test cannot drop out.
fn test(fixture: &Fixture, built: &Built, test_arguments: &[String], tally: &mut Tally) -> Result<Outcome> {
    let is_filtered = !test_arguments.is_empty();
    let mut faults = Vec::new();
    for (name, mut command) in commands(fixture, built, test_arguments)? {
        let ran_before = tally.passed + tally.ignored;
        command.current_dir(folders::root().join("tests")).stdin(Stdio::null()).stdout(Stdio::piped());
        let (status, ()) = process::supervise(&mut command, |child| relay_output(child, tally))?;
        if !status.success() {
            faults.push(name.to_owned());
        } else if !is_filtered && tally.passed + tally.ignored == ran_before {
            faults.push(format!("no test of `{name}` ran"));
        }
    }
    if faults.is_empty() && tally.passed == 0 {
        faults.push("no test ran".into());
    }
    Ok(if faults.is_empty() { Outcome::Passed } else { Outcome::Failed(faults.join(", ")) })
}

/// The command of each suite, with its name.
fn commands(fixture: &Fixture, built: &Built, test_arguments: &[String]) -> Result<Vec<(&'static str, Command)>> {
    let is_filtered = !test_arguments.is_empty();
    let mut commands = Vec::new();
    if fixture.backend() == ORDINARY_USER {
        for (name, arguments) in SUITES_OF_ORDINARY_USER {
            let mut command = fixture.command(built.test(name)?);
            command.args(arguments).args(test_arguments);
            commands.push((name, command));
        }
        return Ok(commands);
    }
    for suite in SUITES {
        // Filters add up, so the caller's cannot narrow a suite that has its own.
        if is_filtered && suite.only.is_some() {
            continue;
        }
        let mut command = fixture.command(built.test(suite.name)?);
        command.args(suite.only).args(test_arguments);
        if OTHER_UTILITIES.contains(&fixture.backend()) {
            match suite.name {
                "backends" => _ = command.args(SKIP_TESTS_OF_THE_ENGINE),
                "project" => fixture::pretend_engine_is_remote(fixture, command.args(SKIP_TESTS_OF_THE_MOUNT))?,
                _ => {}
            }
        }
        // Much of a test's time on a cluster is waiting for a pod or a stream to start.
        if fixture.backend() == KUBERNETES {
            command.args(["--test-threads", "6"]);
        }
        commands.push((suite.name, command));
    }
    if fixture.backend() == KUBERNETES {
        let mut command = fixture.command(built.test(KUBERNETES)?);
        // These tests mostly wait, so more of them run at once than there are cores.
        command.args(["--include-ignored", "--test-threads", "24"]).args(test_arguments);
        commands.push((KUBERNETES, command));
    }
    if !is_filtered && OVER_MCP.contains(&fixture.backend()) {
        commands.push(("cases over MCP", cases_over_mcp(fixture, built)?));
    }
    Ok(commands)
}

/// Counts a suite's results, and shows every line but those of passing tests.
fn relay_output(suite: &mut Child, tally: &mut Tally) -> Result<()> {
    let output = suite.stdout.take().context("the tests have no output")?;
    for line in BufReader::new(output).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        tally.read(&line);
        if !line.is_empty() && !line.ends_with("... ok") {
            eprintln!("{line}");
        }
    }
    Ok(())
}

/// The same cases from outside, each with a server process of its own.
fn cases_over_mcp(fixture: &Fixture, built: &Built) -> Result<Command> {
    let mut command = fixture.script("run_cases.py");
    command.arg("--server").arg(process::serve_command(built.program()?));
    if fixture.backend() != "local" {
        command.arg("--remote");
    }
    for entry in std::fs::read_dir(folders::root().join("tests/cases"))? {
        let file = entry?.path();
        if file.extension() == Some("json".as_ref()) {
            command.arg(file);
        }
    }
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_summary_lines_are_counted() {
        let mut tally = Tally::default();
        tally.read("test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 9 filtered out; finished in 0.10s");
        tally.read("wanted 7 passed");
        tally.read("test result: FAILED. 10 passed; 2 failed; 0 ignored; 0 measured");
        tally.read("100 passed, 1 failed");
        assert_eq!(tally, Tally { passed: 113, failed: 3, ignored: 1 });
    }
}
