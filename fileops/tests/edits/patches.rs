//! Reading V4A patches, and placing their hunks.

use toolyard_fileops::fuzzy::{Reason, Refusal};
use toolyard_fileops::v4a::{HunkFailure, Operation, parse};

use crate::patched;

const CLASSES: &str = "class A:\n    def f():\n        return 0\n    def g():\n        return 0\n\
                       class B:\n    def f():\n        return 0\n    def g():\n        return 0\n";

#[track_caller]
fn reason(file: &str, hunks: &str) -> Reason {
    match patched(file, hunks).unwrap_err().failure {
        HunkFailure::Refused(Refusal { reason, .. }) => reason,
        other => panic!("{other:?}"),
    }
}

/// The number of the line that a patch changed from `return 0` to `return 1`.
#[track_caller]
fn line_changed(hints: &str) -> usize {
    let after = patched(CLASSES, &format!("{hints}\n-        return 0\n+        return 1")).unwrap();
    assert_eq!(after.replacen("return 1", "return 0", 1), CLASSES);
    after.lines().position(|line| line.ends_with('1')).unwrap() + 1
}

#[test]
fn every_operation_is_read_however_the_patch_was_saved() {
    let patch = "Here it is:\n*** Begin Patch\n***Add File: a b\n+one\n+\n*** Delete File: c\n*** Move File: d -> e\n\
                 *** Update File: f\n*** Move to: g\n*** End Patch\nDone.\n";
    let moved = |path: &str, to: &str| Operation::Update { path: path.into(), move_to: Some(to.into()), hunks: vec![] };
    let added = Operation::Add { path: "a b".into(), content: "one\n\n".into() };
    let wanted = [added, Operation::Delete { path: "c".into() }, moved("d", "e"), moved("f", "g")];
    let indented: String = patch.lines().skip(1).map(|line| format!("    {line}\n")).collect();
    let headers_indented = patch.replace("\n***", "\n  ***");
    for text in [format!("\u{feff}{patch}"), patch.replace('\n', "\r"), indented, headers_indented] {
        assert_eq!(parse(&text).unwrap(), wanted, "{text}");
    }
}

#[test]
fn a_broken_patch_is_refused_with_its_line() {
    for (patch, line, problem) in [
        ("--- a\n+++ b\n@@ -1 +1 @@\n-a\n+b", 1, "no operation"),
        ("*** Add File: a\n+one\ntwo", 3, "starts with `+`"),
        ("*** Add File:\n+one", 1, "path is missing"),
        ("*** Delete File: a/../../b", 1, "`..`"),
        (r"*** Add File: a\n+one", 1, "written out"),
        ("*** Delete File: a\n*** Move to: b", 2, "after `*** Update File:`"),
        ("*** Move File: a b", 1, "OLD -> NEW"),
        ("*** Delete File: a\n*** Rename File: b", 2, "no V4A marker"),
        ("\n*** Update File: a\n@@\n context", 2, "no line that starts with"),
    ] {
        let error = parse(patch).unwrap_err();
        assert!(error.line == line && error.problem.contains(problem), "{patch}: {error}");
    }
}

#[test]
fn hints_choose_the_place_open_closed_or_stacked() {
    assert_eq!(line_changed("@@ class B:\n@@     def f():"), 8);
    assert_eq!(line_changed("@@ class A: @@\n@@ def g @@"), 5);
    assert_eq!(line_changed("@@ -9,2 +9,2 @@ class B:\n@@ def g():"), 10);
}

#[test]
fn a_hint_that_does_not_decide_is_refused() {
    let change = "-        return 0\n+        return 1";
    assert_eq!(reason(CLASSES, &format!("@@\n{change}")), Reason::Ambiguous(4));
    assert_eq!(reason(CLASSES, &format!("@@ def g():\n{change}")), Reason::Ambiguous(2));
    assert_eq!(reason(CLASSES, &format!("@@ class B:\n{change}")), Reason::Ambiguous(2));
    assert_eq!(patched(CLASSES, &format!("@@ class C:\n{change}")).unwrap_err().failure, HunkFailure::HintNotFound);
}

