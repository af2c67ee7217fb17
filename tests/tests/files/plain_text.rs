//! The results of the file tools as plain text.

use serde_json::{Value, json};
use toolyard::protocol::estimate_tokens;
use toolyard::registry::ResultFormat;

use crate::Desk;

impl Desk {
    async fn text(&self, tool: &str, arguments: Value) -> String {
        self.runtime.context().with_results(ResultFormat::Text).invoke(tool, arguments).await.to_text()
    }
}

#[tokio::test]
async fn a_read_is_its_lines_and_one_line_for_what_is_unusual() {
    let desk = Desk::new().await;
    desk.put("f", "say \"a\"\n\tb\\n\n").await;
    assert_eq!(desk.text("read_file", json!({"path": "f"})).await, "1|say \"a\"\n2|\tb\\n");
    assert_eq!(desk.text("read_file", json!({"path": "f", "line_numbers": false})).await, "say \"a\"\n\tb\\n\n");
    let first_line = desk.text("read_file", json!({"path": "f", "limit": 1})).await;
    assert_eq!(first_line, "1|say \"a\"\n[Lines 1 to 1 of 2. Go on with offset=2.]");
    desk.shell("mkdir sub").await;
    let listing = format!("Error: {} is a directory. It has 2 entries.\nf\nsub/", desk.folder);
    assert_eq!(desk.text("read_file", json!({"path": "."})).await, listing);
    desk.finish().await;
}

#[tokio::test]
async fn an_edit_is_its_diff_and_a_write_is_one_line() {
    let desk = Desk::new().await;
    assert_eq!(desk.text("write_file", json!({"path": "a.toml", "content": "a  = 1\n"})).await, "Wrote 7 bytes.");
    let replace = async |old: &str, new: &str| {
        desk.text("patch", json!({"path": "a.toml", "old_string": old, "new_string": new})).await
    };
    assert_eq!(replace("1", "2").await, "--- a.toml\n+++ a.toml\n@@ -1,1 +1,1 @@\n-a  = 1\n+a  = 2\n");
    let broken = replace("a = 2", "a = [").await;
    let closing_line = broken.lines().last().unwrap();
    assert!(closing_line.starts_with("[inexact match: whitespace_normalized; syntax error: line 1"), "{broken}");
    let miss = replace("a  = [9", "a  = 7").await;
    assert!(miss.starts_with("Error: ") && miss.ends_with("The closest lines:\n1|a  = ["), "{miss}");
    desk.finish().await;
}

#[tokio::test]
async fn pages_of_chinese_text_stay_under_25000_tokens_and_join_up() {
    let desk = Desk::new().await;
    let line = "读取配置文件并且返回结果".repeat(5);
    desk.shell(&format!("for i in $(seq 400); do echo {line}; done > f; tr -d '\\n' < f > one-line")).await;
    let mut lines = Vec::new();
    while lines.len() < 400 {
        let page = desk.text("read_file", json!({"path": "f", "offset": lines.len() + 1})).await;
        assert!(estimate_tokens(&page) < 25_000);
        lines.extend(page.lines().filter(|line| !line.starts_with("[Lines ")).map(str::to_owned));
    }
    assert!(lines == (1..=400).map(|number| format!("{number}|{line}")).collect::<Vec<_>>());
    let one_line = desk.text("read_file", json!({"path": "one-line", "line_numbers": false})).await;
    assert!(estimate_tokens(&one_line) < 25_000 && one_line.contains("[line truncated]"));
    desk.finish().await;
}
