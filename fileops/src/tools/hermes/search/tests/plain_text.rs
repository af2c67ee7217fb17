//! Results as plain text.

use serde_json::{Value, json};
use toolyard_environments::Script;
use toolyard_protocol::estimate_tokens;
use toolyard_registry::ResultFormat;

use super::tree::Tree;
use crate::tools::hermes::search::text::render;

async fn text(tree: &Tree, args: Value) -> String {
    tree.output(tree.caller(), &args, ResultFormat::Text).await.rendered_by(render).to_text()
}

#[tokio::test]
async fn text_is_what_ripgrep_prints() {
    let tree = Tree::new(&[("a.py", b"1\nx\n3\n4\n5\n6\nx \"q\"\n"), ("sub/b.py", b"\tx\n")]).await;
    for (args, options) in [
        (json!({"pattern": "x"}), "--heading -n"),
        (json!({"pattern": "x", "context": 1}), "--heading -n -C1"),
        (json!({"pattern": "x", "output_mode": "count"}), "-c"),
        (json!({"pattern": "x", "output_mode": "files_only"}), "-l"),
    ] {
        let command = format!("cd '{}' && rg --no-config --sort=path {options} x *", tree.path("").display());
        let bare = tree.shell.raw(Script::new(command)).await.unwrap().stdout;
        assert_eq!(text(&tree, args).await, String::from_utf8(bare).unwrap().trim_end());
    }
    assert_eq!(text(&tree, json!({"pattern": "x", "limit": 1})).await, "a.py\n2:x\n[3 in all; go on with offset=1]");
    assert_eq!(text(&tree, json!({"pattern": "absent"})).await, "No matches.");
    assert_eq!(text(&tree, json!({"pattern": "sub", "target": "files"})).await, "sub/");
    tree.end().await;
}

#[tokio::test]
async fn a_page_of_chinese_ends_early_and_says_where_to_go_on() {
    let tree = Tree::new(&[("a", format!("x{}\n", "龘".repeat(499)).repeat(60).as_bytes())]).await;
    let page = text(&tree, json!({"pattern": "x"})).await;
    let shown = page.matches(":x").count();
    assert!(estimate_tokens(&page) < 25_000 && (1..50).contains(&shown), "{shown}");
    assert!(page.ends_with(&format!("[60 in all; go on with offset={shown}]")));
    tree.end().await;
}
