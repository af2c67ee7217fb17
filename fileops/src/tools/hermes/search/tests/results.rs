//! Which files a search covers, and how it orders, counts and pages its results.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use serde_json::{Value, json};

use super::tree::{Tree, column};

#[tokio::test]
async fn ignore_files_hidden_files_and_globs() {
    let tree = Tree::new(&[
        (".ignore", b"old*\n"),
        ("plain/.gitignore", b"*\n"),
        ("repo/.git/info/exclude", b"mine\n"),
        (
            "repo/.gitignore",
            b"build/\r\n*.log\r\n!keep.log\r\n/top\r\n/src/made\r\nsrc/deep/*.o\r\n!.github\r\n[broken\r\n",
        ),
        ("repo/src/.gitignore", b"!b.log\n"),
        ("repo/src/.rgignore", b"!old2\n"),
        ("repo/inner/.git", b"gitdir: elsewhere\n"),
    ])
    .await;
    let found = [
        "plain/a",
        "repo/.github/a",
        "repo/inner/a.log",
        "repo/keep.log",
        "repo/src/b.log",
        "repo/src/old2",
        "repo/src/top",
    ];
    let skipped = [
        "repo/.git/a",
        "repo/.hidden",
        "repo/a.log",
        "repo/build/a",
        "repo/mine",
        "repo/src/made",
        "repo/src/deep/a.o",
        "repo/src/a.log",
        "repo/src/old1",
        "repo/top",
    ];
    found.iter().chain(&skipped).for_each(|path| tree.write(path, "x\n"));
    symlink("plain", tree.path("link")).unwrap();
    assert_eq!(tree.holding_x(".", "").await, json!(found));
    assert_eq!(tree.holding_x("./", "*").await, json!(found));
    assert_eq!(tree.holding_x("repo/src/", "").await, json!(found[4..]));
    assert_eq!(tree.holding_x("repo/build", "").await, json!(["repo/build/a"]));
    assert_eq!(tree.holding_x("link", "").await, json!(["link/a"]));
    assert_eq!(tree.holding_x("repo", "./src/*.log").await, json!(["repo/src/a.log", "repo/src/b.log"]));
    assert_eq!(tree.holding_x(".", "{.hidden,top}").await, json!(["repo/.hidden", "repo/src/top", "repo/top"]));
    assert_eq!(tree.holding_x(".", "**/build/*").await, json!(["repo/build/a"]));
    tree.write(".ci/jobs/a.yml", "x\n");
    for glob in [".ci/jobs/*.yml", "./.ci/**", "**/.ci/*/a.yml", ".ci/{jobs/a,b}.yml"] {
        assert_eq!(tree.holding_x(".", glob).await, json!([".ci/jobs/a.yml"]), "{glob}");
    }
    assert_eq!(tree.holding_x("repo", ".git/*").await, json!([]));
    assert_eq!(tree.holding_x(".", "!repo").await, json!(["plain/a"]));
    assert_eq!(tree.holding_x("repo/a.log", "*.py").await, json!(["repo/a.log"]));
    tree.end().await;
}

#[tokio::test]
async fn files_as_people_save_them() {
    let late_nul = format!("é x\n{}\0", "filler\n".repeat(30_000));
    let long = format!("{}é x", "filler\n".repeat(200_000));
    let tree = Tree::new(&[
        ("bom", "\u{FEFF}é x\n".as_bytes()),
        ("crlf", "a\r\né x\r\nb\r\n".as_bytes()),
        ("empty", b""),
        ("late_nul", late_nul.as_bytes()),
        ("latin1", b"\xE9 x\n"),
        ("long", long.as_bytes()),
        ("nul", "é x\n\0".as_bytes()),
        ("utf16", b"\xFF\xFE\xE9\0 \0x\0\r\0\n\0"),
    ])
    .await;
    let result = tree.search(json!({"pattern": "^é x$"})).await;
    assert_eq!(column(&result, "path"), json!(["bom", "crlf", "latin1", "long", "utf16"]));
    assert_eq!(column(&result, "line"), json!([1, 2, 1, 200_001, 1]));
    assert_eq!(column(&result, "content"), json!(vec!["é x"; 5]));
    let counts = tree.search(json!({"pattern": " x", "output_mode": "count"})).await;
    assert_eq!(counts["counts"], json!({"bom": 1, "crlf": 1, "latin1": 1, "long": 1, "utf16": 1}));
    assert_eq!(tree.search(json!({"pattern": r"\r$", "path": "crlf"})).await["total_count"], 3);
    assert_eq!(tree.search(json!({"pattern": "", "path": "crlf"})).await["total_count"], 3);
    assert_eq!(tree.holding_x("late_nul", "").await, json!(["late_nul"]));
    tree.end().await;
}