#[test]
fn a_hunk_is_not_applied_in_another_block_than_its_hint_names() {
    let error = patched("def f():\n    a()\ndef g():\n    b()\n", "@@ def f():\n-    b()\n+    c()").unwrap_err();
    assert!(matches!(error.failure, HunkFailure::Elsewhere(_)), "{error}");
}

#[test]
fn a_hint_holds_a_yaml_list_at_its_own_margin() {
    let file = "dev:\n- a\nprod:\n- b\n";
    assert!(matches!(patched(file, "@@ dev:\n-- b\n+- c").unwrap_err().failure, HunkFailure::Elsewhere(_)));
    assert_eq!(patched(file, "@@ prod:\n-- b\n+- c").unwrap(), file.replace('b', "c"));
}

#[test]
fn text_at_the_margin_inside_quotes_does_not_end_a_hinted_block() {
    for quoted in [
        "q = \"\"\"\nSELECT\n\"\"\"",
        "q = '''a\nb'''",
        "cat <<'END'\ntext\nEND",
        "q = 1 << n",
        "q = 1 << BITS\n  q = f('#', \"\"\"\nSELECT\n\"\"\")",
        r#"q = 1  # not """"#,
        r#"q = '"""'"#,
        r#"q = '\'"""'"#,
    ] {
        let file =
            |value: u8| format!("def a():\n  {quoted}\n  v = {value}\ndef b():\n  v = 1\n  \"\"\"doc\"\"\"\n  n\n");
        let hunk = "@@ def a():\n-  v = 1\n+  v = 2";
        assert_eq!(patched(&file(1), hunk).unwrap(), file(2));
        assert!(matches!(patched(&file(2), hunk).unwrap_err().failure, HunkFailure::Elsewhere(_)), "{quoted}");
    }
}

#[test]
fn end_of_file_ties_a_hunk_to_the_end() {
    assert_eq!(patched("a\nb\na", "-a\n+c\n*** End of File").unwrap(), "a\nb\nc");
    assert!(matches!(patched("a\nb\n", "-a\n+c\n*** End of File").unwrap_err().failure, HunkFailure::Elsewhere(_)));
}

#[test]
fn a_hunk_that_only_adds_follows_its_hint_or_ends_the_file() {
    assert_eq!(patched("a\nb\n", "@@ a\n+x").unwrap(), "a\nx\nb\n");
    assert_eq!(patched("a\r\nb", "@@\n+x").unwrap(), "a\r\nb\r\nx");
    assert_eq!(patched("", "+x").unwrap(), "x\n");
}

#[test]
fn hunks_match_whole_lines_only() {
    assert_eq!(reason("f(a = 1)\nb, a = 1\na = 1, b\n", "-a = 1\n+a = 2"), Reason::NotFound);
}

#[test]
fn later_hunks_are_looked_for_after_earlier_ones() {
    assert_eq!(patched("x\na\nx\n", "@@\n-a\n+b\n@@\n-x\n+y").unwrap(), "x\nb\ny\n");
    assert_eq!(patched("x\na\nx\n", "@@\n-x\n+y\n@@\n-a\n+b").unwrap(), "y\nb\nx\n");
}

#[test]
fn hunks_go_through_the_chain_and_context_keeps_its_bytes() {
    let after = patched("\tif “a”  { \r\n\t\tb()\r\n\t}\r\n", " if \"a\" {\n-    b()\n+    c()\n+    d()\n }");
    assert_eq!(after.unwrap(), "\tif “a”  { \r\n\t\tc()\r\n\t\td()\r\n\t}\r\n");
}

#[test]
fn an_error_names_the_hunk() {
    let error = patched("a\nb\n", "@@\n-a\n+c\n@@\n-z\n+y").unwrap_err();
    assert!(error.hunk == 2 && error.to_string().starts_with("hunk 2: "), "{error}");
}

