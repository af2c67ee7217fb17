//! Openings and endings. The clock is paused, so the sleeps take no time.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{Host, Lifecycle, WorkspaceSpec, async_trait};

const STEP: Duration = Duration::from_secs(1);
const IMPATIENT: Duration = Duration::from_millis(1);

type Log = Arc<Mutex<Vec<String>>>;

/// Takes a second over each step, and refuses the task that has its name.
struct Slow {
    name: &'static str,
    log: Log,
}

impl Slow {
    async fn step(&self, step: &str) {
        sleep(STEP).await;
        self.log.lock().push(format!("{} {step}", self.name));
    }
}

#[async_trait]
impl Lifecycle for Slow {
    async fn open_workspace(&self, task: &str, _: &WorkspaceSpec) -> Result<(), ToolError> {
        self.step("open").await;
        if task == self.name { Err(tool_error("no")) } else { Ok(()) }
    }

    async fn workspace_accepted(&self, _: &str) {
        self.step("accepted").await;
    }

    async fn workspace_refused(&self, _: &str) {
        self.step("refused").await;
    }

    async fn close_workspace(&self, task: &str) {
        assert_ne!(task, self.name, "this listener crashes on purpose");
        self.step("close").await;
    }
}

fn host() -> (Host, Log) {
    let host = Host::new("unused", Default::default());
    let log = Log::default();
    for name in ["a", "b"] {
        host.add_lifecycle(Arc::new(Slow { name, log: Arc::clone(&log) }));
    }
    (host, log)
}

#[tokio::test(start_paused = true)]
async fn a_refusal_reaches_every_listener() {
    let (host, log) = host();
    assert_eq!(host.open_workspace("a", &WorkspaceSpec::default()).await, Err(tool_error("no")));
    assert_eq!(*log.lock(), ["a open", "b refused", "a refused"]);
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_close_finishes_before_the_task_is_opened_again() {
    let (host, log) = host();
    timeout(IMPATIENT, host.close_workspace("task")).await.unwrap_err();
    host.open_workspace("task", &WorkspaceSpec::default()).await.unwrap();
    assert_eq!(*log.lock(), ["b close", "a close", "a open", "b open", "b accepted", "a accepted"]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_an_abandoned_close_which_survives_a_crash() {
    let (host, log) = host();
    timeout(IMPATIENT, host.close_workspace("b")).await.unwrap_err();
    host.shutdown().await;
    assert_eq!(*log.lock(), ["a close"]);
    assert!(host.ending().is_cancelled());
}
