use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use toolyard_dispatch::{Call, Hook};
use toolyard_protocol::{ToolError, tool_result};
use toolyard_registry::{Agent, CallContext, Entry, async_trait};

use crate::{context, context_with, echo, error_of, open_schema};

const SECOND: Duration = Duration::from_secs(1);

/// Cancels after one second, and returns the result with the whole seconds it took on the paused clock.
async fn cancelled(context: CallContext, name: &str) -> (Value, u64) {
    let started = Instant::now();
    let cancel = async {
        sleep(SECOND).await;
        context.cancellation().cancel();
    };
    (tokio::join!(context.invoke(name, json!({})), cancel).0.value, started.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_listens_returns_what_it_has() {
    let tool = Entry::untyped("slow", "demo", open_schema(), |_, context| async move {
        context.cancellation().cancelled().await;
        sleep(SECOND).await;
        Ok(tool_result("so far"))
    });
    assert_eq!(cancelled(context(vec![tool]), "slow").await, (json!("so far"), 2));
}

#[tokio::test(start_paused = true)]
async fn one_that_does_not_is_answered_for_and_a_sub_agents_sooner() {
    for (agent, wanted) in [(Agent::default(), 11), (Agent::default().child("child"), 6)] {
        let context = context(vec![Entry::untyped("deaf", "demo", open_schema(), |_, _| pending())]);
        let (result, seconds) = cancelled(context.with_agent(agent), "deaf").await;
        assert_eq!((&result["status"], seconds), (&json!("interrupted"), wanted));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_not_started_never_does() {
    struct Stuck;
    #[async_trait]
    impl Hook for Stuck {
        async fn before(&self, _: &Call) -> Result<(), ToolError> {
            pending().await
        }
    }
    let stuck = context_with(vec![echo("echo", "demo")], |dispatcher| dispatcher.with_hook(Arc::new(Stuck)));
    let wanted = json!({"error": "The call was cancelled. It had not started.", "status": "interrupted"});
    assert_eq!(cancelled(stuck, "echo").await, (wanted, 1));

    let context = context(vec![echo("echo", "demo")]);
    context.cancellation().cancel();
    assert!(error_of(&context, "echo", json!({})).await.contains("had not started"));
}

#[tokio::test(start_paused = true)]
async fn dropping_a_call_cancels_what_it_spawned_and_finishing_it_does_not() {
    let (sender, mut tokens) = tokio::sync::mpsc::unbounded_channel();
    let context = context(vec![Entry::untyped("spawn", "demo", open_schema(), move |_, context| {
        sender.send(context.cancellation().clone()).unwrap();
        async {
            sleep(2 * SECOND).await;
            Ok(tool_result(()))
        }
    })]);
    assert!(timeout(SECOND, context.invoke("spawn", json!({}))).await.is_err());
    assert!(tokens.recv().await.unwrap().is_cancelled());

    assert!(!context.invoke("spawn", json!({})).await.is_error());
    let kept = tokens.recv().await.unwrap();
    assert!(!kept.is_cancelled());
    context.cancellation().cancel();
    assert!(kept.is_cancelled());
}