#[tokio::test]
async fn odd_names_and_patterns_stay_text() {
    let names = ["#a", "$(touch b)", "-", "-n", "a\nb", "a:1:c", "it's 目录/*", "z <==", "~"];
    let tree = Tree::new(&names.map(|name| (name, &b"x `a` 'b'\n==> /dev/null <==\n"[..]))).await;
    assert_eq!(column(&tree.search(json!({"pattern": "`a` 'b'|--"})).await, "path")[4], "a\nb");
    let mut listed = tree.search(json!({"pattern": "*", "target": "find"})).await["files"].as_array().unwrap().clone();
    listed.sort_by_key(|name| name.as_str().unwrap().replace("./", ""));
    assert_eq!(json!(listed), tree.holding_x(".", "").await);
    assert_eq!(json!(listed[..8]), json!(names[..8]));
    assert_eq!(listed[8], "./~");
    assert_eq!(tree.holding_x(".", "#*").await, json!(["#a"]));
    tree.end().await;
}

#[tokio::test]
async fn pages_join_up_and_totals_are_true() {
    let tree = Tree::new(&[]).await;
    (0..300).for_each(|number| {
        tree.write(&format!("d{}/f{number:03}", number % 7), format!("x{}\ny\nx\n", "w".repeat(480)))
    });
    let mut offset = json!(0);
    let mut rows = Vec::new();
    while !offset.is_null() {
        let page = tree.search(json!({"pattern": "x", "offset": offset, "limit": 9_999})).await;
        assert_eq!(
            (&page["total_count"], &page["truncated"]),
            (&json!(600), &json!(page.get("next_offset").is_some()))
        );
        assert!(page.to_string().len() < 100_000);
        rows.extend(page["matches"].as_array().unwrap().iter().map(|row| format!("{} {}", row["path"], row["line"])));
        offset = page["next_offset"].clone();
    }
    assert!(rows.len() == 600 && rows.is_sorted_by(|first, second| first < second));
    let counts = json!({"total_count": 600, "counts": {"d0/f007": 2}, "truncated": true, "next_offset": 2});
    assert_eq!(tree.search(json!({"pattern": "x", "output_mode": "count", "offset": 1, "limit": 1})).await, counts);
    let past_the_end = json!({"total_count": 600, "matches": [], "truncated": false});
    assert_eq!(tree.search(json!({"pattern": "x", "offset": u64::MAX})).await, past_the_end);
    tree.end().await;
}

#[tokio::test]
async fn context_lines_are_marked_and_not_counted() {
    let tree = Tree::new(&[("a", b"1\nx\nx\n4\n5\n6\n--\nx"), ("b", b"x\n")]).await;
    let all = tree.search(json!({"pattern": "x", "context": 1})).await;
    assert_eq!((column(&all, "line"), &all["total_count"]), (json!([1, 2, 3, 4, 7, 8, 1]), &json!(4)));
    assert_eq!(column(&all, "context"), json!([true, null, null, true, true, null, null]));
    let second = tree.search(json!({"pattern": "x", "context": 1, "offset": 1, "limit": 1})).await;
    assert_eq!((column(&second, "line"), column(&second, "context")), (json!([2, 3, 4]), json!([true, null, true])));
    tree.end().await;
}

#[tokio::test]
async fn a_match_shows_wherever_it_is_in_a_long_line() {
    let tree = Tree::new(&[]).await;
    let line = |(before, after)| format!("{}needle{}\r\n", "界".repeat(before), "😀".repeat(after));
    tree.write("a", [(0, 90_000), (90_000, 0), (90_000, 90_000), (400, 95), (400, 94)].map(line).concat());
    let result = tree.search(json!({"pattern": "needle"})).await;
    let shape = |row: &Value| {
        let text = row["content"].as_str().unwrap();
        assert!(text.contains("needle") && !text.contains('\u{FFFD}') && text.chars().count() == 500, "{text}");
        (text.starts_with('…'), text.ends_with('…'))
    };
    let shapes: Vec<_> = result["matches"].as_array().unwrap().iter().map(shape).collect();
    assert_eq!(shapes, [(false, true), (true, false), (true, true), (true, false), (false, false)]);
    tree.end().await;
}

#[tokio::test]
async fn names_come_newest_first() {
    let tree = Tree::new(&[]).await;
    for (path, seconds) in [("a.txt", 10), ("sub/b.txt", 30), ("sub/c.txt", 10), ("my_config.py", 20)] {
        tree.write(path, "\0");
        fs::File::open(tree.path(path))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH + Duration::from_secs(seconds))
            .unwrap();
    }
    for (args, wanted) in [
        (json!({"pattern": "*.txt"}), json!(["sub/b.txt", "a.txt", "sub/c.txt"])),
        (json!({"pattern": "config.py"}), json!(["my_config.py"])),
        (json!({"pattern": "sub/*", "file_glob": "c*"}), json!(["sub/c.txt"])),
        (json!({"pattern": "*", "offset": 1, "limit": 2}), json!(["my_config.py", "a.txt"])),
        (json!({"pattern": "*.rs"}), json!([])),
    ] {
        let mut args = args;
        args["target"] = "files".into();
        assert_eq!(tree.search(args).await["files"], wanted);
    }
    tree.end().await;
}

