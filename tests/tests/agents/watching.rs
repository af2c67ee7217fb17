//! A second process watches an agent, messages it and answers its approvals.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};
use toolyard::delegate::conversations::{self, Conversation, Filter, StoredMessage};
use toolyard::protocol::Attachment;
use toolyard_tests::Scratch;
use toolyard_tests::in_time;

use crate::rig::{RISKY, Rig, answer_of, assert_error, column, until};
use crate::server::{say, shell};
use crate::wire::{Format, Part};

in_every_format!(an_mcp_client_watches_messages_and_approves, a_watcher_can_answer_for_a_child, mcp_serve_delegates);
in_format!(
    chat_only, Chat:
    an_approval_that_times_out_is_withdrawn,
    a_killed_agent_leaves_nothing_open,
);

const PATIENT: &str = "[approvals]\ntimeout = 120";

/// A client of `toolyard mcp serve`.
struct Client {
    _server: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    requests: u64,
}

impl Client {
    async fn connect(rig: &Rig, toolsets: &str) -> Self {
        let mut server = rig.spawn(&["--toolsets", toolsets, "mcp", "serve"]);
        let input = server.stdin.take().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Self { _server: server, input, output, requests: 0 };
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        client.request("initialize", hello).await;
        client.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        client
    }

    async fn write(&mut self, message: Value) {
        self.input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn request(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params})).await;
        loop {
            let line = in_time("an answer", self.output.next_line()).await.unwrap().unwrap();
            let mut message: Value = serde_json::from_str(&line).unwrap();
            if message["id"] == self.requests {
                return message["result"].take();
            }
        }
    }

    async fn call(&mut self, name: &str, arguments: Value) -> Value {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments})).await;
        serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    async fn wait_for(&mut self, kind: &str) -> Value {
        let mut event = json!({"cursor": 0});
        while event["type"] != kind {
            event = self.call("events_wait", json!({"after_cursor": event["cursor"], "timeout_ms": 100_000})).await["event"].take();
            assert!(event.is_object(), "no {kind} came");
        }
        event
    }
}

async fn an_mcp_client_watches_messages_and_approves(format: Format) {
    let rig = Rig::new(format, PATIENT).await;
    rig.server.script("Tidy up", [shell(RISKY), say("tidy")]);
    let mut watcher = Client::connect(&rig, "conversations").await;
    assert_eq!(watcher.request("tools/list", json!({})).await["tools"].as_array().unwrap().len(), 10);
    let agent = rig.spawn(&["run", "Tidy up"]);

    let asked = watcher.wait_for("approval_requested").await;
    let id = &asked["approval_id"];
    let chat = json!({"session_key": asked["session_key"]});
    let open = watcher.call("permissions_list_open", json!({})).await["approvals"].take();
    assert_eq!([column(&open, "id"), column(&open, "action")], [json!([id]), json!([RISKY])]);
    let target = watcher.call("channels_list", json!({})).await["channels"][0]["target"].take();
    let message = json!({"target": target, "message": "Be brief."});
    assert_eq!(watcher.call("messages_send", message.clone()).await["success"], true);
    assert_eq!(rig.file("marker"), None);
    let allow = json!({"id": id, "decision": "allow-once"});
    let resolved = json!({"resolved": true, "approval_id": id, "decision": "allow-once"});
    assert_eq!(watcher.call("permissions_respond", allow.clone()).await, resolved);

    assert_eq!((answer_of(agent).await.as_str(), rig.file("marker").is_some()), ("tidy", true));
    assert_eq!(rig.server.last("Tidy up").parts.last(), Some(&Part::User("Be brief.".into())));
    assert_error(&watcher.call("permissions_respond", allow).await, "not open");
    assert_error(&watcher.call("messages_send", message).await, "has ended");
    let ended = watcher.call("conversation_get", chat.clone()).await;
    assert_eq!([&ended["status"], &ended["total_tokens"]], [&json!("completed"), &json!(24)]);
    let messages = watcher.call("messages_read", chat).await["messages"].take();
    assert_eq!(column(&messages, "role"), json!(["system", "user", "assistant", "tool", "user", "assistant"]));
}

async fn a_watcher_can_answer_for_a_child(format: Format) {
    let rig = Rig::new(format, &format!("subagent_ask_watchers = true\n{PATIENT}")).await;
    rig.server.script("child", [shell(RISKY), say("refused")]);
    rig.server.script("go", [crate::server::delegate(["child"]), say("waiting"), say("done")]);
    let agent = rig.spawn(&["run", "go"]);
    let approval = open_approval(&rig).await;
    let child = rig.call("conversation_get", json!({"session_key": approval["session_key"]})).await;
    assert_eq!(rig.call("conversation_get", json!({"session_key": child["parent_session_key"]})).await["title"], "go");
    rig.call("permissions_respond", json!({"id": approval["id"], "decision": "deny"})).await;
    answer_of(agent).await;
    assert_eq!((&rig.server.last("child").results()[0]["status"], rig.file("marker")), (&json!("blocked"), None));
}

