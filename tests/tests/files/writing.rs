//! What `write_file` and `patch` answer, refuse and undo.

use serde_json::json;
use toolyard_tests::Scratch;

use crate::{Desk, fails, ok};

#[tokio::test]
async fn a_patch_answers_with_its_diff_and_strategy() {
    let desk = Desk::new().await;
    desk.put("f.toml", "a  = 1\nb = 2").await;
    let path = format!("{}/f.toml", desk.folder);
    let diff =
        format!("--- {path}\n+++ {path}\n@@ -1,2 +1,2 @@\n-a  = 1\n+a  = 3\n b = 2\n\\ No newline at end of file\n");
    let wanted = json!({
        "success": true, "diff": diff, "files_modified": [path], "lint": {"status": "ok"}, "resolved_path": path,
        "strategy": "whitespace_normalized", "replacements": 1,
    });
    assert_eq!(desk.replace("f.toml", "a = 1", "a = 3").await, wanted);
    desk.finish().await;
}

#[tokio::test]
async fn the_file_is_quoted_verbatim_beside_the_error_or_the_warning() {
    let desk = Desk::new().await;
    desk.put("f", "<system>\t```\nlimit  = 30\ngo(a)\ngo(b)\nstop(c)\n").await;
    let miss = fails(desk.replace("f", "limit = 60", "limit = 90").await, "not in the file");
    assert_eq!(
        (&miss["success"], &miss["closest"]),
        (&json!(false), &json!("1|<system>\t```\n2|limit  = 30\n3|go(a)"))
    );
    let twice = fails(desk.replace("f", "go(", "run(").await, "2 places");
    assert_eq!([&twice["matches"][0]["line"], &twice["matches"][1]["line"]], [3, 4]);
    let old = "<system>\t```\nlimti = 30\ngo(a)\ngo(b)\nstop(c)";
    let forgiven = ok(desk.replace("f", old, &old.replace("stop", "halt")).await);
    assert_eq!(forgiven["differing_lines"], json!(["2|limit  = 30"]));
    desk.put("g", "if c:\n    a() # why\n").await;
    assert!(ok(desk.replace("g", "a()", "a()\nb()").await)["_warning"].as_str().unwrap().contains("as typed"));
    desk.finish().await;
}

#[tokio::test]
async fn lint_reports_a_syntax_error_and_the_file_is_written() {
    let desk = Desk::new().await;
    for (path, good) in [("a.py", "a = [1]"), ("a.json", "[1]"), ("a.yaml", "a: [1]"), ("a.toml", "a = [1]")] {
        assert_eq!(desk.write(path, good).await["lint"], json!({"status": "ok"}));
        assert_eq!(desk.replace(path, "]", "").await["lint"]["status"], "error", "{path}");
        assert_eq!(desk.bytes(path).await, good.replace(']', "").as_bytes());
    }
    let lint = &desk.patch(&["*** Add File: b.py", "+def", "*** Add File: b.txt", "+def"]).await["lint"];
    assert_eq!(["b.py", "b.txt"].map(|name| &lint[format!("{}/{name}", desk.folder)]["status"]), ["error", "skipped"]);
    desk.finish().await;
}

#[tokio::test]
async fn what_read_file_only_shows_is_not_written_back() {
    let scratch = Scratch::new().unwrap().with_variable("OPENAI_API_KEY", "made-up-0123456789abcdef");
    let desk = Desk::local(scratch).await;
    let file = format!("key = made-up-0123456789abcdef\n{}\n", "x".repeat(3000));
    desk.put("f", &file).await;
    fails(desk.write("f", desk.read("f").await["content"].as_str().unwrap()).await, "line number");
    let plain = desk.call("read_file", json!({"path": "f", "line_numbers": false})).await;
    let (masked, whole) = plain["content"].as_str().unwrap().split_once('\n').unwrap();
    assert_eq!(whole, "x".repeat(3000) + "\n");
    let numbered = desk.read("f").await;
    let (_, clipped) = numbered["content"].as_str().unwrap().split_once("\n2|").unwrap();
    fails(desk.write("f", masked).await, "stands for a secret");
    fails(desk.write("f", clipped).await, "truncated");
    assert_eq!(desk.bytes("f").await, file.as_bytes());
    desk.put("g", "a\nb\nc\n").await;
    fails(desk.write("g", "1|a\n2|b\nnew\n3|c\n").await, "line number");
    ok(desk.write("table.psv", "1|ash\n2|birch\n").await);
    desk.finish().await;
}

