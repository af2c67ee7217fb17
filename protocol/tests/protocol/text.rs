//! Results as plain text.

use std::sync::Arc;

use serde_json::{Value, json};
use toolyard_protocol::{Budget, Secrets, TextResult, ToolOutput, estimate_tokens, tool_error, tool_result};

fn generic(value: Value) -> String {
    tool_result(value).to_text()
}

fn show_output(text: &mut TextResult) {
    let output = text.take_str("output");
    text.block(&output);
}

#[test]
fn a_result_without_a_renderer_loses_only_its_empty_fields() {
    assert_eq!(generic(json!({"result": "one\n\"two\"", "_warning": "Mind this."})), "one\n\"two\"\n[Mind this.]");
    assert_eq!(generic(json!({"exists": false, "error": null, "tags": []})), "exists: false");
    assert_eq!(generic(json!(42)), "42");
    assert_eq!(generic(json!({})), "[no output]");
    let nested = json!({"rows": [{"id": 1, "tags": ["a", "b"]}, {"id": 2, "owner": {"name": "x, y"}}], "total": 0});
    assert_eq!(generic(nested), "rows:\n- id: 1\n  tags: a, b\n- id: 2\n  owner:\n    name: x, y\ntotal: 0");
}

#[test]
fn an_error_comes_first_and_is_not_repeated() {
    let error = tool_error("No match.").with("success", false).with("status", "error").with("exit_code", -1);
    let error = error.with("line", 3).with("closest", "a\nb");
    assert_eq!(ToolOutput::from(error).to_text(), "Error: No match.\nclosest:\na\nb\n[line: 3]");
}

#[test]
fn the_text_follows_later_changes_to_the_json() {
    let mut output = tool_result(json!({"output": "private", "cached": false})).rendered_by(show_output);
    output.value["output"] = "redacted".into();
    output.value["reviewed_by"] = "a hook".into();
    assert_eq!(output.to_text(), "redacted\n[reviewed_by: a hook]");
}

#[test]
fn a_renderer_that_panics_costs_nothing_of_the_result() {
    let output = tool_result(json!({"output": "kept"})).rendered_by(|text| panic!("{}", text.take_str("output")));
    assert_eq!(output.to_text(), "kept");
}

#[test]
fn what_a_renderer_adds_is_masked() {
    let mut secrets = Secrets::default();
    secrets.add("KEY", "made-up");
    let output = tool_result(json!({})).rendered_by(|text| text.block("made-up")).masked(&Arc::new(secrets));
    assert_eq!(output.to_text(), "[masked KEY]");
}

#[test]
fn dense_text_is_cut_to_the_budget_of_tokens() {
    let dense =
        || tool_result(json!({"output": format!("FIRST{}LAST", "天气".repeat(20_000))})).rendered_by(show_output);
    let text = dense().finish(Budget::default()).to_text();
    assert!(estimate_tokens(&text) <= 25_000);
    assert!(text.starts_with("FIRST") && text.ends_with("LAST") && text.contains("characters omitted"));
    assert!(!dense().finish(Budget::default().text_tokens(200_000)).to_text().contains("omitted"));
}
