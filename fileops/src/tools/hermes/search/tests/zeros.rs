//! A zero is never silent: the search finds the thing, or says what was skipped or what would match.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::tree::{Tree, column};

fn names(pattern: &str) -> Value {
    json!({"pattern": pattern, "target": "files"})
}

/// Checks that a search finds nothing, and that its hint has these words and names this file.
async fn assert_hint(tree: &Tree, args: Value, words: &str, path: &str) {
    let result = tree.search(args.clone()).await;
    let hint = result["hint"].as_str().unwrap_or_default();
    assert!(result["total_count"] == 0 && hint.contains(words) && hint.contains(path), "{args}: {result}");
}

#[tokio::test]
async fn skipped_files_that_match_are_named() {
    let tree = Tree::new(&[
        (".ignore", b"build\n"),
        (".github/ci.yml", b"node-version\n"),
        ("build/out.js", b"compiled\n"),
        ("../store/plan.md", b"roadmap\n"),
        ("blob", b"\0\0\0\x01\x02\x03\x04\0\0\xff\xfe\x05\x06 magic \0\0\0\0\x01\x02"),
        (".env", b"TOKEN=made-up\n"),
    ])
    .await;
    symlink("../store", tree.path("notes")).unwrap();
    symlink(".", tree.path("circle")).unwrap();
    symlink(".env", tree.path("settings")).unwrap();
    for (text, name, words, path) in [
        ("node-version", "*.yml", "Hidden", ".github/ci.yml"),
        ("compiled", "*.js", "Ignored", "build/out.js"),
        ("roadmap", "*.md", "links", "notes/plan.md"),
    ] {
        assert_hint(&tree, json!({"pattern": text}), words, path).await;
        assert_hint(&tree, names(name), words, path).await;
    }
    assert_hint(&tree, json!({"pattern": "magic"}), "Binary", "blob").await;
    assert_hint(&tree, json!({"pattern": "NODE-version"}), "letter case", ".github/ci.yml").await;
    for pattern in ["absent", "made-up"] {
        let nothing = json!({"total_count": 0, "matches": [], "truncated": false});
        assert_eq!(tree.search(json!({"pattern": pattern})).await, nothing);
    }
    tree.end().await;
}

#[tokio::test]
async fn a_wider_search_that_runs_out_of_time_says_what_was_not_searched() {
    let tree = Tree::new(&[("a", b"a\n")]).await;
    let mut caller = tree.caller_in("/nonexistent");
    caller.side_search_time = std::time::Duration::ZERO;
    let result = tree.search_as(caller, &json!({"pattern": "absent"})).await;
    assert!(result["hint"].as_str().unwrap().contains("were not searched"), "{result}");
    tree.end().await;
}

#[tokio::test]
async fn a_pattern_that_nearly_matches_is_told_how() {
    let tree = Tree::new(&[("src/a.py", "class HTTPClient:\n    f(a[0])\n# cafe\u{301}\n".as_bytes())]).await;
    for (args, words) in [
        (json!({"pattern": "httpclient"}), "letter case"),
        (json!({"pattern": "f(a[0])"}), "plain text"),
        (json!({"pattern": "café"}), "accents"),
        (json!({"pattern": r"Client:\s+f"}), "across lines"),
        (json!({"pattern": "class", "file_glob": "py"}), "file_glob"),
        (json!({"pattern": "class", "file_glob": "src"}), "file_glob"),
        (json!({"pattern": "class", "file_glob": r".*\.py$", "output_mode": "count"}), "file_glob"),
    ] {
        assert_hint(&tree, args, words, "src/a.py").await;
    }
    tree.end().await;
}

