//! How a runtime ends.

use futures_util::FutureExt;
use serde_json::json;
use toolyard::registry::CancellationToken;
use toolyard_tests::{Scratch, eventually, in_time, is_running};

#[tokio::test]
async fn at_a_shutdown_a_call_gets_its_output_so_far_whatever_its_token() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context().with_cancellation(CancellationToken::new());
    let call = context.invoke("terminal", json!({"command": "echo so far; touch begun; sleep 600"}));
    let shut_down = async {
        eventually("the command begins", async || runtime.scratch.work().join("begun").exists()).await;
        runtime.shutdown().await;
    };
    let (result, ()) = in_time("the call and the shutdown", async { tokio::join!(call, shut_down) }).await;
    assert!(result.value["output"].as_str().unwrap().starts_with("so far"), "{result:?}");
    assert_eq!(result.value["exit_code"], 130);
}

#[tokio::test]
async fn a_shutdown_goes_on_when_its_caller_stops_waiting() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let job = runtime.call("terminal", json!({"command": "sleep 600", "background": true})).await;
    let pid = job.value["pid"].as_u64().unwrap();
    assert_eq!(runtime.shutdown().now_or_never(), None);
    eventually("the job ends", async || !is_running(pid)).await;
    in_time("a second shutdown", runtime.shutdown()).await;
}
