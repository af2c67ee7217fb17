//! What many workspaces cost at once, and how the cost of ending processes grows with their number.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::report::Report;
use crate::fixture::Fixture;
use crate::process;

const LOCAL_TASKS: u32 = 1_000;
const REMOTE_TASKS: u32 = 100;
const MAX_FLEET_MEMORY_MB: f64 = 150.0;
/// How many times the CPU time ten times as many jobs or timeouts may cost.
const MAX_ENDING_GROWTH: f64 = 15.0;

/// What `fleet.py` prints.
#[derive(Deserialize)]
struct Fleet {
    passed: u32,
    seconds: f64,
    cpu_seconds: f64,
    peak_memory_mb: f64,
}

/// One row of what `endings.py` prints.
#[derive(Deserialize)]
struct Growth {
    what: String,
    few: u32,
    few_cpu_seconds: f64,
    many: u32,
    many_cpu_seconds: f64,
}

pub(super) fn fleet(fixture: &Fixture, program: &Path, baseline: Option<&Path>, report: &mut Report) -> Result<()> {
    let tasks = if fixture.backend() == "local" { LOCAL_TASKS } else { REMOTE_TASKS };
    let measure = |program: &Path| -> Result<Fleet> {
        let mut script = fixture.script("fleet.py");
        process::json_output(script.arg(program).args(["--json", "--tasks", &tasks.to_string()]))
    };
    let Fleet { passed, seconds, cpu_seconds, peak_memory_mb } = measure(program)?;
    println!();
    let outcome = format!("fleet: {passed} of {tasks} tasks in {seconds:.0} s, {cpu_seconds:.1} s of toolyard's CPU");
    report.target(&outcome, passed == tasks, "all pass");
    let memory = format!("fleet: {peak_memory_mb:.0} MB at the peak");
    report.target(&memory, peak_memory_mb < MAX_FLEET_MEMORY_MB, &format!("under {MAX_FLEET_MEMORY_MB}"));
    if let Some(baseline) = baseline {
        let earlier = measure(baseline)?;
        println!(
            "fleet, baseline: {} passed, {:.1} s of CPU, {:.0} MB; toolyard's CPU against it: {:.2}x",
            earlier.passed,
            earlier.cpu_seconds,
            earlier.peak_memory_mb,
            cpu_seconds / earlier.cpu_seconds,
        );
    }
    Ok(())
}

pub(super) fn endings(fixture: &Fixture, program: &Path, report: &mut Report) -> Result<()> {
    let rows: Vec<Growth> = process::json_output(fixture.script("endings.py").arg(program))?;
    for Growth { what, few, few_cpu_seconds, many, many_cpu_seconds } in rows {
        let subject = format!("{what}: {many_cpu_seconds:.2} s of CPU for {many}, {few_cpu_seconds:.2} s for {few}");
        report.ratio_at_most(&subject, many_cpu_seconds / few_cpu_seconds, MAX_ENDING_GROWTH);
    }
    Ok(())
}
