use serde_json::json;
use toolyard_protocol::{Budget, tool_result};
use toolyard_registry::{CallContext, Entry, Origin, Restriction, Schema};

use crate::{context, echo, echo_with, error_of, open_schema};

fn described(name: &str, description: &str) -> Entry {
    let parameters = json!({"type": "object", "properties": {"repository": {"type": "integer"}}});
    echo_with(name, "mcp-forge", Schema::new(description, parameters)).with_origin(Origin::Mcp("forge".into()))
}

fn forge() -> CallContext {
    context(vec![
        echo("terminal", "terminal"),
        echo("weather", "outdoors"),
        described("mcp__forge__create_issue", "Opens a new issue."),
        described("mcp__forge__list_issues", "Lists issues, newest first."),
        described("mcp__forge__merge", &"Joins a branch to another. ".repeat(30)),
    ])
}

async fn found(context: &CallContext, query: &str) -> Vec<String> {
    let result = context.invoke("tool_search", json!({ "query": query })).await.value;
    result["matches"].as_array().unwrap().iter().map(|found| found["name"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn an_unknown_tool_gets_near_names_from_the_callers_scope_only() {
    assert_eq!(
        error_of(&forge(), "termnal", json!({})).await,
        "There is no tool named `termnal`. Did you mean `terminal`?"
    );
    let narrow = forge().narrowed(Restriction::WithoutTools(vec!["terminal".into()]));
    assert_eq!(error_of(&narrow, "termnal", json!({})).await, "There is no tool named `termnal`.");
}

#[tokio::test]
async fn loop_owned_tools_are_refused_until_a_host_handles_them() {
    let context = forge();
    for name in ["todo", "memory", "session_search", "delegate_task"] {
        assert!(error_of(&context, name, json!({})).await.contains("agent loop"));
        context.host().registry().register(echo(name, name)).unwrap();
        assert!(!context.invoke(name, json!({})).await.is_error());
    }
}

#[tokio::test]
async fn no_way_in_reaches_outside_the_scope() {
    let name = "mcp__forge__merge";
    for restriction in [
        Restriction::OnlyTools(vec!["weather".into()]),
        Restriction::WithoutTools(vec![name.into()]),
        Restriction::OnlyToolsets(vec!["outdoors".into()]),
        Restriction::WithoutToolsets(vec!["forge".into()]),
    ] {
        let narrow = forge().narrowed(restriction).narrowed(Restriction::OnlyToolsets(vec!["all".into()]));
        assert!(error_of(&narrow, name, json!({})).await.contains("not enabled"));
        assert!(error_of(&narrow, "tool_call", json!({"name": name, "arguments": {}})).await.contains("not enabled"));
        assert!(error_of(&narrow, "tool_describe", json!({ "name": name })).await.contains("no tool"));
        assert_eq!(found(&narrow, "branch").await, [""; 0]);
        assert!(!narrow.invoke("tool_call", json!({"name": "weather", "arguments": {}})).await.is_error());
    }
}

#[tokio::test]
async fn tool_call_coerces_for_the_real_tool_and_refuses_core_and_bridge_tools() {
    let arguments = json!({"name": "mcp__forge__merge", "arguments": r#"{"repository": "7"}"#});
    assert_eq!(forge().invoke("tool_call", arguments).await.value, json!({"repository": 7}));
    for name in ["terminal", "tool_call", "tool_search"] {
        assert!(error_of(&forge(), "tool_call", json!({"name": name, "arguments": {}})).await.contains("directly"));
    }
}

#[tokio::test]
async fn tool_call_keeps_the_real_tools_budget() {
    let large = Entry::untyped("large", "demo", open_schema(), |_, _| async { Ok(tool_result("x".repeat(150_000))) });
    let context = context(vec![large.with_budget(Budget::default().chars(200_000))]);
    assert_eq!(context.invoke("tool_call", json!({"name": "large", "arguments": {}})).await.value, "x".repeat(150_000));
}

#[tokio::test]
async fn search_ranks_by_words_and_falls_back_to_part_of_a_name() {
    let context = forge();
    assert_eq!(found(&context, "create an issue").await, ["mcp__forge__create_issue", "mcp__forge__list_issues"]);
    assert_eq!(found(&context, "repository").await.len(), 3);
    assert_eq!(found(&context, "eath").await, ["weather"]);
    assert_eq!(found(&context, "terminal").await, [""; 0]);

    let result = context.invoke("tool_search", json!({"query": "branch forge", "limit": "1"})).await.value;
    let description: String = "Joins a branch to another. ".repeat(30).chars().take(400).collect();
    let only =
        json!({"name": "mcp__forge__merge", "source": "mcp", "source_name": "mcp-forge", "description": description});
    assert_eq!(result, json!({"query": "branch forge", "total_available": 4, "matches": [only]}));

    let described = context.invoke("tool_describe", json!({"name": "weather"})).await.value;
    assert_eq!(described, json!({"name": "weather", "description": "A tool.", "parameters": {"type": "object"}}));
}

#[tokio::test]
async fn a_search_returns_five_matches_and_at_most_twenty() {
    let context = context((0..30).map(|number| echo(&format!("thing_{number}"), "many")).collect());
    assert_eq!(found(&context, "thing").await.len(), 5);
    let result = context.invoke("tool_search", json!({"query": "thing", "limit": 99})).await.value;
    assert_eq!(result["matches"].as_array().unwrap().len(), 20);
}

fn with_aliased_tool() -> CallContext {
    context(vec![echo("process", "terminal").with_alias("process_manage"), echo("weather", "outdoors")])
}

#[tokio::test]
async fn a_call_or_a_scope_may_use_either_name_of_a_tool() {
    let names = ["process", "process_manage"];
    for listed in names {
        let only = with_aliased_tool().narrowed(Restriction::OnlyTools(vec![listed.into()]));
        let without = with_aliased_tool().narrowed(Restriction::WithoutTools(vec![listed.into()]));
        for called in names {
            assert_eq!(only.invoke(called, json!({"a": 1})).await.value, json!({"a": 1}));
            assert_eq!(only.invoke("tool_describe", json!({"name": called})).await.value["name"], "process");
            assert!(error_of(&without, called, json!({})).await.contains("not enabled"));
        }
        let shown = only.definitions().await;
        assert!(shown.iter().map(|tool| &tool.name).eq(["process"]));
    }
}

#[tokio::test]
async fn a_tool_that_really_has_a_name_takes_it_from_an_alias() {
    let context = with_aliased_tool();
    let own = Entry::untyped("process_manage", "own", open_schema(), async |_, _| Ok(tool_result("own")));
    context.host().registry().register(own).unwrap();
    let only = context.narrowed(Restriction::OnlyTools(vec!["process_manage".into()]));
    assert_eq!(only.invoke("process_manage", json!({})).await.value, "own");
    assert!(error_of(&only, "process", json!({})).await.contains("not enabled"));
}
