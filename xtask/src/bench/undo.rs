//! What undo costs in a large project, where the host sees the folder.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::report::Report;
use crate::fixture::Fixture;
use crate::process;

/// The size of project that the targets are for, and a smaller one that is only reported.
const LARGE: u32 = 50_000;
const SMALL: u32 = 5_000;

/// What `undo_cost.py` prints.
#[derive(Deserialize)]
struct Cost {
    tracked_ms: f64,
    untracked_ms: f64,
    first_snapshot_seconds: f64,
    git_add_seconds: f64,
    later_start_seconds: f64,
    git_status_seconds: f64,
    first_snapshot_mb: f64,
    tracked_mb: f64,
    untracked_mb: f64,
    store_mb: f64,
}

pub(super) fn cost(fixture: &Fixture, program: &Path, report: &mut Report) -> Result<()> {
    for files in [SMALL, LARGE] {
        let mut script = fixture.script("undo_cost.py");
        let cost: Cost = process::json_output(script.arg(program).args(["--files", &files.to_string()]))?;
        println!(
            "\nundo, {files} files: a store of {:.0} MB; {:.1} MB of memory, {:.1} for the first snapshot, {:.1} without",
            cost.store_mb, cost.tracked_mb, cost.first_snapshot_mb, cost.untracked_mb,
        );
        let rows = [
            ("a command", cost.tracked_ms, "untracked", cost.untracked_ms, 1.5),
            ("first snapshot", 1e3 * cost.first_snapshot_seconds, "git add", 1e3 * cost.git_add_seconds, 1.0),
            ("later start", 1e3 * cost.later_start_seconds, "git status", 1e3 * cost.git_status_seconds, 3.0),
        ];
        for (what, own_ms, yardstick, yardstick_ms, most) in rows {
            let subject = format!("{what}: {own_ms:.1} ms, {yardstick} {yardstick_ms:.1} ms");
            if files == LARGE {
                report.ratio_at_most(&subject, own_ms / yardstick_ms, most);
            } else {
                println!("{subject}: {:.2}x", own_ms / yardstick_ms);
            }
        }
    }
    Ok(())
}
