//! Which place a hunk takes when several fit, and what a refused patch says.

use toolyard_fileops::fuzzy::{Reason, Refusal};
use toolyard_fileops::v4a::{HunkError, HunkFailure, Warning};

use crate::{applied, patched};

const FUNCTIONS: &str = "func a() {\n\tif x {\n\t\tone()\n\t}\n}\n\nfunc b() {\n\tif x {\n\t\tone()\n\t}\n}\n";

fn is_ambiguous(error: &HunkError) -> bool {
    matches!(error.failure, HunkFailure::Refused(Refusal { reason: Reason::Ambiguous(_), .. }))
}

#[test]
fn a_loose_place_below_the_previous_hunk_beats_an_exact_one_above() {
    let file = "make(\n  b,\n) {\n  build(\n    b,\n  );\n}\n";
    let wanted = file.replace("    b,", "    c,");
    assert_eq!(patched(file, "@@\n   build(\n@@\n-  b,\n+  c,").unwrap(), wanted);
    assert_eq!(patched(file, "@@\n-) {\n+): T {\n@@\n-  b,\n+  c,").unwrap(), wanted.replace(") {", "): T {"));
    let escaped = "x = &lt;a&gt;\nmiddle\nx = <a>\n";
    let hunks = "@@\n-middle\n+centre\n@@\n-x = &lt;a&gt;\n+y = &lt;a&gt;";
    assert_eq!(patched(escaped, hunks).unwrap(), "x = &lt;a&gt;\ncentre\ny = <a>\n");
}

#[test]
fn a_hunk_out_of_order_is_still_placed() {
    assert_eq!(patched("a\nb\nc\n", "@@\n-c\n+C\n@@\n-a\n+A").unwrap(), "A\nb\nC\n");
}

#[test]
fn a_loose_place_in_the_hinted_block_beats_an_exact_one_outside() {
    for rest in ["  return x;\n", ""] {
        let file = |body: &str| format!("function f(x) {{\n  if (x.ready) {{\n{body}  }}\n{rest}}}\n");
        for lead in ["@@ if (x.ready) {", "@@\n   if (x.ready) {\n@@"] {
            assert_eq!(patched(&file(""), &format!("{lead}\n+    start(x);\n }}")).unwrap(), file("    start(x);\n"));
        }
    }
    let file = "class A:\n    def f():\n        go()\ndef g():\n    go()\n";
    assert_eq!(patched(file, "@@ def f():\n-    go()\n+    stop()").unwrap(), file.replacen("go", "stop", 1));
}

#[test]
fn a_hunk_takes_the_first_place_below_a_hunk_of_context() {
    let added = FUNCTIONS.replace("func b", "func added() {}\n\nfunc b");
    assert_eq!(patched(FUNCTIONS, "@@\n func a() {\n@@\n }\n+\n+func added() {}").unwrap(), added);
    let change = "@@\n-\t\tone()\n+\t\ttwo()";
    assert_eq!(
        patched(FUNCTIONS, &format!("@@\n func a() {{\n{change}")).unwrap(),
        FUNCTIONS.replacen("one", "two", 1)
    );
    let second = FUNCTIONS.replace("one", "two").replacen("two", "one", 1);
    assert_eq!(patched(FUNCTIONS, &format!("@@\n func b() {{\n@@\n \tif x {{\n{change}")).unwrap(), second);
    assert_eq!(
        patched(FUNCTIONS, "@@\n func b() {\n@@\n-func b() {\n+func c() {").unwrap(),
        FUNCTIONS.replace("b(", "c(")
    );
}

#[test]
fn a_hunk_of_context_holds_as_a_hint_does() {
    let above = patched("x\nanchor\ny\n", "@@\n anchor\n@@\n-x\n+z").unwrap_err();
    assert!(above.hunk == 2 && matches!(above.failure, HunkFailure::Elsewhere(_)), "{above}");
    assert!(is_ambiguous(&patched(FUNCTIONS, "@@\n \tif x {\n@@\n-\t\tone()\n+\t\ttwo()").unwrap_err()));
    assert_eq!(patched("k\nk\nv\n", "@@\n k\n@@\n-v\n+w").unwrap(), "k\nk\nw\n");
    assert_eq!(patched("v\nk\nk\n", "@@\n-v\n+w\n@@\n k").unwrap(), "w\nk\nk\n");
}

