//! One agent: calls, failures and limits.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::sync::Barrier;
use toolyard::delegate::{AgentLoop, AgentRunner, Assignment, model};
use toolyard::protocol::{Attachment, tool_result};
use toolyard::registry::{Effect, Entry, Schema};
use toolyard_tests::{Scratch, binary};

use crate::rig::{Rig, assert_error, finish};
use crate::server::{Step, after, call, calls, delegate, say, shell};
use crate::wire::{Format, Part, Reply};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0";

in_every_format!(
    the_answer_goes_to_stdout_and_progress_to_stderr,
    the_usual_key_is_sent_and_never_shown,
    malformed_calls_go_back_as_errors,
    a_429_and_a_503_are_retried,
    a_lasting_failure_is_explained_and_not_retried,
    the_iteration_limit_ends_with_a_summary,
    the_summary_is_told_what_sub_agents_have_finished,
    what_the_output_limit_cut_is_not_taken_as_whole,
    only_calls_that_change_nothing_run_together,
    a_background_process_starts_a_new_turn,
);
in_format!(
    chat_only, Chat:
    flags_alone_name_a_server_and_the_goal_can_come_from_stdin,
    a_failure_inside_a_200_is_not_taken_for_an_answer,
    a_named_failure_or_an_empty_body_is_retried_and_half_an_emoji_is_no_failure,
    doctor_reaches_the_model_server_without_asking_the_model,
    a_silent_server_is_given_up_on,
    a_store_that_cannot_be_used_does_not_stop_the_agent,
);

async fn the_answer_goes_to_stdout_and_progress_to_stderr(format: Format) {
    let rig = Rig::new(format, "").await;
    let plan = json!({"todos": [{"id": "1", "content": "add", "status": "in_progress"}]});
    rig.server.script("add", [call("todo", plan), shell("echo $((6 * 7))"), call("todo", json!({})), say("It is 42.")]);
    let ended = finish(rig.spawn(&["run", "add"])).await;
    assert_eq!((ended.code, ended.stdout.as_str()), (Some(0), "It is 42.\n"), "{ended:?}");
    for line in ["terminal echo $((6 * 7))", "4 request(s), 40 tokens in, 8 out"] {
        assert!(ended.stderr.contains(line), "{ended:?}");
    }
    let last = rig.server.last("add");
    assert_eq!(last.results()[1]["output"], "42");
    let summary = json!({"total": 1, "pending": 0, "in_progress": 1, "completed": 0, "cancelled": 0});
    assert_eq!(last.results()[2]["summary"], summary);
    assert!(["authorization", "x-api-key"].iter().all(|name| !last.headers.contains_key(*name)));
}

async fn the_usual_key_is_sent_and_never_shown(format: Format) {
    let mut rig = Rig::new(format, "").await;
    rig.scratch =
        rig.scratch.with_variable("OPENAI_API_KEY", "made-up-o").with_variable("ANTHROPIC_API_KEY", "made-up-a");
    let (header, value, key) = match format {
        Format::Chat | Format::Responses => ("authorization", "Bearer made-up-o", "made-up-o"),
        Format::Anthropic => ("x-api-key", "made-up-a", "made-up-a"),
    };
    std::fs::write(rig.scratch.work().join("note"), key).unwrap();
    rig.server.script("go", [shell("cat note"), say("done")]);
    rig.run("go").await;
    let last = rig.server.last("go");
    assert_eq!(last.headers[header], value);
    assert!(last.results()[0]["output"].as_str().unwrap().starts_with("[masked"));
}

