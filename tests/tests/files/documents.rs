//! Documents, notebooks and images, through the tools. The readers' own tests are in `fileops/src/documents`.

use serde_json::json;

use crate::{Desk, fails, ok};

const PDF: &[u8] = include_bytes!("../../../fileops/tests/samples/reportlab.pdf");
const LOCKED_PDF: &[u8] = include_bytes!("../../../fileops/tests/samples/pypdf-password.pdf");
const WORKBOOK: &[u8] = include_bytes!("../../../fileops/tests/samples/openpyxl.xlsx");
/// One white pixel.
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\xFF\xFF\xFF\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

fn notebook(source: &[&str]) -> String {
    let cell = json!({"cell_type": "code", "source": source, "outputs": [{"data": {"text/plain": ["1"]}}]});
    json!({ "cells": [cell] }).to_string()
}

#[tokio::test]
async fn an_image_is_attached_whatever_its_name_unless_it_is_damaged() {
    let desk = Desk::new().await;
    desk.put("picture", GIF).await;
    let output = desk.runtime.call("read_file", json!({"path": "picture"})).await;
    assert_eq!((&output.value["is_image"], output.attachments.len()), (&json!(true), 1));

    desk.put("cut.gif", &GIF[..24]).await;
    let output = desk.runtime.call("read_file", json!({"path": "cut.gif"})).await;
    assert!(output.attachments.is_empty());
    assert_eq!(fails(output.value, "damaged")["is_image"], true);
    desk.finish().await;
}

#[tokio::test]
async fn documents_are_read_as_text_and_not_overwritten_with_it() {
    let desk = Desk::new().await;
    for (path, bytes, start) in [
        ("a.ipynb", notebook(&["a = 1\n", "a"]).as_bytes(), "1|# %% cell 1 (code)\n2|a = 1\n3|a\n4|# output:\n5|1"),
        ("a.xlsx", WORKBOOK, "1|# Sheet: R&D\n2|when\tstarts"),
        ("download", PDF, "1|# Page 1\n2|Torque is 42 Nm"),
    ] {
        desk.put(path, bytes).await;
        let page = ok(desk.read(path).await);
        assert!(page["content"].as_str().unwrap().starts_with(start) && page["extracted_document"] == true, "{page}");
        fails(desk.write(path, "plain text").await, "would destroy the document");
        assert_eq!(desk.bytes(path).await, bytes);
    }
    desk.finish().await;
}

#[tokio::test]
async fn what_cannot_be_read_of_a_document_is_named() {
    let desk = Desk::new().await;
    desk.put("a.pdf", PDF).await;
    assert!(desk.read("a.pdf").await["hint"].as_str().unwrap().contains("no text on page 2"));
    desk.put("locked.pdf", LOCKED_PDF).await;
    fails(desk.read("locked.pdf").await, "password");
    desk.put("cut.xlsx", &WORKBOOK[..3_000]).await;
    fails(desk.read("cut.xlsx").await, "damaged");
    desk.finish().await;
}

#[tokio::test]
async fn a_notebook_is_edited_by_the_lines_that_were_shown() {
    let desk = Desk::new().await;
    desk.put("n.ipynb", notebook(&["a = 1\n", "a"])).await;
    let result = ok(desk.replace("n.ipynb", "1", "\"one\"\nb = 2").await);
    assert!(result["diff"].as_str().unwrap().contains("-a = 1\n+a = \"one\"\n+b = 2\n"), "{result}");
    assert_eq!(desk.bytes("n.ipynb").await, notebook(&["a = \"one\"\n", "b = 2\n", "a"]).as_bytes());
    fails(desk.replace("n.ipynb", "# output:\n1", "# output:\n2").await, "output");
    desk.finish().await;
}
