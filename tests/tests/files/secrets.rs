//! A secret is masked before anything is cut, numbered or paged.

use serde_json::{Value, json};
use toolyard_tests::Scratch;

use crate::{Desk, fails, ok};

const KEY: &str = "made-up-0123456789abcdef";
const KEY_OF_TWO_LINES: &str = "first-made-up-half\nsecond-made-up-half";

async fn desk_with_secrets() -> Desk {
    let desk = Desk::local(Scratch::new().unwrap()).await;
    desk.runtime.host().add_secret("KEY", KEY);
    desk.runtime.host().add_secret("LONG_KEY", KEY_OF_TWO_LINES);
    desk
}

#[track_caller]
fn assert_shows_only_a_mask(result: &Value) {
    let text = result.to_string();
    assert!(!text.contains("made-up") && text.contains("[masked"), "{text}");
}

#[tokio::test]
async fn a_cut_line_shows_no_part_of_a_secret() {
    let desk = desk_with_secrets().await;
    desk.put("f", format!("k=1\n{}{KEY}{}\n", ".".repeat(1_985), ".".repeat(50))).await;
    assert_shows_only_a_mask(&ok(desk.read("f").await));
    assert_shows_only_a_mask(&ok(desk.replace("f", "k=1", "k=2").await));
    desk.shell("yes filler | head -c 17000000 >> f").await;
    assert_shows_only_a_mask(&ok(desk.read("f").await));

    desk.put("g", format!("limit = 1\n{}{KEY}{}\n", ".".repeat(985), ".".repeat(50))).await;
    assert_shows_only_a_mask(&fails(desk.replace("g", "limit = 2", "limit = 3").await, "not in the file"));
    assert_shows_only_a_mask(&fails(desk.patch(&["*** Update File: g", "-limit = 2", "+limit = 3"]).await, "hunk 1"));
    desk.finish().await;
}

#[tokio::test]
async fn a_secret_of_several_lines_is_masked_and_later_lines_keep_their_numbers() {
    let desk = desk_with_secrets().await;
    desk.put("f", format!("limit = 1\n{KEY_OF_TWO_LINES}\nend\n")).await;
    assert_eq!(desk.read("f").await["content"], "1|limit = 1\n2|[masked LONG_KEY]\n3|\n4|end");
    assert_eq!(desk.call("read_file", json!({"path": "f", "offset": 3})).await["content"], "3|\n4|end");
    assert_shows_only_a_mask(&fails(desk.replace("f", "limit = 2", "limit = 3").await, "not in the file"));
    assert_shows_only_a_mask(&ok(desk.replace("f", "limit = 1", "limit = 3").await));
    desk.finish().await;
}
