//! The time of single calls, beside Hermes, a bare bash or an earlier toolyard in the same run.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::report::Report;
use crate::fixture::Fixture;
use crate::process;

/// The backends on which Hermes is measured too.
const COMPARED: [&str; 3] = ["local", "ssh", "docker"];
const MEMORY_ROW: &str = "peak_memory_mb";
const MAX_MEMORY_MB: f64 = 30.0;
/// How many times as long as a bare bash `terminal` may take.
const MAX_TIMES_BARE_BASH: f64 = 2.0;
/// How many times as long a miss may take in a file of ten times the lines.
const MAX_MISS_GROWTH: f64 = 12.0;
/// How many times as long as in the baseline the [`BASELINE_ROWS`] may take.
const MAX_TIMES_BASELINE: f64 = 1.1;
const BASELINE_ROWS: [&str; 2] = ["terminal", "output_100_mb"];
/// How many times as long as on the local backend `terminal` may take on the confined one.
const MAX_TIMES_LOCAL: f64 = 1.3;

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

/// What `bench.py` prints.
#[derive(Deserialize)]
struct Measured {
    /// The time of a bare `bash -c true` on this machine.
    floor_ms: f64,
    /// For each row, toolyard's figure and then the peer's.
    rows: Map<String, Value>,
}

impl Measured {
    fn ours(&self, row: &str) -> Option<f64> {
        self.rows.get(row)?[0].as_f64()
    }

    fn peers(&self, row: &str) -> Option<f64> {
        self.rows.get(row)?[1].as_f64()
    }
}

/// What `channel_floor.py` prints.
#[derive(Deserialize)]
struct ChannelFloor {
    terminal_ms: f64,
    floor_ms: f64,
}

/// What to measure.
pub(super) struct Latency<'a> {
    pub(super) fixture: &'a Fixture,
    /// The command that serves toolyard's tools.
    pub(super) server: String,
    /// The rows of `bench.py`, or none for all of them.
    pub(super) rows: Vec<String>,
    pub(super) rounds: u32,
}

impl Latency<'_> {
    /// Whether this backend has targets against Hermes.
    pub(super) fn has_targets(&self) -> bool {
        COMPARED.contains(&self.fixture.backend())
    }

    pub(super) fn against_hermes(&self, hermes: Option<&str>, report: &mut Report) -> Result<()> {
        let measured = self.measure(hermes)?;
        println!("{:30}{:>10}{:>10}{:>9}", "median ms", "toolyard", "Hermes", "ratio");
        for row in measured.rows.keys() {
            self.report_row(row, &measured, report)?;
        }
        let small_miss = measured.ours("patch_miss_2k_lines");
        let large_miss = measured.ours("patch_miss_20k_lines");
        if let (Some(small), Some(large)) = (small_miss, large_miss) {
            report.ratio_at_most("a miss in 20,000 lines against 2,000", large / small, MAX_MISS_GROWTH);
        }
        if let Some(ChannelFloor { terminal_ms, floor_ms }) = self.bare_bash(&measured)? {
            let subject = format!("terminal {terminal_ms:.2} ms, a bare bash {floor_ms:.2} ms");
            report.ratio_at_most(&subject, terminal_ms / floor_ms, MAX_TIMES_BARE_BASH);
        }
        Ok(())
    }

    pub(super) fn against_baseline(&self, baseline: &str, report: &mut Report) -> Result<()> {
        self.against("baseline", baseline, &BASELINE_ROWS, MAX_TIMES_BASELINE, report)
    }

    pub(super) fn against_local(&self, report: &mut Report) -> Result<()> {
        let local = format!("{} --backend local", self.server);
        self.against("local", &local, &["terminal"], MAX_TIMES_LOCAL, report)
    }

    /// Times another toolyard turn by turn. The `judged_rows` may take at most `max_ratio` times as long as there.
    fn against(&self, name: &str, peer: &str, judged_rows: &[&str], max_ratio: f64, report: &mut Report) -> Result<()> {
        let measured = self.measure(Some(peer))?;
        println!("\n{:30}{:>10}{name:>10}", "median ms", "toolyard");
        for row in measured.rows.keys() {
            let ours = measured.ours(row).context("bench.py gave no figure")?;
            let theirs = measured.peers(row).with_context(|| format!("bench.py gave no figure for {name}"))?;
            let figures = format!("{row:30}{ours:10.1}{theirs:10.1}");
            if judged_rows.contains(&row.as_str()) {
                report.ratio_at_most(&figures, ours / theirs, max_ratio);
            } else {
                println!("{figures}: {:.2}x", ours / theirs);
            }
        }
        Ok(())
    }

    fn measure(&self, peer: Option<&str>) -> Result<Measured> {
        let mut script = self.fixture.script("bench.py");
        script.args(["--server", &self.server, "--json", "--rounds", &self.rounds.to_string()]);
        if let Some(peer) = peer {
            script.args(["--peer", peer]);
        }
        if !self.rows.is_empty() {
            script.arg("--only").args(&self.rows);
        }
        process::json_output(&mut script)
    }

    fn report_row(&self, row: &str, measured: &Measured, report: &mut Report) -> Result<()> {
        let ours = measured.ours(row).context("bench.py gave no figure")?;
        let mut line = format!("{row:30}{ours:10.1}");
        let hermes = measured.peers(row);
        if let Some(hermes) = hermes {
            line += &format!("{hermes:10.1}{:8.1}x", hermes / ours);
        }
        if row == MEMORY_ROW {
            report.target(&line, ours < MAX_MEMORY_MB, &format!("under {MAX_MEMORY_MB}"));
        } else if let (Some(hermes), Some(target)) = (hermes, self.target_of(row)) {
            report.target(&line, hermes / ours >= target, &format!("at least {target}x"));
        } else {
            println!("{line}");
        }
        Ok(())
    }

    fn target_of(&self, row: &str) -> Option<f64> {
        let column = COMPARED.iter().position(|name| *name == self.fixture.backend())?;
        let (_, targets) = TARGETS.iter().find(|(name, _)| *name == row)?;
        Some(targets[column])
    }

    /// `terminal` beside a bare bash, on the backends where there is a way to reach one.
    fn bare_bash(&self, measured: &Measured) -> Result<Option<ChannelFloor>> {
        let backend = self.fixture.backend();
        if backend == "local" {
            let floor_ms = measured.floor_ms;
            return Ok(measured.ours("terminal").map(|terminal_ms| ChannelFloor { terminal_ms, floor_ms }));
        }
        let Some((_, channel)) = BARE_CHANNELS.iter().find(|(name, _)| *name == backend) else { return Ok(None) };
        let mut script = self.fixture.script("channel_floor.py");
        script.args(["--server", &self.server, "--channel", channel]);
        process::json_output(&mut script).map(Some)
    }
}
