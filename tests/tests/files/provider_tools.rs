//! The model providers' own tools, from a call item to its answer item.

use serde_json::{Value, json};
use toolyard::Runtime;
use toolyard::toolsets::{Format, ProviderCall};
use toolyard_tests::Scratch;

use crate::{Desk, fails, ok};

const EDITOR: &str = "str_replace_based_edit_tool";
const BOTH: [(&str, &str); 1] = [("TOOLYARD_TOOLSETS", "all,anthropic,openai")];

async fn answer(desk: &Desk, item: Value) -> Value {
    ProviderCall::parse(&item).unwrap().run(&desk.runtime.context()).await
}

async fn shell_call(desk: &Desk, action: Value) -> Value {
    answer(desk, json!({"type": "shell_call", "call_id": "call_1", "action": action})).await
}

async fn local_runtime(scratch: &Scratch, settings: &str) -> Runtime {
    scratch.builder().settings(toml::from_str(settings).unwrap()).build().await.unwrap()
}

#[tokio::test]
async fn anthropics_tools_share_a_shell_and_its_files() {
    let desk = Desk::with_variables(&BOTH).await;
    ok(desk.call("bash", json!({"command": "mkdir src && cd src && export MARK=kept"})).await);
    ok(desk.call(EDITOR, json!({"command": "create", "path": "a.txt", "file_text": "one\r\ntwo\r\nthree\r\n"})).await);
    ok(desk
        .call(EDITOR, json!({"command": "insert", "path": "a.txt", "insert_line": 1, "insert_text": "new\n"}))
        .await);
    ok(desk.call(EDITOR, json!({"command": "insert", "path": "a.txt", "insert_line": 0, "new_str": "top"})).await);
    ok(desk.call(EDITOR, json!({"command": "str_replace", "path": "a.txt", "old_str": "two\n"})).await);
    assert_eq!(desk.bytes("a.txt").await, b"top\r\none\r\nnew\r\nthree\r\n");

    let view =
        async |range: Value| desk.call(EDITOR, json!({"command": "view", "path": "a.txt", "view_range": range})).await;
    assert_eq!(view(json!([2, 3])).await, json!({"content": "2|one\n3|new"}));
    assert_eq!(view(json!([4, -1])).await, json!({"content": "4|three"}));
    fails(view(json!([3, 2])).await, "view_range");
    assert_eq!(desk.call(EDITOR, json!({"command": "view", "path": ".."})).await, json!({"content": "src/\n"}));

    let insert_at = |line: u32| json!({"command": "insert", "path": "a.txt", "insert_line": line, "insert_text": "x"});
    fails(desk.call(EDITOR, insert_at(9)).await, "has 4 lines");
    desk.shell("echo first >a.txt").await;
    fails(desk.call(EDITOR, insert_at(1)).await, "Read it again");

    let block = json!({"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "echo $MARK"}});
    let before_restart = answer(&desk, block.clone()).await;
    assert_eq!(before_restart["tool_use_id"], "toolu_1");
    assert!(before_restart["content"][0]["text"].as_str().unwrap().contains("kept"), "{before_restart}");
    ok(desk.call("bash", json!({"restart": true})).await);
    assert!(!answer(&desk, block).await.to_string().contains("kept"));
    desk.finish().await;
}

#[tokio::test]
async fn openais_items_get_their_answers() {
    let desk = Desk::with_variables(&BOTH).await;
    let apply = async |operation: Value| {
        answer(&desk, json!({"type": "apply_patch_call", "call_id": "call_2", "operation": operation})).await
    };
    let created = apply(json!({"type": "create_file", "path": "odd `name`", "diff": "+one\n+two\n"})).await;
    assert_eq!((&created["type"], &created["status"]), (&json!("apply_patch_call_output"), &json!("completed")));
    apply(json!({"type": "update_file", "path": "odd `name`", "diff": "@@\n one\n-two\n+2\n", "move_to": "b"})).await;
    let smuggled = apply(json!({"type": "create_file", "path": "c", "diff": "+c\n*** Delete File: b\n"})).await;
    assert_eq!(smuggled["status"], "failed");
    assert_eq!(desk.tree().await, ". ./b ./b:one ./b:2");

    let commands = ["cat b; echo oops >&2; cd /; exit 3", "ls"];
    let wanted = json!({"type": "shell_call_output", "call_id": "call_1", "output": [
        {"stdout": "one\n2\n", "stderr": "oops\n", "outcome": {"type": "exit", "exit_code": 3}},
        {"stdout": "b\n", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}},
    ]});
    assert_eq!(shell_call(&desk, json!({"commands": commands, "timeout_ms": null})).await, wanted);

    let slow = shell_call(&desk, json!({"commands": ["sleep 600", "touch late"], "timeout_ms": 500})).await;
    assert_eq!(slow["output"][0]["outcome"], json!({"type": "timeout"}));
    assert_eq!(slow["output"][1]["outcome"]["exit_code"], 126);
    let long = shell_call(&desk, json!({"commands": ["seq 5000"], "max_output_length": 100})).await;
    let stdout = long["output"][0]["stdout"].as_str().unwrap();
    assert!(stdout.len() < 200 && stdout.contains("omitted") && stdout.ends_with("5000\n"), "{stdout}");
    assert_eq!(long["max_output_length"], 100);

    apply(json!({"type": "delete_file", "path": "b"})).await;
    assert_eq!(desk.tree().await, ".");
    desk.finish().await;
}

#[tokio::test]
async fn the_guard_judges_each_command_alone() {
    let scratch = Scratch::new().unwrap();
    let settings = "toolsets = ['anthropic', 'openai']\n[approvals]\ndeny = ['echo forbidden*']";
    let runtime = local_runtime(&scratch, settings).await;
    let refused = runtime.call("bash", json!({"command": "echo forbidden"})).await;
    assert_eq!(refused.value["status"], "blocked", "{refused:?}");

    // Read as one script, the second command would only be the text of a here-document.
    let result = runtime.call("shell", json!({"commands": ["cat <<END", "echo forbidden", "END"]})).await.value;
    assert_eq!(result["output"][1]["outcome"]["exit_code"], 126, "{result}");
    assert_eq!(result["output"][1]["stdout"], "");
    runtime.shutdown().await;
}

#[tokio::test]
async fn they_are_off_unless_named_and_are_declared_by_type_to_their_provider() {
    let scratch = Scratch::new().unwrap();
    for settings in ["", "toolsets = ['all']", "toolsets = ['openai']\n[custom_toolsets.openai]\nincludes = ['file']"] {
        let runtime = local_runtime(&scratch, settings).await;
        let tools = runtime.context().tools().await;
        assert!(tools.iter().all(|tool| tool.provider_tool().is_none()), "with {settings:?}");
        runtime.shutdown().await;
    }

    let settings = "toolsets = ['mine', 'openai']\n[custom_toolsets.mine]\nincludes = ['anthropic']";
    let runtime = local_runtime(&scratch, settings).await;
    let for_anthropic = runtime.definitions(Format::Anthropic).await;
    assert_eq!(for_anthropic[1], json!({"type": "bash_20250124", "name": "bash"}));
    assert_eq!(for_anthropic[3], json!({"type": "text_editor_20250728", "name": EDITOR}));
    assert_eq!(for_anthropic[2]["input_schema"]["required"], json!(["commands"]));
    let for_openai = runtime.definitions(Format::OpenAiResponses).await;
    let types: Vec<&Value> = for_openai.iter().map(|tool| &tool["type"]).collect();
    assert_eq!(types, ["apply_patch", "function", "shell", "function"]);
    assert!(runtime.definitions(Format::Mcp).await.iter().all(|tool| tool["inputSchema"].is_object()));
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_call_that_cannot_be_made_is_answered_too() {
    let scratch = Scratch::new().unwrap();
    let runtime = local_runtime(&scratch, "").await;
    let run = async |item: Value| ProviderCall::parse(&item).unwrap().run(&runtime.context()).await;
    let unparsed = run(json!({"type": "function_call", "call_id": "a", "name": "terminal", "arguments": "{"})).await;
    assert!(unparsed["output"].as_str().unwrap().contains("not valid JSON"), "{unparsed}");
    let turned_off = run(json!({"type": "shell_call", "call_id": "b", "action": {"commands": ["true"]}})).await;
    assert!(turned_off["output"][0]["stderr"].as_str().unwrap().contains("no tool named `shell`"), "{turned_off}");
    let chat = run(json!({"type": "function", "id": "c", "function": {"name": "nothing", "arguments": ""}})).await;
    assert_eq!((&chat["role"], &chat["tool_call_id"]), (&json!("tool"), &json!("c")));
    assert!(ProviderCall::parse(&json!({"type": "message"})).is_err());
    runtime.shutdown().await;
}
