//! The same tests on every backend.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};

use crate::fixture::{self, Backend, Fixture};
use crate::process;
use crate::suites::{self, Built};

/// The test binaries of `tests/` that follow the `TERMINAL_*` variables, and which of their tests do.
const SUITES: &[(&str, Option<&str>)] =
    &[("cases", None), ("files", None), ("backends", None), ("jobs", Some("the_next_start_adopts"))];
/// The backends on which `run_cases.py` runs too.
const OVER_MCP: [&str; 4] = ["local", "docker", "ssh", "apptainer"];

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
        let words: Vec<_> = line.split([' ', ';', ',']).filter(|_| is_summary).collect();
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

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let built = suites::build(&SUITES.iter().map(|(suite, _)| *suite).collect::<Vec<_>>())?;
    let backends = if args.backend.is_empty() { fixture::all().collect() } else { args.backend.clone() };
    let mut table =
        vec![format!("{:14}{:>7}{:>7}{:>8}{:>8}  result", "backend", "passed", "failed", "ignored", "seconds")];
    let mut all_good = true;
    for backend in backends {
        eprintln!("== {}", backend.name);
        let started = Instant::now();
        let mut tally = Tally::default();
        let (good, result) = match Fixture::start_with(backend, &args.options) {
            Ok(fixture) if test(&fixture, &built, args, &mut tally)? => (true, "ok".to_owned()),
            Ok(_) if tally == Tally::default() => (false, "FAILED: no test ran".to_owned()),
            Ok(_) => (false, "FAILED".to_owned()),
            Err(reason) if args.strict => (false, format!("FAILED to start: {reason:#}")),
            Err(reason) => (true, format!("skipped: {reason:#}")),
        };
        process::check_interruption()?;
        all_good &= good;
        let (Tally { passed, failed, ignored }, seconds) = (tally, started.elapsed().as_secs());
        table.push(format!("{:14}{passed:7}{failed:7}{ignored:8}{seconds:8}  {result}", backend.name));
    }
    println!("\n{}", table.join("\n"));
    Ok(if all_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether every suite passed and something ran.
fn test(fixture: &Fixture, built: &Built, args: &Args, tally: &mut Tally) -> Result<bool> {
    let mut commands = Vec::new();
    let unfiltered = args.test_arguments.is_empty();
    // Filters add up, so the caller's cannot narrow a suite that has its own.
    for (suite, only) in SUITES.iter().filter(|(_, only)| only.is_none() || unfiltered) {
        commands.push_mut(fixture.command(built.test(suite)?)).args(only).args(&args.test_arguments);
    }
    if unfiltered && OVER_MCP.contains(&fixture.backend()) {
        commands.push(cases_over_mcp(fixture, built)?);
    }
    let mut passed = true;
    for mut command in commands {
        command.current_dir(crate::root().join("tests")).stdin(Stdio::null()).stdout(Stdio::piped());
        let (status, ()) = process::supervise(&mut command, |child| {
            for line in BufReader::new(child.stdout.take().context("the tests have no output")?).split(b'\n') {
                let line = String::from_utf8_lossy(&line?).into_owned();
                tally.read(&line);
                if !line.is_empty() && !line.ends_with("... ok") {
                    eprintln!("{line}");
                }
            }
            Ok(())
        })?;
        passed &= status.success();
    }
    Ok(passed && tally.passed > 0)
}

/// The same cases from outside, each with a server process of its own.
fn cases_over_mcp(fixture: &Fixture, built: &Built) -> Result<Command> {
    let files = std::fs::read_dir(crate::root().join("tests/cases"))?.map(|entry| Ok(entry?.path()));
    let files: BTreeSet<_> = files.collect::<Result<_>>()?;
    let mut command = fixture.command("python3");
    command.args(["-B", "acceptance/run_cases.py", "--server"]);
    command.arg(format!("{} mcp serve", process::quoted(built.program()?)));
    command.args((fixture.backend() != "local").then_some("--remote"));
    command.args(files.iter().filter(|file| file.extension() == Some("json".as_ref())));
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