async fn malformed_calls_go_back_as_errors(format: Format) {
    let rig = Rig::new(format, "").await;
    let broken =
        calls([("terminal", json!(r#"{"command": "touch x"#)), ("no such.tool", json!({})), ("terminal", json!({}))]);
    rig.server.script("go", [broken, shell("echo fine"), say("done")]);
    assert_eq!(rig.run("go").await, "done");
    let results = rig.server.last("go").results();
    for (result, wanted) in results.iter().zip(["not valid JSON", "no tool named", "command"]) {
        assert_error(result, wanted);
    }
    assert_eq!((&results[3]["output"], rig.file("x")), (&json!("fine"), None));
}

async fn a_429_and_a_503_are_retried(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.script("go", [Step::Fail(429, "1"), Step::Fail(503, "unreadable"), say("done")]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert_eq!((ended.code, ended.stdout.as_str()), (Some(0), "done\n"), "{ended:?}");
    assert!(ended.stderr.contains("answered 429: scripted failure; trying again in 1.0 s"), "{ended:?}");
    let requests = rig.server.requests("go");
    assert_eq!((requests.len(), &requests[0].body), (3, &requests[2].body));
}

async fn a_lasting_failure_is_explained_and_not_retried(format: Format) {
    let rig = Rig::new(format, "max_retries = 1").await;
    for (goal, steps, wanted) in [
        ("key", vec![Step::Fail(401, "0")], "_API_KEY"),
        ("quota", vec![Step::Fail(429, "3600")], "again in 3600 s"),
        ("busy", vec![Step::Fail(429, "0"); 2], "tried 2 times"),
        ("moved", vec![Step::Fail(307, "0")], "Redirects are not followed"),
        ("odd", vec![Step::Fail(200, "0")], "something other than a reply"),
    ] {
        rig.server.script(goal, steps.clone());
        let ended = finish(rig.spawn(&["run", goal])).await;
        assert!(ended.code == Some(1) && ended.stdout.is_empty() && ended.stderr.contains(wanted), "{ended:?}");
        assert_eq!(rig.server.requests(goal).len(), steps.len());
    }
}

async fn the_iteration_limit_ends_with_a_summary(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.script("go", [call("todo", json!({})), call("todo", json!({})), say("half done")]);
    let ended = finish(rig.spawn(&["run", "--max-iterations", "2", "go"])).await;
    assert_eq!((ended.code, ended.stdout.as_str()), (Some(1), "half done\n"), "{ended:?}");
    assert!(ended.stderr.contains("--max-iterations"));
    let forbids_calls =
        rig.server.requests("go").into_iter().map(|seen| seen.body["tool_choice"].to_string().contains("none"));
    assert_eq!(forbids_calls.collect::<Vec<_>>(), [false, false, true]);
}

async fn the_summary_is_told_what_sub_agents_have_finished(format: Format) {
    // With one slot free for it, the third child starts only when the second has ended.
    let rig = Rig::new(format, "max_concurrent_children = 2\nstraggler_wait_seconds = 600").await;
    let steps = [delegate(["stuck", "quick"]), after("quick", 1, delegate(["late"]))];
    rig.server.script("go", steps.into_iter().chain([after("late", 1, call("todo", json!({}))), say("half done")]));
    rig.server.script("quick", [after("stuck", 1, say("found the needle"))]);
    rig.server.script("stuck", [Step::Hang]);
    rig.server.script("late", [Step::Hang]);
    let ended = finish(rig.spawn(&["run", "--max-iterations", "3", "go"])).await;
    assert_eq!(ended.stdout, "half done\n", "{ended:?}");
    let parts = rig.server.last("go").parts;
    let [.., Part::Result { .. }, Part::User(notice), Part::User(_)] = parts.as_slice() else { panic!("{parts:?}") };
    assert!(notice.contains("found the needle") && notice.contains("interrupted"), "{notice}");
}

async fn what_the_output_limit_cut_is_not_taken_as_whole(format: Format) {
    let rig = Rig::new(format, "").await;
    let touch = |name: &str| ("terminal".to_owned(), json!({"command": format!("touch {name}")}));
    let cut = |text: &str, calls| Step::Reply(Reply { text: text.into(), calls, cut_off: true });
    rig.server
        .script("go", [cut("", vec![touch("whole"), touch("cut")]), cut("", vec![]), cut("one ", vec![]), say("two")]);
    assert_eq!(rig.run("go").await, "one two");
    assert_error(&rig.server.last("go").results()[1], "cut off");
    assert_eq!((rig.file("whole").is_some(), rig.file("cut")), (true, None));
}

async fn only_calls_that_change_nothing_run_together(format: Format) {
    let rig = Rig::new(format, "").await;
    let log = Arc::new(Mutex::new(String::new()));
    let tool = |name: &'static str, effect, together| {
        let log = Arc::clone(&log);
        let barrier = Arc::new(Barrier::new(together));
        let entry = Entry::untyped(name, "test", Schema::new(name, json!({"type": "object"})), move |_, _| {
            let log = Arc::clone(&log);
            let barrier = Arc::clone(&barrier);
            async move {
                log.lock().unwrap().push_str(name);
                barrier.wait().await;
                tokio::task::yield_now().await;
                log.lock().unwrap().push('.');
                Ok(tool_result(name).attach(Attachment::Image { media_type: "image/png".into(), data: PNG.into() }))
            }
        });
        entry.with_effect(effect)
    };
    let builder = rig.scratch.builder().tool(tool("r", Effect::Reads, 2)).tool(tool("w", Effect::Edits, 1));
    let runtime = builder.build().await.unwrap();
    let names = ["r", "r", "w", "w", "r", "r"];
    rig.server.script("go", [calls(names.map(|name| (name, json!({})))), say("done")]);
    let agent = AgentLoop::new(model::configured(runtime.host()).unwrap());
    let context = runtime.context();
    let assignment = Assignment::new("go");
    let outcome = toolyard_tests::in_time("the agent", agent.run(&assignment, &context)).await;
    assert_eq!((outcome.summary.as_str(), log.lock().unwrap().as_str()), ("done", "rr..w.w.rr.."));
    let last = rig.server.last("go");
    assert_eq!(last.results(), names);
    assert_eq!(last.parts.iter().filter(|part| **part == Part::Picture).count(), names.len());
    runtime.shutdown().await;
}

async fn a_background_process_starts_a_new_turn(format: Format) {
    let rig = Rig::new(format, "").await;
    let job = json!({"command": "until [ -e go ]; do sleep 0.05; done; exit 7", "background": true, "notify_on_complete": true});
    rig.server.script("build", [call("terminal", job), say("waiting"), say("it failed")]);
    let agent = rig.spawn(&["run", "build"]);
    rig.server.wait_for("build", 2).await;
    std::fs::write(rig.scratch.work().join("go"), "").unwrap();
    assert_eq!(crate::rig::answer_of(agent).await, "it failed");
    assert_eq!(rig.server.last("build").notices()[0]["exit_code"], 7);
}

async fn flags_alone_name_a_server_and_the_goal_can_come_from_stdin(format: Format) {
    let rig = Rig::new(format, "").await;
    std::fs::remove_file(rig.scratch.home().join("config.toml")).unwrap();
    rig.server.script("two\nlines", [say("done")]);
    let mut agent = rig.spawn(&["run", "--base-url", &rig.server.url, "--model", "mine", "--quiet", "-"]);
    agent.stdin.take().unwrap().write_all("\u{feff}two\r\nlines\r\n".as_bytes()).await.unwrap();
    let ended = finish(agent).await;
    assert_eq!((ended.stdout.as_str(), ended.stderr.as_str()), ("done\n", ""));
    assert_eq!(rig.server.last("two\nlines").body["model"], "mine");
}

async fn a_failure_inside_a_200_is_not_taken_for_an_answer(format: Format) {
    let rig = Rig::new(format, "").await;
    let half = |error| {
        Step::Body(json!({"choices": [{"message": {"content": "half"}, "finish_reason": "error", "error": error}]}))
    };
    rig.server.script("go", [Step::Body(json!({"error": {"code": 429}})), half(json!(null)), say("whole")]);
    assert_eq!(rig.run("go").await, "whole");
    rig.server.script("lasting", [half(json!({"code": 402, "message": "out of credit"}))]);
    let ended = finish(rig.spawn(&["run", "lasting"])).await;
    assert!(ended.code == Some(1) && ended.stderr.contains("402: out of credit"), "{ended:?}");
}

async fn a_named_failure_or_an_empty_body_is_retried_and_half_an_emoji_is_no_failure(format: Format) {
    let rig = Rig::new(format, "").await;
    let torn = Step::Text(r#"{"choices": [{"message": {"content": "hi \ud83d"}}]}"#);
    rig.server.script("go", [Step::Body(json!({"error": {"type": "overloaded_error"}})), Step::Text("\n"), torn]);
    assert_eq!(rig.run("go").await, "hi \u{fffd}");
}

async fn doctor_reaches_the_model_server_without_asking_the_model(format: Format) {
    let rig = Rig::new(format, "").await;
    assert!(crate::rig::answer_of(rig.spawn(&["doctor"])).await.contains("can be reached"));
    assert!(rig.server.requests("go").is_empty());
}

async fn a_silent_server_is_given_up_on(format: Format) {
    let rig = Rig::new(format, "request_timeout_seconds = 1").await;
    rig.server.script("go", [Step::Hang, Step::Hang]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert!(ended.code == Some(1) && ended.stderr.contains("request_timeout_seconds (tried 2 times)"), "{ended:?}");
}

async fn a_store_that_cannot_be_used_does_not_stop_the_agent(format: Format) {
    let rig = Rig::new(format, "").await;
    std::fs::write(rig.scratch.home().join("conversations"), "a file in the way").unwrap();
    rig.server.script("go", [say("done")]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert!(ended.stdout == "done\n" && ended.stderr.contains("not being recorded"), "{ended:?}");
}

#[tokio::test]
async fn without_a_model_run_says_so_and_delegation_is_hidden() {
    let scratch = Scratch::new().unwrap();
    let output = scratch.command(binary!()).args(["run", "go"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--model"));

    let runtime = scratch.start().await.unwrap();
    let tools = runtime.context().tools().await;
    let has = |name| tools.iter().any(|tool| tool.name == name);
    assert_eq!([has("todo"), has("delegate_task"), has("conversations_list")], [true, false, false]);
    assert_error(&runtime.call("delegate_task", json!({"goal": "go"})).await.value, "no model is configured");
    assert!(!runtime.scratch.home().join("conversations").exists());
    runtime.shutdown().await;
}