#[test]
fn an_unknown_hint_over_a_unique_line_gives_a_warning() {
    let result = applied("a\nb\n", "@@ nope\n-b\n+B").unwrap();
    assert_eq!(result.text, "a\nB\n");
    assert!(matches!(result.warnings[..], [Warning::UnknownHint { hunk: 1, line: 2, .. }]));
    assert_eq!(applied("a\nb\n", "@@ a\n-b\n+B").unwrap().warnings, []);
    let twice = patched("b\na\nb\n", "@@\n-a\n+A\n@@ nope\n-b\n+B").unwrap_err();
    assert_eq!(twice.failure, HunkFailure::HintNotFound);
    assert_eq!(patched("a\n", "@@ nope\n+b").unwrap_err().failure, HunkFailure::HintNotFound);
}

#[test]
fn hunks_may_share_context_or_build_on_each_other() {
    assert_eq!(patched("a\nb\nc\n", "@@\n-a\n+A\n b\n@@\n b\n-c\n+C").unwrap(), "A\nb\nC\n");
    assert_eq!(patched("a\nc\n", "@@\n a\n+b\n@@\n b\n-c\n+C").unwrap(), "a\nb\nC\n");
    assert_eq!(patched("a\nb\nc\n", "@@\n-b\n@@\n a\n+x\n c").unwrap(), "a\nx\nc\n");
    assert_eq!(patched("a\n", "@@\n-a\n+b\n@@\n-b\n+c\n@@ c\n+d").unwrap(), "c\nd\n");
    assert!(is_ambiguous(&patched("x\na\n", "@@\n a\n+x\n@@\n-x\n+y").unwrap_err()));
}

#[test]
fn a_refusal_names_every_bad_hunk_by_the_lines_on_disk() {
    let hunks = "@@\n+one\n+two\n first\n@@\n-value = 2\n+value = 3\n@@\n-last\n+LAST\n@@\n-size = 8\n+size = 7";
    let error = patched("first\nvalue = 1\nlast\n\nsize = 9\n", hunks).unwrap_err();
    assert_eq!((error.hunk, error.later.len(), error.later[0].hunk), (2, 1, 4));
    assert_eq!(error.failure.excerpts()[0].text, "1|first\n2|value = 1\n3|last");
    assert_eq!(error.later[0].failure.excerpts()[0].text, "4|\n5|size = 9");

    let many = patched("a\n", &"@@\n-gone\n+x\n".repeat(40)).unwrap_err();
    assert_eq!(many.later.len(), 39);
}

/// One look at the whole text for each hunk would be far past the limit on work, and so be refused.
#[test]
fn thousands_of_hunks_do_not_each_read_the_file() {
    let padding = "    # ".to_owned() + &"x".repeat(160) + "\n";
    let file =
        |value: u8| -> String { (0..3_000).map(|n| format!("def f{n}():\n{padding}    return {value}\n")).collect() };
    let change = "-    return 0\n+    return 1\n";
    for lead in ["@@ def fN():\n", "@@ fN\n", "@@\n def fN():\n@@\n", "@@\n"] {
        let hunks: String = (0..3_000).map(|n| lead.replace('N', &n.to_string()) + change).collect();
        assert!(patched(&file(0), &hunks).unwrap() == file(1), "{lead}");
    }
}

#[test]
fn a_new_function_is_not_put_between_another_and_its_body() {
    let file = "def a():\n    return 1\n";
    for place in ["@@ def a():", "@@\n def a():\n@@"] {
        for added in ["+\n+@cached\n+def b():\n+    return 2", "+def b():\n+    return 2"] {
            assert_eq!(patched(file, &format!("{place}\n{added}")).unwrap_err().failure, HunkFailure::SplitsBlock);
        }
        assert_eq!(patched(file, &format!("{place}\n+    go()")).unwrap(), "def a():\n    go()\n    return 1\n");
    }
    assert_eq!(patched("class A {\n  f();\n}\n", "@@ class A {\n+public:").unwrap(), "class A {\npublic:\n  f();\n}\n");
}
