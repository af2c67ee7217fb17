//! The counts that an HTTP server gives to Prometheus.
//!
//! Every label has few values: a client cannot add one by inventing a name.

use std::sync::Arc;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use toolyard_protocol::{ErrorKind, ToolOutput};
use toolyard_registry::{Entry, SandboxState, WorkspaceInfo};

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The failures that are the server's or a sandbox's doing, and not the caller's.
const FAULTS: [ErrorKind; 4] = [ErrorKind::Lost, ErrorKind::Unavailable, ErrorKind::TimedOut, ErrorKind::Crashed];
const SANDBOX_STATES: [SandboxState; 4] =
    [SandboxState::Stopped, SandboxState::Starting, SandboxState::Running, SandboxState::Lost];

type Labels<const COUNT: usize> = [(&'static str, String); COUNT];

pub(super) struct Metrics {
    registry: Registry,
    calls: Family<Labels<2>, Counter>,
    latency: Family<Labels<1>, Histogram>,
    calls_under_way: Gauge,
    faults: Family<Labels<1>, Counter>,
    workspaces: Gauge,
    sandboxes: Family<Labels<1>, Gauge>,
    queued_requests: Gauge,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("toolyard"),
            calls: Family::default(),
            // The buckets go from a millisecond to a quarter of an hour.
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 11))),
            calls_under_way: Gauge::default(),
            faults: Family::default(),
            workspaces: Gauge::default(),
            sandboxes: Family::default(),
            queued_requests: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("calls", "Calls that have ended, by tool and outcome", metrics.calls.clone());
        registry.register("call_duration_seconds", "The latency of calls, by tool", metrics.latency.clone());
        registry.register("calls_under_way", "Calls that have begun and not ended", metrics.calls_under_way.clone());
        registry.register("faults", "Calls that the server or a sandbox failed, by kind", metrics.faults.clone());
        registry.register("workspaces", "Workspaces that count towards the limit", metrics.workspaces.clone());
        registry.register("sandboxes", "The sandboxes of opened workspaces, by state", metrics.sandboxes.clone());
        registry.register("queued_requests", "Requests in the queue for their turn", metrics.queued_requests.clone());
        // An alert on a rate needs the series to exist before the first fault.
        for kind in FAULTS {
            metrics.faults.get_or_create(&[("kind", name_of(kind))]).inc_by(0);
        }
        metrics
    }

    /// Counts a call as under way. `tool` is `None` if no tool has the name that was called.
    pub(super) fn begin(self: &Arc<Self>, tool: Option<&Entry>) -> Tally {
        self.calls_under_way.inc();
        let tool = tool.map_or("unknown", Entry::name).to_owned();
        Tally { metrics: Arc::clone(self), tool, started: Instant::now(), error: Some(ErrorKind::Cancelled) }
    }

    /// Counts a request as queued until the returned guard is dropped.
    pub(super) fn queued(&self) -> Queued<'_> {
        self.queued_requests.inc();
        Queued(&self.queued_requests)
    }

    /// Writes the metrics out, with these counts of the moment.
    pub(super) fn render(&self, workspaces: usize, opened: &[WorkspaceInfo]) -> String {
        self.workspaces.set(workspaces as i64);
        for state in SANDBOX_STATES {
            let count = opened.iter().filter(|workspace| workspace.sandbox == state).count();
            self.sandboxes.get_or_create(&[("state", state.to_string())]).set(count as i64);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

/// One call's entry in the metrics, which is made when this is dropped. A call that never ends counts as cancelled.
pub(super) struct Tally {
    metrics: Arc<Metrics>,
    tool: String,
    started: Instant,
    error: Option<ErrorKind>,
}

impl Tally {
    pub(super) fn end(mut self, output: &ToolOutput) {
        self.error = output.error_kind();
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let metrics = &self.metrics;
        let outcome = self.error.map_or_else(|| "ok".to_owned(), name_of);
        metrics.calls_under_way.dec();
        metrics.latency.get_or_create(&[("tool", self.tool.clone())]).observe(self.started.elapsed().as_secs_f64());
        if self.error.is_some_and(|kind| FAULTS.contains(&kind)) {
            metrics.faults.get_or_create(&[("kind", outcome.clone())]).inc();
        }
        metrics.calls.get_or_create(&[("tool", std::mem::take(&mut self.tool)), ("outcome", outcome)]).inc();
    }
}

pub(super) struct Queued<'a>(&'a Gauge);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

fn name_of(kind: ErrorKind) -> String {
    serde_json::json!(kind).as_str().unwrap_or_default().to_owned()
}
