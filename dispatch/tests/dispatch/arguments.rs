use serde_json::json;
use toolyard_protocol::{Budget, tool_result};
use toolyard_registry::{CallContext, Entry, Origin, Probe, Schema};

use crate::{context, echo, echo_with, error_of, open_schema};

fn schema() -> Schema {
    let row = json!({"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]});
    let properties = json!({
        "command": {"type": "string"},
        "workdir": {"type": "string"},
        "timeout": {"type": "integer", "minimum": 1},
        "mode": {"type": "string", "enum": ["fast", "slow"]},
        "patterns": {"type": "array", "items": {"type": "string"}},
        "rows": {"type": "array", "items": row},
    });
    Schema::new("Runs.", json!({"type": "object", "properties": properties, "required": ["command"]}))
}

fn runner() -> CallContext {
    context(vec![echo_with("run", "demo", schema())])
}

#[tokio::test]
async fn the_handler_gets_coerced_arguments() {
    let given = json!({"command": "x", "timeout": "42", "workdir": null, "patterns": "up", "colour": false});
    let wanted = json!({"command": "x", "timeout": 42, "patterns": ["up"], "colour": false});
    assert_eq!(runner().invoke("run", given.clone()).await.value, wanted);
    assert_eq!(runner().invoke("run", given.to_string().into()).await.value, wanted);
}

#[tokio::test]
async fn text_that_only_looks_like_a_list_is_one_item_and_is_warned_of() {
    let result = runner().invoke("run", json!({"command": "x", "patterns": "['a', 'b']"})).await.value;
    assert_eq!(result["patterns"], json!(["['a', 'b']"]));
    assert!(result["_warning"].as_str().unwrap().contains("`patterns` looks like a list"));
}

#[tokio::test]
async fn an_ignored_argument_is_named() {
    let result = runner().invoke("run", json!({"command": "x", "cwd": "/"})).await.value;
    assert!(result["_warning"].as_str().unwrap().contains("ignored: `cwd`. It takes: command, workdir"), "{result}");
}

#[tokio::test]
async fn the_bad_argument_is_named() {
    for (arguments, wanted) in [
        (json!(null), "`command` is required"),
        (json!({"command": null}), "`command` is required"),
        (json!({"command": "x", "timeout": "soon"}), r#"`timeout`: "soon" is not of type "integer""#),
        (json!({"command": "x", "timeout": 0}), "`timeout`: 0 is less than the minimum of 1"),
        (json!({"command": "x", "mode": "warp"}), r#"`mode`: "warp" is not one of ["fast","slow"]"#),
        (json!({"command": "x", "rows": [{"id": "a"}, {}]}), "`rows.1.id` is required"),
        (json!({"command": "x", "timeout": "y".repeat(9_000)}), "`timeout`: a value of 9002 characters"),
        (json!({"command": "x", "work_dir": "/"}), "`work_dir` is not an argument (did you mean `workdir`?)"),
        (json!({"command": "x", "timout": 5}), "did you mean `timeout`"),
        (json!([1]), "must be a JSON object, not [1]"),
        (json!(r#"{"command": "x"#), "not valid JSON (EOF"),
    ] {
        let error = error_of(&runner(), "run", arguments).await;
        assert!(error.contains(wanted) && error.contains("It takes: command, workdir"), "{error}");
    }
}

#[tokio::test]
async fn an_outside_server_judges_its_own_unknown_arguments_and_broken_schemas() {
    let broken = Schema::new("", json!({"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}));
    let outside = echo_with("run", "mcp-a", schema()).with_origin(Origin::Mcp("a".into()));
    let context = context(vec![outside, echo_with("broken", "demo", broken)]);
    assert!(!context.invoke("run", json!({"command": "x", "timeouts": 1})).await.is_error());
    assert_eq!(context.invoke("broken", json!({"a": 1})).await.value, json!({"a": 1}));
}

#[tokio::test]
async fn a_replaced_tool_is_checked_against_its_new_schema() {
    let context = runner();
    assert!(context.invoke("run", json!({})).await.is_error());
    context.host().registry().register(echo("run", "demo")).unwrap();
    assert!(!context.invoke("run", json!({})).await.is_error());
}

#[tokio::test]
async fn an_unavailable_tool_says_why() {
    let context = context(vec![echo("cloud", "demo").with_probe(Probe::new(|| async { Err("set a key".into()) }))]);
    assert_eq!(error_of(&context, "cloud", json!({})).await, "The tool `cloud` is unavailable: set a key");
}

#[tokio::test]
async fn a_panic_is_a_result() {
    let context = context(vec![Entry::untyped("crash", "demo", open_schema(), |_, _| async { panic!("boom") })]);
    assert!(error_of(&context, "crash", json!({})).await.contains("boom"));
}

#[tokio::test]
async fn secrets_are_masked_before_the_result_is_cut() {
    let long = Entry::untyped("long", "demo", open_schema(), |_, _| async { Ok(tool_result("QQQQQQQQ".repeat(900))) });
    let context = context(vec![long.with_budget(Budget::default().chars(1_000)), echo_with("run", "demo", schema())]);
    context.host().add_secret("KEY", "QQQQQQQQ");
    let text = context.invoke("long", json!({})).await.to_json();
    assert!(text.chars().count() <= 1_000 && !text.contains('Q') && text.contains("[masked KEY]"), "{text}");
    assert!(error_of(&context, "run", json!({"command": "x", "mode": "QQQQQQQQ"})).await.contains("[masked KEY]"));
}
