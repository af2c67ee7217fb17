//! `read_file`, and what is no file to read.

use serde_json::json;
use toolyard_tests::{Scratch, program};

use crate::{Desk, fails, ok};

/// The device is there only for a user who may make one.
#[tokio::test]
async fn pipes_devices_and_other_obstacles_are_refused_by_every_tool() {
    let desk = Desk::new().await;
    let devices = desk.shell("mkfifo pipe; mknod zero c 1 5 2>/dev/null; ln -s pipe link; ls").await;
    desk.shell("mkdir folder; touch plain; ln -s circle circle").await;
    let before = desk.shell("ls -lA").await;
    let others = [("folder", "is a directory"), ("plain/f", "not a directory"), ("circle", "circle"), ("", "A path")];
    for (path, cause) in devices.split_whitespace().map(|path| (path, "pipe, socket or device")).chain(others) {
        fails(desk.read(path).await, cause);
        fails(desk.write(path, "x").await, cause);
        fails(desk.replace(path, "x", "y").await, cause);
    }
    assert_eq!(desk.shell("ls -lA").await, before);
    desk.finish().await;
}

#[tokio::test]
async fn pages_join_up_to_the_whole_file() {
    let desk = Desk::new().await;
    desk.shell("seq -f '%0300g' 1000 > f").await;
    let (mut text, mut offset) = (String::new(), json!(1));
    while !offset.is_null() {
        let page = ok(desk.call("read_file", json!({"path": "f", "offset": offset, "line_numbers": false})).await);
        assert!(page["truncated"] == false || page["truncated_by"] == "characters");
        text.push_str(page["content"].as_str().unwrap());
        offset = page["next_offset"].clone();
    }
    assert!(text == (1..=1000).map(|number| format!("{number:0300}\n")).collect::<String>());
    desk.finish().await;
}

#[tokio::test]
async fn the_settings_size_a_page() {
    let config = "file_read_max_chars = 1000\n[tool_output]\nmax_lines = 2\nmax_line_length = 100\n";
    let desk = Desk::local(Scratch::new().unwrap().with_config(config).unwrap()).await;
    desk.put("f", format!("{}\nb\nc\n", "é".repeat(101))).await;
    let page = desk.read("f").await;
    assert_eq!(page["content"], format!("1|{}… [line truncated]\n2|b", "é".repeat(100)));
    assert_eq!((&page["next_offset"], &page["truncated_lines"]), (&json!(3), &json!(1)));
    desk.finish().await;
}

#[tokio::test]
async fn an_image_is_attached() {
    let desk = Desk::new().await;
    desk.put("picture", b"\x89PNG\r\n\x1a\n\0\0").await;
    let output = desk.runtime.call("read_file", json!({"path": "picture"})).await;
    assert_eq!((&output.value["is_image"], output.attachments.len()), (&json!(true), 1));
    desk.finish().await;
}

#[tokio::test]
async fn documents_are_read_as_text_and_not_overwritten_with_it() {
    let Some(_) = program("python3") else { return };
    let desk = Desk::local(Scratch::new().unwrap()).await;
    let cell = json!({"cell_type": "code", "source": ["a = 1\n", "a"], "outputs": [{"data": {"text/plain": ["1"]}}]});
    desk.put("a.ipynb", json!({ "cells": [cell] }).to_string()).await;
    desk.shell("mkdir -p word xl/_rels").await;
    for (part, xml) in [
        (
            "word/document.xml",
            "<w:d><w:p><w:t>R&amp;D</w:t></w:p><w:tr><w:tc><w:p><w:t>a</w:t></w:p></w:tc><w:tc><w:p><w:t>b</w:t></w:p></w:tc></w:tr></w:d>",
        ),
        ("xl/workbook.xml", r#"<w><sheet name="Costs" r:id="r1"/></w>"#),
        ("xl/_rels/workbook.xml.rels", r#"<r><Relationship Id="r1" Target="s.xml"/></r>"#),
        ("xl/sharedStrings.xml", "<s><si><t>rent</t></si></s>"),
        ("xl/styles.xml", r#"<s><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></s>"#),
        ("xl/s.xml", r#"<s><row><c r="A1" t="s"><v>0</v></c><c r="C1" s="1"><v>45292</v></c></row></s>"#),
    ] {
        desk.put(part, xml).await;
    }
    desk.shell("python3 -m zipfile -c a.docx word && python3 -m zipfile -c a.xlsx xl").await;
    for (path, text) in [
        ("a.ipynb", "1|# %% cell 1 (code)\n2|a = 1\n3|a\n4|# output:\n5|1"),
        ("a.docx", "1|R&D\n2|a\tb"),
        ("a.xlsx", "1|# Sheet: Costs\n2|rent\t\t2024-01-01"),
    ] {
        let page = desk.read(path).await;
        assert_eq!((&page["content"], &page["extracted_document"]), (&json!(text), &json!(true)), "{page}");
        fails(desk.write(path, "plain text").await, "would destroy the document");
    }
    desk.finish().await;
}
