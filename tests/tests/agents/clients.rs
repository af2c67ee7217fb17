//! What the clients send to each kind of model and server, and how they take a refusal.

use axum::http::HeaderMap;
use serde_json::{Value, json};
use toolyard::delegate::model::{self, Message, Request};
use toolyard::delegate::{AgentLoop, AgentRunner, Assignment};
use toolyard::protocol::tool_result;
use toolyard::registry::{Entry, Schema};

use crate::manners::Manners;
use crate::rig::{Rig, answer_of, assert_in_order, column, finish};
use crate::server::{Server, Step, call, say, shell};
use crate::wire::{Format, Part, list};

in_format!(
    chat, Chat:
    the_server_refuses_what_the_real_apis_do,
    reasoning_is_sent_back,
    only_claude_is_asked_to_cache,
    a_gateway_that_refuses_the_cache_mark_gets_it_on_a_block,
    sampling_sends_only_what_the_model_takes,
    a_refused_parameter_is_dropped_once_and_for_all,
    a_user_message_after_a_result_gets_a_reply_between,
    many_small_tools_fold,
    a_server_is_believed_about_retrying,
    only_a_lasting_500_turns_streaming_off,
    openais_own_tools_work,
);
in_format!(
    responses, Responses:
    the_server_refuses_what_the_real_apis_do,
    reasoning_is_sent_back,
    refused_reasoning_is_left_out,
    openais_own_tools_work,
    each_of_several_long_commands_is_answered_and_shown_once,
    a_whole_patch_in_place_of_a_diff_is_told_what_to_send,
    sampling_sends_only_what_the_model_takes,
);
in_format!(
    anthropic, Anthropic:
    the_server_refuses_what_the_real_apis_do,
    reasoning_is_sent_back,
    refused_reasoning_is_left_out,
    only_claude_is_asked_to_cache,
    a_gateway_that_refuses_the_cache_mark_gets_it_on_a_block,
    sampling_sends_only_what_the_model_takes,
    each_claude_gets_the_thinking_that_it_takes,
    an_unknown_model_is_offered_each_kind_of_thinking,
    a_refusal_gives_its_reason,
    anthropics_own_tools_work,
);

async fn the_server_refuses_what_the_real_apis_do(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.behave(Manners { reasons: true, ..Manners::default() });
    rig.server.script("go", [shell("true"), say("done")]);
    rig.run("go").await;
    let good = rig.server.last("go");
    let history = if format == Format::Responses { "input" } else { "messages" };
    let last = format.history(&good.body).len() - 1;
    let fault = async |server: &Server, headers: &HeaderMap, change: &dyn Fn(&mut Value)| {
        let mut body = good.body.clone();
        change(&mut body);
        server.check(headers.clone(), body).await.err().map(|fault| fault.to_string()).unwrap_or_default()
    };
    type Change<'a> = &'a dyn Fn(&mut Value);
    let changes: [(Change, &str); 5] = [
        (&|body| body["no_such_field"] = json!(1), "no such field"),
        (&|body| body[history][last]["no_such_field"] = json!(1), "the SDK's types refuse"),
        (&|body| body["tools"][0] = json!({"description": 1}), "the SDK's types refuse"),
        (&|body| body["model"] = json!(7), "request.model"),
        (&|body| drop(body[history].as_array_mut().unwrap().pop()), "last message"),
    ];
    for (change, wanted) in changes {
        let found = fault(&rig.server, &good.headers, change).await;
        assert!(found.contains(wanted), "`{found}` lacks `{wanted}`");
    }
    let with_fewer_tools =
        fault(&rig.server, &good.headers, &|body| drop(body["tools"].as_array_mut().unwrap().pop())).await;
    assert_eq!(with_fewer_tools.contains("another conversation"), format != Format::Chat);
}

async fn reasoning_is_sent_back(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.behave(Manners { reasons: true, ..Manners::default() });
    rig.server.script("go", [shell("true"), shell("true"), say("done")]);
    rig.run("go").await;
    let sign = match format {
        Format::Chat => r#""reasoning":"Let me think.""#,
        Format::Responses => r#""encrypted_content":"#,
        Format::Anthropic => r#""thinking":"Let me think.""#,
    };
    assert_eq!(rig.server.last("go").body.to_string().matches(sign).count(), 2);
}