#[test]
fn slips_in_the_frame_of_a_patch_never_reach_the_file() {
    let wanted = parse("*** Update File: f\n-a\n+b").unwrap();
    for patch in [
        "*** Begin Patch\n*** Update File: f\n-a\n+b\n+*** End Patch\n",
        "*** Begin Patch\n*** Update File: f\n-a\n+b\n *** End Patch",
        "```\n*** Begin Patch\n*** Update File: f\n-a\n+b\n+*** End Patch\n```",
        "```diff\n*** Update File: f\n-a\n+b\n```\n",
        "*** Begin Patch ***\n*** Update File: f ***\n-a\n+b\n*** End of Patch ***",
        "*** Update File: `f`\n\n-a\n+b",
        "*** Update File: f\n--- a/f\n+++ b/f\n@@ ... @@\n-a\n+b",
        "- a list\n*** Begin Patch\n*** Update File: f\n-a\n+b\n*** End Patch\n- another",
    ] {
        assert_eq!(parse(patch).unwrap(), wanted, "{patch}");
    }
    assert_eq!(patched("a\n", " a\n+*** End Patch").unwrap(), "a\n*** End Patch\n");
    assert_eq!(patched("-- a\nb\n", "--- a\n+++ c\n b").unwrap(), "++ c\nb\n");
}

#[test]
fn no_change_is_dropped_or_made_on_a_guess() {
    for (patch, line, problem) in [
        ("*** Begin Patch\n@@\n-a\n*** Delete File: g\n*** End Patch", 2, "belongs to no file"),
        ("*** Begin Patch\n*** Update: f\n-a\n*** Delete File: g\n*** End Patch", 3, "belongs to no file"),
        ("*** Delete File: g\n*** End Patch\n@@\n-a\n*** End Patch", 3, "belongs to no file"),
        ("*** Add File: f\n*** End Patch\nYou could also:\n*** Delete File: g", 4, "after `*** End Patch`"),
        ("*** Delete File: f\n@@\n keep\n-drop", 3, "takes no lines"),
    ] {
        let error = parse(patch).unwrap_err();
        assert!(error.line == line && error.problem.contains(problem), "{patch}: {error}");
    }
    assert_eq!(parse("*** Add File: f\n*** End Patch\n*** Add File: g\n*** End Patch").unwrap().len(), 2);
}

#[test]
fn hints_may_be_stacked_on_one_line() {
    assert_eq!(line_changed("@@ class B: @@ def f():"), 8);
}

#[test]
fn a_hunk_that_only_adds_is_not_put_at_the_end_when_it_names_another_place() {
    assert_eq!(patched("a\nb\nc\n", "@@\n a\n b\n@@\n+x").unwrap(), "a\nb\nx\nc\n");
    assert_eq!(patched("a\nb\n", "@@ -0,0 +1 @@\n+x").unwrap(), "x\na\nb\n");
    assert_eq!(patched("a\nb\n", "@@ -2,0 +3,1 @@\n+x").unwrap(), "a\nb\nx\n");
    assert_eq!(patched("a\nb\n", "@@ -1,0 +2,1 @@\n+x").unwrap_err().failure, HunkFailure::OnlyNumbered);
}

#[test]
fn context_copied_without_signs_does_not_shift_new_lines() {
    let file = "def f():\n    a\n    b\n";
    assert_eq!(patched(file, "    a\n+    x\n    b").unwrap(), "def f():\n    a\n    x\n    b\n");
    assert_eq!(patched(file, "def f():\n    a\n-    b\n+    c").unwrap(), "def f():\n    a\n    c\n");
    assert_eq!(patched("/**\n * a\n */\n", " * a\n+ * b\n */").unwrap(), "/**\n * a\n * b\n */\n");
    assert_eq!(patched("k:\n a\n b\n", " a\n+x\n b").unwrap(), "k:\n a\n x\n b\n");
}