#[tokio::test]
async fn a_name_that_nearly_matches_is_shown() {
    let tree = Tree::new(&[("src/billing/Invoice_model.py", b""), ("Shot 9.15\u{202f}PM.png", b"")]).await;
    for pattern in ["Invoice", "invoice_model.py", "*.PY", "src/*.py", "billing/*.py"] {
        assert_hint(&tree, names(pattern), "glob", "src/billing/Invoice_model.py").await;
    }
    for pattern in [r".*\.py$", r"^Invoice_\w+\.py$", "model|view"] {
        assert_hint(&tree, names(pattern), "regular expression", "Invoice_model.py").await;
    }
    assert_hint(&tree, names("*9.15 PM.png"), "come close", "Shot 9.15\u{202f}PM.png").await;
    let nowhere = tree.path("nowhere").display().to_string();
    assert_hint(&tree, names(&format!("{nowhere}/*.py")), "does not exist", &nowhere).await;
    assert_eq!(tree.search(names("*.rs")).await.get("hint"), None);
    tree.end().await;
}

#[tokio::test]
async fn a_glob_finds_what_it_spells_out() {
    let files = ["app/[id]/page.tsx", "app/[[...slug]]/[my-id].ts", "re\u{301}sume\u{301}/cv.md", "../store/plan.md"];
    let tree = Tree::new(&files.map(|path| (path, &b"x\n"[..]))).await;
    symlink("../store", tree.path("notes")).unwrap();
    let absolute = |path: &str| tree.path(path).display().to_string();
    for (glob, found) in [
        ("app/[id]/*.tsx".into(), files[0].into()),
        ("**/[id]/page.[jt]sx".into(), files[0].into()),
        (r"app/\[id\]/*".into(), files[0].into()),
        ("app/[[...slug]]/[my-id].ts".into(), files[1].into()),
        ("résumé/*".into(), files[2].into()),
        ("notes/*.md".into(), "notes/plan.md".into()),
        ("../store/*.md".into(), files[3].into()),
        (absolute("app/**/*.tsx"), absolute(files[0])),
        (absolute(files[0]), absolute(files[0])),
    ] {
        assert_eq!(tree.search(names(&glob)).await["files"], json!([found]), "{glob}");
        assert_eq!(tree.holding_x(".", &glob).await, json!([found]), "{glob}");
    }
    assert_eq!(tree.holding_x("app", "app/**/*.tsx").await, json!([files[0]]));
    assert_eq!(tree.holding_x("résumé", "").await, json!([absolute(files[2])]));
    tree.end().await;
}

#[tokio::test]
async fn folders_are_listed_beside_files() {
    let tree =
        Tree::new(&[(".ignore", b"old\n"), ("src/index.ts", b""), ("src/widgets/deep/b.ts", b""), ("old/a", b"")])
            .await;
    std::fs::create_dir(tree.path("src/empty")).unwrap();
    let listing = tree.search(names("src/*")).await;
    assert_eq!(listing["files"], json!(["src/index.ts"]));
    assert_eq!(listing["directories"], json!(["src/empty/", "src/widgets/"]));
    for pattern in ["deep", "**/deep", "deep/", "src/*/deep"] {
        assert_eq!(tree.search(names(pattern)).await["directories"], json!(["src/widgets/deep/"]), "{pattern}");
    }
    let all = json!(["src/", "src/empty/", "src/widgets/", "src/widgets/deep/"]);
    assert_eq!(tree.search(names("*")).await["directories"], all);
    tree.end().await;
}

#[tokio::test]
async fn a_pattern_may_span_lines() {
    let text = "@cached\ndef load():\n    pass\ndef other():\n";
    let tree = Tree::new(&[]).await;
    for (name, ending) in [("cr", "\r"), ("crlf", "\r\n"), ("lf", "\n")] {
        tree.write(name, text.replace('\n', ending));
    }
    for pattern in
        [r"@cached\ndef load", "@cached\ndef load", r"cached\r?\ndef", r"(?s)@cached.*?load", r"d[\r\n]+def l"]
    {
        let result = tree.search(json!({"pattern": pattern, "file_glob": "*lf"})).await;
        assert_eq!(
            column(&result, "content"),
            json!(["@cached", "def load():", "@cached", "def load():"]),
            "{pattern}"
        );
    }
    let counts = tree.search(json!({"pattern": r"^@cached\ndef", "output_mode": "count"})).await;
    assert_eq!(counts["counts"], json!({"cr": 2, "crlf": 2, "lf": 2}));
    assert_eq!(tree.search(json!({"pattern": r"def[^\n]*\s*pass", "path": "lf"})).await["total_count"], 0);
    tree.end().await;
}