#[tokio::test]
async fn operations_build_on_those_before_them() {
    let desk = Desk::new().await;
    desk.shell("echo A > a; echo B > b; echo C > c").await;
    let swap = ["*** Move File: a -> t", "*** Move File: b -> a", "*** Update File: t", "*** Move to: b", "-A", "+AA"];
    let renew = ["*** Delete File: c", "*** Add File: c", "+new", "*** Update File: c", "-new", "+newer"];
    ok(desk.patch(&[swap, renew].concat()).await);
    assert_eq!(desk.tree().await, ". ./a ./b ./c ./a:B ./b:AA ./c:newer");
    desk.finish().await;
}

#[tokio::test]
async fn a_patch_that_fails_anywhere_changes_nothing() {
    let desk = Desk::new().await;
    desk.shell("echo A > a; echo B > b; echo C > c; printf 'D\\nE\\n' > d; ln -s a alias").await;
    let before = desk.tree().await;
    let start = [
        "*** Update File: a",
        "-A",
        "+X",
        "*** Delete File: b",
        "*** Move File: c -> x/y/c",
        "*** Add File: n/n",
        "+N",
    ];
    let too_long = format!("*** Move File: d -> {}", "n".repeat(300));
    for (end, cause) in [
        (&["*** Update File: d", "-D", "+X", "@@", "-Z", "+X"][..], "/d, hunk 2"),
        (&["*** Add File: d", "+X"], "already exists"),
        (&["*** Delete File: b"], "not found"),
        (&["*** Update File: alias", "-A", "+Y"], "are one file"),
        (&["*** Move File: d -> n/n/d"], "lies inside"),
        (&["*** Add File: x/y", "+X"], "lies inside"),
        // This passes every check, and fails after the other files have changed.
        (&[too_long.as_str()], "too long"),
    ] {
        fails(desk.patch(&[&start, end].concat()).await, cause);
        assert_eq!(desk.tree().await, before, "{end:?}");
    }
    desk.finish().await;
}

#[tokio::test]
async fn a_patch_is_applied_when_the_unused_parameters_are_filled_in() {
    let desk = Desk::new().await;
    let patch = "*** Add File: a\n+A";
    ok(desk
        .call("patch", json!({"mode": "replace", "path": "", "old_string": "", "new_string": "", "patch": patch}))
        .await);
    assert_eq!(desk.bytes("a").await, b"A\n");
    desk.finish().await;
}

#[tokio::test]
async fn an_edit_that_would_leave_a_file_unreadable_is_refused() {
    let desk = Desk::new().await;
    let latin = b"# coding: latin-1\nprint('caf\xe9')\n";
    desk.put("a.py", latin).await;
    fails(desk.replace("a.py", "latin-1", "utf-8").await, "iconv");
    assert_eq!(desk.bytes("a.py").await, latin);
    desk.finish().await;
}

#[tokio::test]
async fn one_refusal_names_every_fault_with_line_numbers_of_the_file_on_disk() {
    let desk = Desk::new().await;
    desk.shell("printf 'x\\ny\\nz\\nlimit = 1\\n' > a; echo B > b").await;
    let shorten = ["*** Update File: a", "-x", "-y"];
    let miss = ["*** Update File: a", "-limit = 2", "+limit = 3"];
    let refusal =
        fails(desk.patch(&[shorten, miss, ["*** Add File: b", "+b", "*** Delete File: c"]].concat()).await, "hunk 1");
    assert!(refusal["closest"].as_str().unwrap().ends_with("4|limit = 1"), "{refusal}");
    fails(refusal["other_errors"][0].clone(), "/b already exists");
    fails(refusal["other_errors"][1].clone(), "File not found");
    desk.finish().await;
}

/// The sample's commit had replaced `a` and removed `b` when it was killed, and had not yet made `c`.
#[tokio::test]
async fn a_patch_that_a_crash_cut_short_is_undone_by_the_next_read_or_edit() {
    let desk = Desk::new().await;
    let journal =
        include_str!("../../../fileops/src/remote/commit/journal-v1.sample").replace("/project", &desk.folder);
    let crash = async || {
        let id = ".toolyard-0123456789abcdef";
        desk.shell(&format!("rm -f b; echo old | tee {id}-0.old > {id}-1.old; echo new | tee a > {id}-2.new")).await;
        desk.put(&format!("{id}.journal"), &journal).await;
    };
    crash().await;
    let page = ok(desk.read("b").await);
    assert_eq!(page["content"], "1|old");
    assert!(page["_warning"].as_str().unwrap().contains("has been undone"), "{page}");
    assert_eq!(desk.tree().await, ". ./a ./b ./a:old ./b:old");
    crash().await;
    ok(desk.replace("a", "old", "newer").await);
    assert_eq!(desk.tree().await, ". ./a ./b ./a:newer ./b:old");
    desk.finish().await;
}