#[tokio::test]
async fn credential_stores_do_not_leak() {
    let tree = Tree::new(&[("app/.env", b"x=made-up\n"), ("app/.env.example", b"x=\n")]).await;
    symlink("app/.env", tree.path("link")).unwrap();
    ["app/.env.local", "../home/auth.json", "../home/mcp-tokens/a.json", "../home/notes"]
        .into_iter()
        .for_each(|path| tree.write(path, "x=made-up\n"));
    assert_eq!(tree.holding_x("../home", "*").await, json!(["../home/notes"]));
    assert_eq!(tree.holding_x(".", ".env*").await, json!(["app/.env.example"]));
    assert_eq!(
        tree.search(json!({"pattern": "made", "file_glob": ".env", "output_mode": "count"})).await["total_count"],
        0
    );
    for path in ["app/.env", "link"] {
        tree.refuses(json!({"pattern": "x", "path": path}), "credential").await;
    }
    tree.end().await;
}

#[tokio::test]
async fn bad_input_is_named() {
    let tree = Tree::new(&[("a", b"a/b\n")]).await;
    tree.refuses(json!({"pattern": "open("}), "regular expression").await;
    tree.refuses(json!({"pattern": "a\0"}), "NUL").await;
    tree.refuses(json!({"pattern": "a", "file_glob": "{a"}), "glob").await;
    tree.refuses(json!({"pattern": "a", "path": "src/*.py"}), "file_glob").await;
    tree.refuses(json!({"pattern": "a", "path": "/dev/null"}), "device").await;
    // Ripgrep 13 rejects this escape, and later versions take it.
    assert_eq!(tree.search_as(tree.caller(), &json!({"pattern": r"a\/b"})).await["total_count"], 1);
    tree.end().await;
}

#[tokio::test]
async fn without_ripgrep_huge_ignored_or_binary_files_cost_little() {
    let tree = Tree::new(&[(".ignore", b"big\n"), ("a", b"x\n"), ("weights", b"")]).await;
    fs::File::create(tree.path("weights")).unwrap().set_len(1 << 30).unwrap();
    tree.write("big/log", "x\n".repeat(17 << 20));
    assert_eq!(
        tree.search(json!({"pattern": "x", "output_mode": "count"})).await,
        json!({"total_count": 1, "counts": {"a": 1}, "truncated": false})
    );
    let result = tree.search_as(tree.caller_in(""), &json!({"pattern": "x", "path": "big/log"})).await;
    assert!(result["warning"].as_str().unwrap().contains("big/log"), "{result}");
    tree.end().await;
}

#[tokio::test]
async fn a_stuck_search_times_out_or_is_cancelled() {
    let tree = Tree::new(&[("bin/rg", b"#!/bin/sh\nexec /bin/sleep 50\n")]).await;
    fs::set_permissions(tree.path("bin/rg"), fs::Permissions::from_mode(0o755)).unwrap();
    let args = json!({"pattern": "x"});
    let programs = tree.path("bin").display().to_string();
    let mut impatient = tree.caller_in(&programs);
    impatient.time_limit = Duration::from_millis(300);
    let late = tree.search_as(impatient, &args).await;
    assert!(late["error"].as_str().unwrap().contains("took over"), "{late}");
    let cancel = async { tree.context.cancellation().cancel() };
    let (cancelled, ()) = tokio::join!(biased; tree.search_as(tree.caller_in(&programs), &args), cancel);
    assert_eq!(cancelled["error"], "The search was cancelled.");
    tree.end().await;
}

#[tokio::test]
async fn a_file_glob_may_be_a_bare_extension_or_a_list_of_them() {
    let tree = Tree::new(&[("a.py", b"x"), ("b.ts", b"x"), ("c.md", b"x"), ("d,e", b"x")]).await;
    assert_eq!(tree.holding_x(".", ".py").await, json!(["a.py"]));
    assert_eq!(tree.holding_x(".", "*.py, *.ts").await, json!(["a.py", "b.ts"]));
    assert_eq!(tree.holding_x(".", "d,e").await, json!(["d,e"]));
    tree.end().await;
}

#[tokio::test]
async fn a_secret_is_masked_before_its_line_is_cut() {
    const SECRET: &str = "made-up-0123456789-abcdefghij";
    let tree = Tree::new(&[]).await;
    tree.context.host().add_secret("KEY", SECRET);
    // The secret lies across each end of what is shown, and across each end of what is read.
    for distance in (120..160).chain(320..360).chain(1_990..2_050).step_by(7) {
        let gap = "_".repeat(distance);
        let margin = "#".repeat(3_000);
        tree.write(&format!("f{distance}"), format!("{margin}{SECRET}{gap}needle{gap}{SECRET}{margin}\n"));
    }
    let result = tree.search(json!({"pattern": "needle"})).await;
    let shown = column(&result, "content").to_string();
    assert!(shown.contains("[masked KEY]") && shown.matches("needle").count() == 20, "{shown}");
    for start in 0..=SECRET.len() - 4 {
        assert!(!shown.contains(&SECRET[start..start + 4]), "{shown}");
    }
    tree.end().await;
}
