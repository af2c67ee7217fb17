//! What an outside server is given, and how long its calls may take.

use serde_json::json;
use toolyard::protocol::ErrorKind;
use toolyard_tests::{Scratch, TestRuntime, in_time, venv};

use crate::peers::{assert_has, stdio_peer};

async fn start(scratch: Scratch, settings: &str) -> Option<TestRuntime> {
    let config = stdio_peer(&venv("mcp")?, &scratch, "working_server.py") + "protocol = 'legacy'\n" + settings;
    Some(scratch.with_config(&config).unwrap().start().await.unwrap())
}

/// The call comes before the server has connected, so dispatch has to wait for it.
#[tokio::test]
async fn a_server_gets_the_proxy_and_certificates_and_its_password_is_masked() {
    let scratch = Scratch::new()
        .unwrap()
        .with_variable("https_proxy", "http://me:made-up-password@proxy.invalid:3128")
        .with_variable("NODE_EXTRA_CA_CERTS", "/company.pem")
        .with_variable("SAMPLE_OTHER", "1");
    let Some(runtime) = start(scratch, "").await else { return };
    let variables = json!({"variables": ["https_proxy", "NODE_EXTRA_CA_CERTS", "SAMPLE_OTHER"]});
    let output = runtime.call("mcp__peer__work", variables).await;
    assert_eq!(output.to_text(), "http://me:[masked https_proxy password]@proxy.invalid:3128 /company.pem unset");
    runtime.shutdown().await;
}

#[tokio::test]
async fn progress_renews_the_timeout_of_its_own_call_up_to_the_ceiling() {
    let settings = "timeout = 4\nmax_timeout = 10\nsupports_parallel_tool_calls = true";
    let Some(runtime) = start(Scratch::new().unwrap(), settings).await else { return };
    runtime.mcp().ready().await;
    let calls = async {
        tokio::join!(
            runtime.call("mcp__peer__work", json!({"steps": 45})),
            runtime.call("mcp__peer__work", json!({"steps": 10_000})),
            runtime.call("mcp__peer__mute", json!({})),
        )
    };
    let (slow, endless, mute) = in_time("the three calls", calls).await;
    assert_eq!(slow.value, json!({"result": "finished"}));
    assert_has(&endless.value["error"], "10 s in all (max_timeout)");
    assert_has(&mute.value["error"], "4 s with no answer or progress");
    assert_eq!([endless.error_kind(), mute.error_kind()], [Some(ErrorKind::TimedOut); 2]);
    runtime.shutdown().await;
}