#[tokio::test]
async fn a_file_is_searched_as_it_is_read() {
    let japanese = "/* 注文の前に在庫を確認する。足りない場合はエラーを返します。 */\ntotal 1\n";
    let wide: Vec<u8> = "wide words\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let log = format!("{}a\0b crashed\n", "an ordinary line\n".repeat(50));
    let tree = Tree::new(&[
        ("cr", b"heading\rtotal 2\rtotal 3\r"),
        ("latin1", b"un caf\xE9 pay\xE9\n"),
        ("log", log.as_bytes()),
        ("sjis", &encoding_rs::SHIFT_JIS.encode(japanese).0),
        ("utf8", japanese.as_bytes()),
        ("wide", &wide),
    ])
    .await;
    let found = async |pattern: &str| {
        let result = tree.search(json!({"pattern": pattern})).await;
        let rows = result["matches"].as_array().unwrap().iter();
        rows.map(|row| format!("{}:{}", row["path"].as_str().unwrap(), row["line"])).collect::<Vec<_>>()
    };
    assert_eq!(found("在庫を確認").await, ["sjis:1", "utf8:1"]);
    for pattern in ["^total", "total", r"\d$"] {
        assert_eq!(found(pattern).await, ["cr:2", "cr:3", "sjis:2", "utf8:2"], "{pattern}");
    }
    assert_eq!(found("caf. pay").await, ["latin1:1"]);
    assert_eq!(found("crashed").await, ["log:51"]);
    assert_eq!(found("wide words").await, ["wide:1"]);
    assert_eq!(column(&tree.search(json!({"pattern": "un caf"})).await, "content"), json!(["un café payé"]));
    assert_eq!(tree.search(json!({"pattern": "total", "output_mode": "count"})).await["total_count"], 4);
    tree.end().await;
}

#[tokio::test]
async fn a_legacy_file_is_named_also_when_something_else_is_in_the_way() {
    let tree = Tree::new(&[("menu", b"un caf\xE9 pay\xE9\n"), (".old", b"une cr\xE8me br\xFBl\xE9e\n")]).await;
    assert_hint(&tree, json!({"pattern": "CAFÉ"}), "letter case", "menu").await;
    assert_hint(&tree, json!({"pattern": "crème"}), "Hidden", ".old").await;
    tree.end().await;
}

#[tokio::test]
async fn documents_are_named_as_not_searched() {
    let tree = Tree::new(&[("specs/Pump.DOCX", b"PK\x03\x04\0\0\x01\x02"), ("a.py", b"pass\n")]).await;
    for path in [".", "specs/Pump.DOCX"] {
        assert_hint(&tree, json!({"pattern": "torque", "path": path}), "read_file", "specs/Pump.DOCX").await;
    }
    assert_eq!(tree.search(json!({"pattern": "torque", "file_glob": "*.py"})).await.get("hint"), None);
    tree.end().await;
}

#[tokio::test]
async fn other_ways_to_write_alternatives_and_braces_are_understood() {
    let tree = Tree::new(&[("{{name}}/a.py", b"x\n")]).await;
    assert_hint(&tree, json!({"pattern": r"x\|y"}), "plain |", "a.py").await;
    for glob in ["*.py *.md", "*.md|*.py", "*.md; *.py", "{{name}}/*.py"] {
        assert_eq!(tree.search(names(glob)).await["files"], json!(["{{name}}/a.py"]), "{glob}");
        assert_eq!(tree.holding_x(".", glob).await, json!(["{{name}}/a.py"]), "{glob}");
    }
    tree.end().await;
}