async fn refused_reasoning_is_left_out(format: Format) {
    let rig = Rig::new(format, "").await;
    let refuses = vec![
        (r#""signature":"#, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        (r#""encrypted_content":"#, "Encrypted content could not be decrypted or parsed."),
    ];
    rig.server.behave(Manners { reasons: true, refuses, ..Manners::default() });
    rig.server.script("go", [shell("echo hi"), say("done")]);
    assert_eq!((rig.run("go").await.as_str(), rig.server.refusals()), ("done", 1));
    assert_eq!(rig.server.last("go").results()[0]["output"], "hi");
}

async fn only_claude_is_asked_to_cache(format: Format) {
    for (model, is_marked) in [("anthropic/claude-opus-5.5", true), ("an-alias", format == Format::Anthropic)] {
        let rig = Rig::new(format, "").await.with_model(model);
        rig.server.script("go", [say("done")]);
        rig.run("go").await;
        assert_eq!(rig.server.last("go").body["cache_control"] == json!({"type": "ephemeral"}), is_marked, "{model}");
    }
}

async fn a_gateway_that_refuses_the_cache_mark_gets_it_on_a_block(format: Format) {
    let rig = Rig::new(format, "").await.with_model("claude-opus-5");
    let refuses =
        vec![(r#""cache_control":{"type":"ephemeral"},"stream""#, "cache_control: Extra inputs are not permitted")];
    rig.server.behave(Manners { refuses, lets_the_past_change: true, ..Manners::default() });
    rig.server.script("go", [shell("true"), say("done")]);
    rig.run("go").await;
    let body = rig.server.last("go").body;
    let last_block = list(&format.history(&body).last().unwrap()["content"]).last().unwrap();
    assert_eq!((&last_block["cache_control"]["type"], rig.server.refusals()), (&json!("ephemeral"), 1));
    assert_eq!(body.to_string().matches("cache_control").count(), 1);
}

/// Asks as an MCP server's sampling request does, and returns the text and the request that was sent.
async fn sample(rig: &Rig) -> (String, Value) {
    rig.server.script("count", [say("one two END three")]);
    let runtime = rig.scratch.builder().build().await.unwrap();
    let messages = [Message::user("count")];
    let stops = ["END".to_owned()];
    let request =
        Request::new("", &messages).with_max_tokens(9).with_temperature(Some(0.5)).with_stop_sequences(&stops);
    let reply = model::configured(runtime.host()).unwrap().complete(&request).await.unwrap();
    runtime.shutdown().await;
    (reply.text, rig.server.last("count").body)
}

async fn sampling_sends_only_what_the_model_takes(format: Format) {
    let cases = match format {
        Format::Chat => vec![
            ("qwen3", json!({"temperature": 0.5, "stop": ["END"], "max_tokens": 9})),
            ("gpt-6-luna", json!({"max_completion_tokens": 9})),
            ("anthropic/claude-opus-4.7", json!({"stop": ["END"], "max_tokens": 9})),
        ],
        Format::Responses => vec![
            ("gpt-4.1", json!({"temperature": 0.5, "max_output_tokens": 16})),
            ("gpt-6.3-astra", json!({"max_output_tokens": 16})),
        ],
        Format::Anthropic => vec![("claude-opus-5", json!({"stop_sequences": ["END"], "max_tokens": 9}))],
    };
    for (model, wanted) in cases {
        let (text, mut sent) = sample(&Rig::new(format, "").await.with_model(model)).await;
        sent.as_object_mut()
            .unwrap()
            .retain(|name, _| ["temp", "stop", "max"].iter().any(|start| name.starts_with(start)));
        assert_eq!((text.as_str(), sent), ("one two ", wanted), "{model}");
    }
}

async fn a_refused_parameter_is_dropped_once_and_for_all(format: Format) {
    let rig = Rig::new(format, "reasoning_effort = 'none'\nmax_output_tokens = 99").await;
    let refuses = vec![
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        (r#""max_tokens""#, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("reasoning_effort", "Unsupported value: 'reasoning_effort' does not support 'none' with this model."),
    ];
    rig.server.behave(Manners { refuses, ..Manners::default() });
    rig.server.script("go", [shell("true"), say("done")]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert!(ended.stdout == "done\n" && ended.stderr.contains("refuses delegation.reasoning_effort"), "{ended:?}");
    let body = rig.server.last("go").body;
    assert_eq!((rig.server.refusals(), &body["max_completion_tokens"], &body["stream"]), (3, &json!(99), &json!(true)));
}

async fn a_user_message_after_a_result_gets_a_reply_between(format: Format) {
    for (model, refusals) in [("an-alias", 1), ("Devstral-Small", 0)] {
        let rig = Rig::new(format, "").await.with_model(model);
        let refuses = vec![(r#"}}"},{"role":"user""#, "Unexpected role 'user' after role 'tool'")];
        rig.server.behave(Manners { refuses, ..Manners::default() });
        rig.server.script("go", [call("todo", json!({})), say("half done")]);
        let ended = finish(rig.spawn(&["run", "--max-iterations", "1", "go"])).await;
        assert_eq!((ended.stdout.as_str(), rig.server.refusals()), ("half done\n", refusals), "{ended:?}");
        let parts = rig.server.last("go").parts;
        assert!(matches!(parts[..], [.., Part::Result { .. }, Part::Assistant { .. }, Part::User(_)]), "{parts:?}");
    }
}

async fn many_small_tools_fold(format: Format) {
    let rig = Rig::new(format, "").await;
    let mut builder = rig.scratch.builder();
    for number in 0..130 {
        let schema = Schema::new("", json!({"type": "object"}));
        builder = builder.tool(Entry::untyped(format!("t{number}"), "small", schema, move |_, _| async move {
            Ok(tool_result(number))
        }));
    }
    let runtime = builder.build().await.unwrap();
    rig.server.script("go", [call("tool_call", json!({"name": "t129", "arguments": {}})), say("done")]);
    AgentLoop::new(model::configured(runtime.host()).unwrap()).run(&Assignment::new("go"), &runtime.context()).await;
    let last = rig.server.last("go");
    assert_eq!(last.results(), [129]);
    assert_eq!(runtime.definitions(toolyard::toolsets::Format::OpenAi).await, list(&last.body["tools"]));
    runtime.shutdown().await;
}

async fn a_server_is_believed_about_retrying(format: Format) {
    let rig = Rig::new(format, "").await;
    let error = |field: &str, name: &str| json!({"error": {"message": "No.", field: name}});
    for (goal, step, requests) in [
        ("credit", Step::Raw(429, ("retry-after", "0"), error("code", "credit_balance_exhausted")), 1),
        ("limit", Step::Raw(429, ("retry-after", "0"), error("type", "project_spend_limit_exceeded")), 1),
        ("never", Step::Raw(503, ("x-should-retry", "false"), error("type", "api_error")), 1),
        ("again", Step::Raw(400, ("x-should-retry", "true"), error("type", "odd")), 2),
    ] {
        rig.server.script(goal, [step, say("done")]);
        let ended = finish(rig.spawn(&["run", goal])).await;
        assert_eq!((rig.server.requests(goal).len(), ended.code == Some(0)), (requests, requests == 2), "{ended:?}");
    }
}

async fn only_a_lasting_500_turns_streaming_off(format: Format) {
    let error = Step::Raw(500, ("retry-after", "0"), json!({"error": {"message": "The stream was reset."}}));
    for (config, errors, wanted) in [
        ("", 1, vec![true, true, true]),
        ("", 3, vec![true, true, true, false, false]),
        ("max_retries = 0", 1, vec![true, false, true]),
    ] {
        let rig = Rig::new(format, config).await;
        rig.server.script("go", [vec![error.clone(); errors], vec![shell("true"), say("done")]].concat());
        assert_eq!(rig.run("go").await, "done");
        let streamed: Vec<bool> = rig.server.requests("go").iter().map(|seen| seen.body["stream"] == true).collect();
        assert_eq!(streamed, wanted, "{errors} errors with `{config}`");
    }
}

async fn each_claude_gets_the_thinking_that_it_takes(format: Format) {
    for (model, effort, thinking, sent_effort) in [
        ("claude-opus-5-6", "high", json!({"type": "adaptive"}), json!("high")),
        ("claude-sonnet-4-6", "minimal", json!({"type": "adaptive"}), json!("low")),
        ("claude-haiku-4-5-20251001", "high", json!({"type": "enabled", "budget_tokens": 16_000}), json!(null)),
        ("claude-opus-4-5", "none", json!(null), json!(null)),
        ("claude-sonnet-5", "none", json!({"type": "disabled"}), json!(null)),
        ("claude-sonnet-5-5", "none", json!({"type": "between_tools"}), json!(null)),
        ("claude-opus-5-5", "none", json!(null), json!("low")),
        ("claude-fable-5", "none", json!(null), json!("low")),
    ] {
        let rig = Rig::new(format, &format!("reasoning_effort = '{effort}'")).await.with_model(model);
        rig.server.script("go", [say("done")]);
        rig.run("go").await;
        let body = rig.server.last("go").body;
        let sent = [&body["thinking"], &body["output_config"]["effort"], &body["max_tokens"]];
        assert_eq!(sent, [&thinking, &sent_effort, &json!(32_000)], "{model} at {effort}");
    }
}

async fn an_unknown_model_is_offered_each_kind_of_thinking(format: Format) {
    let rig = Rig::new(format, "reasoning_effort = 'high'").await;
    let refuses = vec![
        ("adaptive", "adaptive thinking is not supported on this model"),
        ("32000", "max_tokens: 32000 > 8192, which is the maximum for this model"),
    ];
    rig.server.behave(Manners { refuses, ..Manners::default() });
    rig.server.script("go", [say("done")]);
    answer_of(rig.spawn(&["run", "go"])).await;
    let body = rig.server.last("go").body;
    assert_eq!([&body["thinking"]["budget_tokens"], &body["max_tokens"]], [4_096, 8_192]);
}

async fn a_refusal_gives_its_reason(format: Format) {
    let rig = Rig::new(format, "").await;
    let details = json!({"type": "refusal", "category": "cyber", "explanation": "It could do harm."});
    rig.server.script("go", [Step::Body(json!({"content": [], "stop_reason": "refusal", "stop_details": details}))]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert!(ended.stderr.contains("declined to go on. Category: cyber. It could do harm."), "{ended:?}");
}

async fn openais_own_tools_work(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.behave(Manners { reasons: true, ..Manners::default() });
    let create = call("apply_patch", json!({"type": "create_file", "path": "note", "diff": "+hello\n"}));
    let update = call("apply_patch", json!({"type": "update_file", "path": "absent", "diff": "-a\n+b\n"}));
    let commands = call("shell", json!({"commands": ["cat note", "echo oops >&2; exit 4"]}));
    rig.server.script("go", [create, update, commands, say("done"), say("again")]);
    let ended = finish(rig.spawn(&["--toolsets", "openai", "run", "go"])).await;
    let last = rig.server.last("go");
    assert_in_order(&ended.stderr, &["created note", "+hello", "failed: ", "| hello", "exit 0", "| oops", "exit 4"]);
    let results = last.results();
    assert_eq!(column(&results[2]["output"], "stderr"), json!(["", "oops\n"]));
    if format == Format::Responses {
        assert_eq!(column(&last.body["tools"], "type"), json!(["apply_patch", "shell"]));
        assert_eq!(column(&json!(results[..2]), "status"), json!(["completed", "failed"]));
    }
    assert_eq!(answer_of(rig.spawn(&["--toolsets", "openai", "run", "--continue"])).await, "again");
}

async fn each_of_several_long_commands_is_answered_and_shown_once(format: Format) {
    let rig = Rig::new(format, "").await;
    let commands = ["seq 20000", "seq 20000; false", "seq 20000; echo oops >&2; (exit 7)"];
    rig.server.script("go", [call("shell", json!({ "commands": commands })), say("done")]);
    let ended = finish(rig.spawn(&["--toolsets", "openai", "run", "go"])).await;
    let last = rig.server.last("go");
    let outputs = &last.results()[0]["output"];
    assert_eq!(column(&column(outputs, "outcome"), "exit_code"), json!([0, 1, 7]));
    assert_eq!(column(outputs, "stderr"), json!(["", "", "oops\n"]));
    assert!(list(outputs).iter().all(|output| output["stdout"].as_str().unwrap().ends_with("\n20000\n")));
    assert_eq!(["> ", "  | 20000\n"].map(|text| ended.stderr.matches(text).count()), [3, 3], "{}", ended.stderr);
    assert!(last.body["instructions"].as_str().unwrap().contains("`shell`, nothing carries over"));
}

async fn a_whole_patch_in_place_of_a_diff_is_told_what_to_send(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.write("note", "a\n");
    let diff = "*** Begin Patch\n*** Update File: note\n-a\n+b\n*** End Patch";
    let update = call("apply_patch", json!({"type": "update_file", "path": "note", "diff": diff}));
    rig.server.script("go", [update, say("done")]);
    let ended = finish(rig.spawn(&["--toolsets", "openai", "run", "go"])).await;
    assert!(ended.stderr.contains("without the `***` lines"), "{ended:?}");
    assert_eq!(rig.file("note").as_deref(), Some("a\n"));
}

async fn anthropics_own_tools_work(format: Format) {
    let rig = Rig::new(format, "").await;
    let create =
        call("str_replace_based_edit_tool", json!({"command": "create", "path": "note", "file_text": "hello\n"}));
    rig.server.script("go", [create, call("bash", json!({"command": "cat note; false"})), say("done")]);
    let ended = finish(rig.spawn(&["--toolsets", "anthropic", "run", "go"])).await;
    assert_eq!(column(&rig.server.last("go").body["tools"], "type"), json!(["bash_20250124", "text_editor_20250728"]));
    assert_in_order(&ended.stderr, &["created note", "+hello", "| hello", "exit 1"]);
    assert!(rig.server.last("go").body["system"].as_str().unwrap().contains("`bash` cannot ask for more time"));
}
