//! Results that are over their budget.

use serde_json::{Map, Value, json};
use toolyard_protocol::{Attachment, Budget, tool_result};

fn fitted(value: Value, chars: usize) -> Value {
    let output = tool_result(value).finish(Budget::default().chars(chars));
    assert!(output.to_json().chars().count() <= chars, "{}", output.to_json());
    output.value
}

#[test]
fn a_result_at_its_budget_is_untouched() {
    let value = json!({"a": "界".repeat(992)});
    assert_eq!(fitted(value.clone(), 1_000), value);
}

#[test]
fn a_long_string_keeps_both_ends_and_its_neighbours() {
    let value = fitted(json!({"output": format!("FIRST{}LAST", "\u{1}界\n".repeat(9_000)), "exit_code": 3}), 2_000);
    let output = value["output"].as_str().unwrap();
    assert!(output.starts_with("FIRST") && output.ends_with("LAST"));
    assert_eq!(value["exit_code"], 3);
    assert!(value["omitted"][0].as_str().unwrap().ends_with("characters from the middle of output"));
}

#[test]
fn a_long_list_keeps_its_first_items_and_counts_the_rest() {
    let value = fitted(json!({"data": {"rows": (0..5_000).collect::<Vec<_>>()}}), 1_000);
    let kept = value["data"]["rows"].as_array().unwrap().len();
    assert!(kept > 100);
    assert_eq!(value["omitted"], json!([format!("the last {} of 5000 items of data.rows", 5_000 - kept)]));
}

#[test]
fn every_shape_fits_and_a_failure_stays_one() {
    let wide = |size: usize| (0..400).map(|n| (format!("k{n}"), "x".repeat(size).into())).collect::<Map<_, _>>();
    let long_key = Map::from_iter([("k".repeat(9_000), json!("v".repeat(9_000)))]);
    for bulk in [wide(5).into(), wide(900).into(), long_key.into(), json!([["y".repeat(9_000)], "z".repeat(9_000)])] {
        for chars in [500, 3_000] {
            assert!(fitted(bulk.clone(), chars)["omitted"].is_array());
            assert_eq!(fitted(json!({"bulk": bulk, "error": "no"}), chars)["error"], "no");
        }
    }
}

#[test]
fn attachments_have_a_budget_of_their_own() {
    let image = |size| Attachment::Image { media_type: "image/png".into(), data: vec![0; size] };
    let output = tool_result(json!({})).attach(image(600)).attach(image(600)).attach(image(400));
    let output = output.finish(Budget::default().chars(500).attachment_bytes(1_000));
    assert_eq!(output.attachments, [image(600), image(400)]);
    assert_eq!(output.value, json!({"omitted": ["1 attachment(s) over the limit of 1000 bytes"]}));
}
