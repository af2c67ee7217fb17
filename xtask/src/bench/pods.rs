//! The Kubernetes backend beside `kubectl exec` and a bare pod's start, in the same run.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::report::Report;
use crate::fixture::Fixture;
use crate::process;

/// How many times as fast as `kubectl exec` a call of `terminal` has to be.
const MIN_TIMES_KUBECTL: f64 = 25.0;
/// How many times as long as a bare pod's start it may take to open a workspace and run its first command.
const MAX_TIMES_BARE_POD: f64 = 1.3;

/// What `pod_floor.py` prints.
#[derive(Deserialize)]
struct Floors {
    terminal_ms: f64,
    kubectl_exec_ms: f64,
    open_ms: f64,
    bare_pod_ms: f64,
}

pub(super) fn against_kubernetes(fixture: &Fixture, program: &Path, rounds: u32, report: &mut Report) -> Result<()> {
    let mut script = fixture.script("pod_floor.py");
    script.args(["--server", &process::serve_command(program), "--rounds", &rounds.to_string()]);
    let Floors { terminal_ms, kubectl_exec_ms, open_ms, bare_pod_ms } = process::json_output(&mut script)?;

    let times = kubectl_exec_ms / terminal_ms;
    let figures = format!("terminal {terminal_ms:.1} ms, kubectl exec {kubectl_exec_ms:.0} ms: {times:.1}x");
    report.target(&figures, times >= MIN_TIMES_KUBECTL, &format!("at least {MIN_TIMES_KUBECTL}x"));
    let subject = format!("a workspace {open_ms:.0} ms, a bare pod {bare_pod_ms:.0} ms");
    report.ratio_at_most(&subject, open_ms / bare_pod_ms, MAX_TIMES_BARE_POD);
    Ok(())
}
