//! The same tests on every backend.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::fixture::{self, Backend, Fixture};
use crate::process;

/// The test binaries of `tests/` that follow the `TERMINAL_*` variables.
const SUITES: &[&str] = &["cases", "backends"];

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
    /// Adds the counts of a line like `test result: ok. 3 passed; 0 failed; 1 ignored`.
    fn read(&mut self, line: &str) {
        let words: Vec<_> = line.strip_prefix("test result:").unwrap_or_default().split([' ', ';']).collect();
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
    let binaries = build()?;
    let backends = if args.backend.is_empty() { fixture::all().collect() } else { args.backend.clone() };
    let mut table =
        vec![format!("{:14}{:>7}{:>7}{:>8}{:>8}  result", "backend", "passed", "failed", "ignored", "seconds")];
    let mut all_good = true;
    for backend in backends {
        eprintln!("== {}", backend.name);
        let started = Instant::now();
        let mut tally = Tally::default();
        let (good, result) = match Fixture::start_with(backend, &args.options) {
            Ok(fixture) if test(&fixture, &binaries, args, &mut tally)? => (true, "ok".to_owned()),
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

/// Builds what `cargo test --workspace` would, so that neither rebuilds after the other.
fn build() -> Result<Vec<PathBuf>> {
    let mut cargo = process::cargo();
    cargo.args(["build", "--workspace", "--bin", "toolyard", "--message-format=json-render-diagnostics"]);
    cargo.args(SUITES.iter().flat_map(|suite| ["--test", suite]));
    let built = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(built.status.success(), "the tests do not build");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().map_while(Result::ok);
    let tests = messages.filter(|message| message["target"]["kind"][0] == "test");
    let mut binaries: Vec<_> = tests.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).collect();
    binaries.sort();
    Ok(binaries)
}

/// Whether every suite passed and something ran.
fn test(fixture: &Fixture, binaries: &[PathBuf], args: &Args, tally: &mut Tally) -> Result<bool> {
    let mut passed = true;
    for binary in binaries {
        let mut command = fixture.command(binary);
        command.arg("--quiet").args(&args.test_arguments).current_dir(crate::root().join("tests"));
        let (status, ()) = process::supervise(command.stdin(Stdio::null()).stdout(Stdio::piped()), |child| {
            for line in BufReader::new(child.stdout.take().context("the tests have no output")?).split(b'\n') {
                let line = String::from_utf8_lossy(&line?).into_owned();
                tally.read(&line);
                eprintln!("{line}");
            }
            Ok(())
        })?;
        passed &= status.success();
    }
    Ok(passed && tally.passed > 0)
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
        assert_eq!(tally, Tally { passed: 13, failed: 2, ignored: 1 });
    }
}
