//! A backend that never answers.

use std::sync::Arc;

use serde_json::json;
use toolyard::environments::{Backend, Capabilities, Error, Progress, Provider, SandboxSpec, async_trait};
use toolyard::protocol::ErrorKind;
use toolyard_tests::Scratch;

struct Silent;

#[async_trait]
impl Provider for Silent {
    fn place(&self) -> String {
        "silent".into()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_that_stalls_fails_a_command_at_its_own_timeout() {
    let scratch = Scratch::new().unwrap();
    let runtime = scratch.builder().provider(Arc::new(Silent)).build().await.unwrap();
    let result = runtime.call("terminal", json!({"command": "true", "timeout": 25})).await;
    assert!(result.error().unwrap().contains("no answer for 25 s"), "{}", result.value);
    assert_eq!(result.error_kind(), Some(ErrorKind::TimedOut));
    runtime.shutdown().await;
}
