//! What agents get from a server on the official MCP SDK, and what it gets from their model.

use serde_json::json;
use toolyard_tests::{repository, venv};

use crate::rig::Rig;
use crate::server::{Step, call, delegate, say};
use crate::wire::{Format, Reply};

in_format!(
    chat_only, Chat:
    every_agent_gets_the_instructions_once_and_a_result_once,
    a_server_is_told_that_its_sample_was_cut_off,
);

async fn with_server(format: Format) -> Option<Rig> {
    let command = json!(venv("mcp")?.join("python"));
    let args = json!(["-B", repository().join("tests/tests/mcp/python/declaring_server.py"), "stdio"]);
    Some(Rig::new(format, &format!("[mcp_servers.peer]\ncommand = {command}\nargs = {args}")).await)
}

async fn every_agent_gets_the_instructions_once_and_a_result_once(format: Format) {
    let Some(rig) = with_server(format).await else { return };
    let row = call("mcp__peer__row", json!({}));
    rig.server.script("go", [row.clone(), delegate(["child"]), say("waiting"), say("done")]);
    rig.server.script("child", [row, say("done")]);
    crate::rig::answer_of(rig.spawn(&["--toolsets", "delegation,peer", "run", "go"])).await;
    for goal in ["go", "child"] {
        let last = rig.server.last(goal);
        assert_eq!(last.body.to_string().matches("Count in dozens.").count(), 1, "{goal}");
        assert_eq!(last.results()[0], json!({"result": r#"{"name":"only"}"#}), "{goal}");
    }
}

async fn a_server_is_told_that_its_sample_was_cut_off(format: Format) {
    let Some(rig) = with_server(format).await else { return };
    rig.server.script("long", [Step::Reply(Reply { text: "half".into(), calls: Vec::new(), cut_off: true })]);
    rig.server.script("short", [say("whole")]);
    for (text, reason) in [("long", "maxTokens"), ("short", "endTurn")] {
        assert_eq!(rig.call("mcp__peer__why_stopped", json!({ "text": text })).await["result"], reason);
    }
}