#[test]
fn an_empty_line_between_added_lines_is_added_unless_the_file_has_it_there() {
    let file = "def a():\n    x = 1\n\n    return x\n";
    assert_eq!(
        patched(file, "@@\n+def b(): pass\n\n+def c(): pass").unwrap(),
        format!("{file}def b(): pass\n\ndef c(): pass\n")
    );
    assert_eq!(patched("f:\n  1\n\ng:\n", "@@ f:\n+  x\n\n+  y").unwrap(), "f:\n  x\n\n  y\n  1\n\ng:\n");
    assert_eq!(patched("a\nb\n", "@@\n a\n+x\n\n+y\n b").unwrap(), "a\nx\n\ny\nb\n");
    assert_eq!(patched("a\n\nb\n", "@@\n a\n+x\n\n+y\n b").unwrap(), "a\nx\n\ny\nb\n");
    assert_eq!(patched("a\nold\n\nb\n", "@@\n a\n-old\n+x\n\n+y").unwrap(), "a\nx\n\ny\n\nb\n");
}

#[test]
fn empty_lines_alone_do_not_place_a_hunk() {
    assert_eq!(patched("a\n\nb\n", "@@\n\n+x").unwrap(), "a\n\nb\nx\n");
    assert_eq!(patched("a\n\nb\n", "@@ a\n\n+x").unwrap(), "a\n\nx\nb\n");
    assert_eq!(patched("a\nb\n\nc\n", "@@ a\n\n+x").unwrap(), "a\nx\nb\n\nc\n");
}

#[test]
fn a_hunk_stays_in_the_section_or_definition_that_its_hint_heads() {
    for (template, hint) in [
        ("[a]\nk = 0\n[a.sub]\nFIRST\n\n[b]\nSECOND\n", "[a]"),
        ("## A\n# code\n### Sub\nFIRST\n## B\nSECOND\n", "## A"),
        ("@get(\n  'a',\n)\n@cached\ndef a():\n  FIRST\n@post\ndef b():\n  SECOND\n", "@get("),
        ("#[test]\nfn a() {\n  FIRST\n}\nfn b() {\n  SECOND\n}\n", "#[test]"),
    ] {
        let file = |first: &str| template.replace("FIRST", first).replace("SECOND", "v = 1");
        let margin = if template.contains(" FIRST") { "  " } else { "" };
        let hunk = format!("@@ {hint}\n-{margin}v = 1\n+{margin}v = 2");
        assert_eq!(patched(&file("v = 1"), &hunk).unwrap(), file("v = 2"));
        assert!(matches!(patched(&file("v = 2"), &hunk).unwrap_err().failure, HunkFailure::Elsewhere(_)), "{hint}");
    }
}

#[test]
fn an_outer_hint_holds_when_an_inner_one_is_not_found() {
    let file = "class A:\n  def f():\n    x\n    y\nclass B:\n  def g():\n    z\n";
    let hunk = |class: &str| format!("@@ class {class}:\n@@ def h():\n     x\n-    y\n+    w");
    assert!(matches!(patched(file, &hunk("B")).unwrap_err().failure, HunkFailure::Elsewhere(_)));
    assert_eq!(patched(file, &hunk("A")).unwrap(), file.replace('y', "w"));
}

