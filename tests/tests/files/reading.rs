//! `read_file`, and what is no file to read.

use serde_json::json;
use toolyard_tests::Scratch;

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
    desk.shell("printf '%0300d\\n' {1..1000} > f").await;
    let mut text = String::new();
    let mut offset = json!(1);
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
async fn a_directory_is_listed_in_pages() {
    let desk = Desk::new().await;
    desk.shell("mkdir b; touch .hidden a 'c d'").await;
    assert_eq!(fails(desk.read(".").await, "is a directory")["entries"], json!([".hidden", "a", "b/", "c d"]));
    let page = desk.call("read_file", json!({"path": "./", "offset": 2, "limit": 2})).await;
    assert_eq!(fails(page, "Entries 2 to 3 of 4. Go on with offset=4")["entries"], json!(["a", "b/"]));
    assert_eq!(fails(desk.read("b").await, "is empty")["entries"], json!([]));
    desk.finish().await;
}

#[tokio::test]
async fn a_guessed_encoding_is_called_a_guess_when_it_is_read_and_when_it_is_relied_on() {
    let desk = Desk::new().await;
    desk.put("f", b"caf\xe9 = 1\n").await;
    let page = desk.read("f").await;
    assert_eq!((&page["encoding"], &page["encoding_guessed"]), (&json!("windows-1252"), &json!(true)));
    assert!(ok(desk.replace("f", "1", "2").await)["_warning"].is_null());
    assert!(ok(desk.replace("f", "2", "ü").await)["_warning"].as_str().unwrap().contains("guess"));
    desk.put("f", b"# coding: latin-1\ncaf\xe9 = 1\n").await;
    assert!(desk.read("f").await["encoding_guessed"].is_null());
    desk.finish().await;
}
