use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use toolyard_dispatch::{Call, Dispatcher, Hook};
use toolyard_protocol::{ToolError, tool_result};
use toolyard_registry::{Agent, CallContext, Entry, Host, async_trait};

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
async fn a_shutdown_waits_for_the_result_so_far_of_a_call_with_any_token() {
    let host = Arc::new(Host::new("unused", Default::default()));
    let tool = Entry::untyped("slow", "demo", open_schema(), |_, context| async move {
        context.cancellation().cancelled().await;
        sleep(3 * SECOND).await;
        Ok(tool_result("so far"))
    });
    host.registry().register(tool).unwrap();
    let dispatcher = Arc::new(Dispatcher::for_registry(Arc::clone(host.registry())));
    let context = CallContext::new(host, dispatcher.clone());

    let started = Instant::now();
    let shut_down = async {
        dispatcher.shutdown().await;
        started.elapsed()
    };
    let (output, waited) = tokio::join!(biased; context.invoke("slow", json!({})), shut_down);
    assert_eq!((output.value, waited), (json!("so far"), 3 * SECOND));
    assert!(error_of(&context, "slow", json!({})).await.contains("had not started"));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_soon_gives_up_on_a_call_that_nobody_polls() {
    let host = Arc::new(Host::new("unused", Default::default()));
    host.registry().register(Entry::untyped("hang", "demo", open_schema(), |_, _| std::future::pending())).unwrap();
    let dispatcher = Arc::new(Dispatcher::for_registry(Arc::clone(host.registry())));
    let context = CallContext::new(host, dispatcher.clone());
    let mut call = std::pin::pin!(context.invoke("hang", json!({})));
    timeout(SECOND, &mut call).await.unwrap_err();

    let started = Instant::now();
    dispatcher.shutdown().await;
    assert_eq!(started.elapsed(), SECOND);
    assert_eq!(call.await.value["status"], "interrupted");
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
