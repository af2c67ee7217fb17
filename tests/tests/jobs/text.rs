//! The results of `terminal` and `process` as plain text.

use serde_json::{Value, json};
use toolyard::protocol::estimate_tokens;
use toolyard::registry::ResultFormat;
use toolyard_tests::Scratch;

use crate::{act, start, text_of};

#[tokio::test]
async fn a_result_is_the_output_and_one_line_for_what_is_unusual() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    for (command, text) in [
        ("printf 'a\\t\"b\"\\n'", "a\t\"b\""),
        ("true", "[no output]"),
        ("echo oops; exit 3", "oops\n[exit code 3]"),
        ("grep x /dev/null", "[exit code 1; No line matched; this is not an error]"),
        ("printf '1\\r2'", "2\n[overwritten text dropped]"),
    ] {
        assert_eq!(runtime.call("terminal", json!({"command": command})).await.to_text(), text);
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_failure_is_only_its_message() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    for (tool, arguments) in [
        ("process", json!({"action": "poll", "session_id": "missing"})),
        ("search_files", json!({"pattern": "a", "path": "missing"})),
    ] {
        let failure = runtime.call(tool, arguments).await;
        assert_eq!(failure.to_text(), format!("Error: {}", text_of(&failure.value, "error")));
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn nothing_that_a_job_printed_is_repeated() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let started = runtime.call("terminal", json!({"command": "cat; echo bye", "background": true})).await;
    let id = text_of(&started.value, "session_id");
    assert_eq!(
        started.to_text(),
        format!("[started in the background, session_id {id}, pid {}]", started.value["pid"])
    );
    let process = async |mut arguments: Value| {
        arguments["session_id"] = id.into();
        runtime.call("process", arguments).await.to_text()
    };
    assert_eq!(process(json!({"action": "submit", "data": "hello", "until": "hello"})).await, "hello");
    assert_eq!(process(json!({"action": "poll"})).await, "[no new output; running]");
    assert_eq!(process(json!({"action": "close"})).await, "[The end of input was sent]");
    assert_eq!(process(json!({"action": "wait"})).await, "bye\n[exit code 0]");
    assert_eq!(process(json!({"action": "log", "limit": 1})).await, "bye\n[1 lines of 2, from offset 1; exited]");
    assert_eq!(
        process(json!({"action": "submit"})).await,
        "Error: The process has ended, so nothing was sent.\n[no new output; exit code 0]"
    );
    assert_eq!(process(json!({"action": "list"})).await, format!("{id}  exit code 0  cat; echo bye"));
    runtime.shutdown().await;
}

#[tokio::test]
async fn no_event_repeats_the_end_that_a_text_result_has_shown() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let mut jobs = Vec::new();
    for format in [ResultFormat::Json, ResultFormat::Text] {
        let job = start(&context, "echo done", json!({"notify": true})).await;
        assert_eq!(act(&context.clone().with_results(format), "wait", &job).await["new_output"], "done");
        jobs.push(job);
    }
    let events = context.host().events().take(context.agent().id());
    let announced: Vec<&Value> = events.iter().map(|event| &event.data["session_id"]).collect();
    assert_eq!(announced, [&jobs[0]["session_id"]]);
    runtime.shutdown().await;
}

#[tokio::test]
async fn dense_text_is_cut_to_a_page_and_saved_whole() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context().with_results(ResultFormat::Text);
    let dense = "數據處理錯誤\n".repeat(5_000);
    std::fs::write(runtime.scratch.work().join("dense"), &dense).unwrap();

    let printed = context.invoke("terminal", json!({"command": "cat dense"})).await;
    let path = text_of(&printed.value, "full_output_path");
    assert_eq!(std::fs::read_to_string(path).unwrap(), dense);
    assert!(printed.to_text().contains(path));
    let job = crate::start(&context, "cat dense", json!({})).await;
    let waited = context.invoke("process", json!({"action": "wait", "session_id": job["session_id"]})).await;
    assert!(waited.to_text().ends_with("[exit code 0; the action log has more]"));
    for result in [printed, waited] {
        assert!((20_000..25_000).contains(&estimate_tokens(&result.to_text())));
    }
    runtime.shutdown().await;
}
