//! Results and errors.

use std::io;

use serde_json::json;
use toolyard_protocol::{Budget, ErrorKind, ToolError, ToolOutput, tool_error, tool_result};

#[test]
fn only_the_error_string_is_cleaned() {
    let output = tool_result(json!({"error": "a```b", "closest": "```rust"})).finish(Budget::default());
    assert_eq!(output.value, json!({"error": "ab", "closest": "```rust"}));
}

#[test]
fn a_null_or_empty_error_is_a_success() {
    assert!(!tool_result(json!({"error": null})).is_error());
    assert!(!tool_result(json!({"error": ""})).is_error());
    assert!(!tool_result("error").is_error());
}

#[test]
fn an_error_stays_one_whatever_its_message_and_fields() {
    assert!(ToolOutput::from(tool_error("")).is_error());
    assert!(ToolOutput::from(tool_error("```").with("error", ())).is_error());
}

#[test]
fn a_value_that_is_not_json_becomes_an_error() {
    assert!(tool_result(std::collections::BTreeMap::from([((1, 2), 3)])).is_error());
}

#[test]
fn an_error_keeps_its_kind_and_source_and_its_json_shows_neither() {
    let error = ToolError::from_source(ErrorKind::NotFound, io::Error::from(io::ErrorKind::NotFound));
    let output = ToolOutput::from(error).finish(Budget::default());
    assert_eq!(output.value, json!({"error": "entity not found"}));
    assert_eq!(output.error_kind(), Some(ErrorKind::NotFound));
    let source = output.error_source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(source.kind(), io::ErrorKind::NotFound);

    assert_eq!(tool_result(json!({"error": "no"})).error_kind(), Some(ErrorKind::Failed));
    assert_eq!(tool_result(json!({})).error_kind(), None);
}

#[test]
fn the_question_mark_takes_a_borrowing_error_and_keeps_its_chain() {
    #[derive(Debug, thiserror::Error)]
    #[error("cannot read {name}")]
    struct Borrowing<'a> {
        name: &'a str,
        source: io::Error,
    }
    let name = String::from("notes");
    let error = ToolError::from(Borrowing { name: &name, source: io::Error::other("the disk is gone") });
    assert_eq!(error, tool_error("cannot read notes"));
    assert_eq!(error.source().unwrap().source().unwrap().to_string(), "the disk is gone");
}

#[test]
fn results_and_errors_can_cross_threads_and_panics() {
    fn check<T: Send + Sync + Unpin + std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    check::<ToolError>();
    check::<ToolOutput>();
}