#[track_caller]
fn added_text(patch: &str) -> String {
    match parse(patch).unwrap().remove(0) {
        Operation::Add { content, .. } => content,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_new_file_has_the_line_endings_of_its_lines_in_the_patch() {
    assert_eq!(added_text("*** Add File: a.bat\r\n+one\r\n\r\n+two\r\n*** End Patch\r\n"), "one\r\n\r\ntwo\r\n");
    assert_eq!(added_text("*** Add File: a.bat\n+one\r\n+two\r\n"), "one\r\ntwo\r\n");
    assert_eq!(added_text("*** Add File: a.sh\r\n+#!/bin/sh\r\n+true\r\n"), "#!/bin/sh\ntrue\n");
    assert_eq!(added_text("*** Add File: a\n+one\rtwo\n\\ No newline at end of file\n"), "one\rtwo");
    assert_eq!(patched("a\nb\n", "@@\r\n a\r\n-b\r\n+c\r").unwrap(), "a\nc\n");
}

#[test]
fn an_indented_header_is_a_header_unless_the_file_quotes_a_patch() {
    let first = "*** Update File: a\n@@\n-x\n+y\n";
    for second in ["*** Update File: b\n@@\n-x\n+y", "*** Add File: b\n+y", "*** Delete File: b"] {
        for margin in ["  ", "\t", "    "] {
            assert_eq!(parse(&format!("{first}{margin}{second}")), parse(&format!("{first}{second}")), "{second}");
        }
    }
    assert_eq!(patched("a\nb\n", "  @@\n-a\n+A\n  @@ A\n-b\n+B").unwrap(), "A\nB\n");
    let quoted = "*** Begin Patch\n*** Update File: b\n@@\n-x\n*** Delete File: c\n";
    let context: String = quoted.lines().map(|line| format!(" {line}\n")).collect();
    assert_eq!(patched(quoted, &format!("@@\n{context}+z")).unwrap(), format!("{quoted}z\n"));
    assert_eq!(patched("x\n*** Delete File: c\n", "-x\n+y\n *** Delete File: c").unwrap(), "y\n*** Delete File: c\n");
}

#[test]
fn a_patch_can_add_or_remove_only_the_final_newline() {
    const NO_NEWLINE: &str = "\\ No newline at end of file";
    for hunk in [format!("-b\n{NO_NEWLINE}\n+b"), "-b\n+b".into(), " b\n+".into(), " a\n-b\n+b\n*** End of File".into()]
    {
        assert_eq!(patched("a\nb", &hunk).unwrap(), "a\nb\n", "{hunk}");
        assert_eq!(patched("a\r\nb", &hunk).unwrap(), "a\r\nb\r\n", "{hunk}");
    }
    assert_eq!(patched("a\nb\n", &format!("-b\n+b\n{NO_NEWLINE}")).unwrap(), "a\nb");
    assert_eq!(patched("a\nb", &format!("-b\n{NO_NEWLINE}\n+c\n{NO_NEWLINE}")).unwrap(), "a\nc");
    assert_eq!(patched("a\nb", "-b\n+c").unwrap(), "a\nc");
    assert_eq!(patched("a\nb", "-b").unwrap(), "a");
}

#[test]
fn a_lone_carriage_return_may_end_a_line() {
    assert_eq!(patched("a\rb\rc", " a\n-b\n+x\n+y").unwrap(), "a\rx\ry\rc");
    assert_eq!(patched("head\na\rb\rc\n", " a\n-b\n+x\n c").unwrap(), "head\na\rx\rc\n");
    assert_eq!(patched("head\na\rb\n", "-a\rb\n+a\rc").unwrap(), "head\na\rc\n");
    assert_eq!(patched("a\nb\n", "-a\rb\n+a\rc").unwrap(), "a\nc\n");
}

#[test]
fn doubtful_blank_lines_are_neither_dropped_nor_doubled() {
    assert_eq!(patched("- one\n- two\n", " - one\n+\n+Others:\n \n - two").unwrap(), "- one\n\nOthers:\n\n- two\n");
    let hunk = "-a: 1\n+a: 3\n+\n+# new\n+c: 4\n+\n+# third\n-# second\n b: 2";
    assert_eq!(patched("a: 1\n\n# second\nb: 2\n", hunk).unwrap(), "a: 3\n\n# new\nc: 4\n\n# third\nb: 2\n");
    assert_eq!(reason("a\n\nb\n", " a\n+x\n b"), Reason::BlankLines);
    assert_eq!(patched("a\n\nb\n", " a\n+\n+x\n+\n b").unwrap(), "a\n\nx\n\nb\n");
}

#[test]
fn line_numbers_in_a_hunk_never_reach_the_file() {
    assert_eq!(patched("alpha\nbeta\n", " 1|alpha\n-2|beta\n+2|BETA").unwrap(), "alpha\nBETA\n");
    assert_eq!(reason("alpha\nbeta\n", " alpha\n-beta\n+2|BETA"), Reason::LineNumbers);
}