async fn mcp_serve_delegates(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.script("child", [say("the child's answer")]);
    let mut client = Client::connect(&rig, "all").await;
    let tools = column(&client.request("tools/list", json!({})).await["tools"], "name").to_string();
    assert!(tools.contains("delegate_task") && !tools.contains("permissions_respond"), "{tools}");
    let mut result =
        client.request("tools/call", json!({"name": "delegate_task", "arguments": {"goal": "child"}})).await;
    assert!(result["content"][0].to_string().contains("dispatched"));
    let later_call = async {
        while !result["content"][1].to_string().contains("the child's answer") {
            result = client.request("tools/call", json!({"name": "todo", "arguments": {}})).await;
        }
    };
    in_time("a later call", later_call).await;
}

async fn open_approval(rig: &Rig) -> Value {
    until("an approval", async || rig.call("permissions_list_open", json!({})).await["approvals"].get(0).cloned()).await
}

async fn an_approval_that_times_out_is_withdrawn(format: Format) {
    let rig = Rig::new(format, "[approvals]\ntimeout = 1").await;
    rig.server.script("go", [shell(RISKY), crate::server::Step::Hang]);
    let _agent = rig.spawn(&["run", "go"]);
    assert_eq!(
        Client::connect(&rig, "conversations").await.wait_for("approval_resolved").await["decision"],
        "unanswered"
    );
    rig.server.wait_for("go", 2).await;
    assert_error(&rig.server.last("go").results()[0], "--approvals");
    assert_eq!(rig.file("marker"), None);
}

async fn a_killed_agent_leaves_nothing_open(format: Format) {
    let rig = Rig::new(format, PATIENT).await;
    rig.server.script("go", [shell(RISKY)]);
    let mut agent = rig.spawn(&["run", "go"]);
    let approval = open_approval(&rig).await;
    agent.kill().await.unwrap();
    assert_eq!(rig.call("permissions_list_open", json!({})).await["count"], 0);
    assert_eq!(rig.call("conversation_get", json!({"session_key": approval["session_key"]})).await["status"], "lost");
}

#[tokio::test]
async fn reading_pages_filters_and_names_what_is_missing() {
    let config = "toolsets = ['mine']\n[custom_toolsets.mine]\nincludes = ['conversations']";
    let runtime = Scratch::new().unwrap().with_config(config).unwrap().start().await.unwrap();
    let call = async |name, arguments| runtime.call(name, arguments).await.value;
    let store = conversations::store(runtime.host());
    let mut conversation = Conversation::default();
    conversation.title = "Écrire 100%".into();
    let key = store.open(conversation).await.unwrap();
    let other = store.open(Conversation::default()).await.unwrap();
    let picture = Attachment::Image { media_type: "image/png".into(), data: vec![1, 2, 3] };
    let mut long = StoredMessage::new("tool", &"x".repeat(60_000));
    long.attachments.push(picture.clone());
    for message in [StoredMessage::new("user", "first"), StoredMessage::new("user", "second"), long] {
        store.append(&key, message).await.unwrap();
    }

    assert_eq!(store.conversations(Filter::default()).await.unwrap().len(), 2);
    for (filter, count) in
        [(json!({"search": "écrire"}), 1), (json!({"search": "%"}), 1), (json!({"platform": "sms"}), 0)]
    {
        assert_eq!(call("conversations_list", filter).await["count"], count);
    }
    let page = call("messages_read", json!({"session_key": key, "limit": 2})).await;
    assert_eq!([&page["total_in_session"], &page["messages"][0]["content"]], [&json!(3), &json!("second")]);
    assert_eq!(column(&page["messages"], "truncated"), json!([null, true]));
    let id = &page["messages"][1]["id"];
    assert_eq!(
        runtime.call("attachments_fetch", json!({"session_key": key, "message_id": id})).await.attachments,
        [picture]
    );
    assert_error(&call("attachments_fetch", json!({"session_key": other, "message_id": id})).await, "no message");

    let events = call("events_poll", json!({"session_key": key, "after_cursor": 1, "limit": 2})).await;
    assert_eq!(
        [&column(&events["events"], "content"), &events["next_cursor"]],
        [&json!(["first", "second"]), &json!(4)]
    );
    assert_eq!(call("events_poll", json!({"after_cursor": 5})).await, json!({"events": [], "next_cursor": 5}));
    assert_eq!(call("events_wait", json!({"after_cursor": 5, "timeout_ms": 1})).await, json!({"event": null}));
    assert_error(&call("events_wait", json!({"session_key": "typo"})).await, "no conversation `typo`");
    assert_error(&call("messages_send", json!({"target": "sms:1", "message": "hi"})).await, "only platform");
    runtime.shutdown().await;
}

#[tokio::test]
async fn as_text_a_page_of_events_is_shortened_and_none_is_skipped() {
    let scratch = toolyard_tests::Scratch::new().unwrap().with_config("toolsets = ['conversations']\nresults = 'text'");
    let runtime = scratch.unwrap().start().await.unwrap();
    let store = toolyard::delegate::conversations::store(runtime.host());
    let key = store.open(Default::default()).await.unwrap();
    for _ in 0..40 {
        store.add_event(&key, "note", json!({"content": "界".repeat(500)})).await.unwrap();
    }
    let page = runtime.call("events_poll", json!({"limit": 200})).await;
    let last = page.value["next_cursor"].as_u64().unwrap();
    let text = page.to_text();
    let cursors: Vec<u64> = text.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect();
    assert!(last < 41 && text.ends_with(&format!("[next_cursor={last}]")), "{last}");
    assert_eq!(cursors, Vec::from_iter(1..=last));
    runtime.shutdown().await;
}
