//! Masking, in whole texts, in streams and at cuts.

use std::sync::Arc;

use serde_json::json;
use toolyard_protocol::{Budget, MaskingStream, Secrets, ToolOutput, tool_error};

#[test]
fn only_held_values_are_masked() {
    let mut secrets = Secrets::default();
    secrets.add("INNER", "made-up");
    secrets.add("OUTER", "a-made-up-key");
    secrets.add("SHORT", "1");
    let mut value = json!({"lines": ["x a-made-up-key", "TOKEN=1 made-up"]});
    secrets.mask(&mut value);
    assert_eq!(value, json!({"lines": ["x [masked OUTER]", "TOKEN=1 [masked INNER]"]}));
    assert_eq!(secrets.mask_in("key = [masked OUTER]"), Some("[masked OUTER]"));
    assert!(!format!("{secrets:?}").contains("made-up"));
}

fn nested_secrets() -> Arc<Secrets> {
    let mut secrets = Secrets::default();
    secrets.add("INNER", "made-up");
    secrets.add("OUTER", "a-made-up-key界");
    secrets.add("LOOP", "abcdabcd");
    Arc::new(secrets)
}

#[test]
fn a_stream_is_masked_as_the_whole_text_is_however_it_is_split() {
    let text = "界a-made-up-key界 made-up a-made-up-ke abcdabcd! a-mad";
    let characters: Vec<char> = text.chars().collect();
    for size in 1..=characters.len() {
        let mut stream = MaskingStream::new(nested_secrets());
        let mut shown = String::new();
        for chunk in characters.chunks(size) {
            shown += &stream.push(&String::from_iter(chunk));
        }
        assert_eq!(stream.held_back(), "a-mad");
        shown += &stream.finish();
        assert_eq!(shown, "界[masked OUTER] [masked INNER] a-[masked INNER]-ke [masked LOOP]! a-mad", "{size}");
    }
}

#[test]
fn a_run_of_a_secret_that_overlaps_itself_is_masked_whole() {
    let text = "abcdabcd".repeat(5);
    for size in 1..=text.len() {
        let mut stream = MaskingStream::new(nested_secrets());
        let mut shown = String::new();
        for chunk in text.as_bytes().chunks(size) {
            shown += &stream.push(std::str::from_utf8(chunk).unwrap());
        }
        shown += &stream.finish();
        assert_eq!(shown, "[masked LOOP]".repeat(5), "{size}");
    }
}

#[test]
fn a_piece_of_a_secret_at_a_cut_is_dropped() {
    let secrets = nested_secrets();
    assert_eq!(secrets.trim_cut_end("key = a-made-up-k"), "key = ");
    assert_eq!(secrets.trim_cut_start("up-key界 follows"), " follows");
    assert_eq!(secrets.masked(secrets.trim_cut_end("is abcdabcd")), "is [masked LOOP]");
    assert_eq!(secrets.masked(secrets.trim_cut_start("abcdabcd is")), "[masked LOOP] is");
}

#[test]
fn an_error_that_is_cut_inside_a_secret_shows_none_of_it() {
    let message = format!("{}a-made-up-key界{}", ".".repeat(1_988), ".".repeat(100));
    let output = ToolOutput::from(tool_error(message)).masked(&nested_secrets()).finish(Budget::default());
    assert_eq!(output.error().unwrap().trim_start_matches('.'), "… [cut]");
}

#[test]
fn a_secret_in_the_name_of_a_field_is_masked() {
    let mut value = json!({"first": 1, "made-up": 2, "last": 3});
    nested_secrets().mask(&mut value);
    assert_eq!(value.to_string(), r#"{"first":1,"[masked INNER]":2,"last":3}"#);
}
