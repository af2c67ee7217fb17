//! Whitespace that is not what it seems: a margin left out, the inside of a string, and the tabs of a table.

use toolyard_fileops::fuzzy::{Occurrences, Reason, replace};

use crate::{edited, patched, refused};

#[test]
fn a_whole_line_beats_the_tail_of_a_deeper_one() {
    let file = "def f(x):\n    if x:\n        return None\n    return None\n";
    let wanted = "def f(x):\n    if x:\n        return None\n    return 0\n";
    assert_eq!(edited(file, "    return None\n", "    return 0\n"), wanted);
    assert_eq!(edited(file, "    return None", "    return 0"), wanted);
    assert_eq!(
        edited(&file.replace('\n', "\r\n"), "    return None\n", "    return 0\n"),
        wanted.replace('\n', "\r\n")
    );
    assert_eq!(edited("\t\tgo()\n\tgo()\n", "\tgo()", "\tstop()"), "\t\tgo()\n\tstop()\n");
    assert_eq!(refused(file, "return None", "return 0").reason, Reason::Ambiguous(2));
    assert_eq!(replace(file, "    return None", "    return 0", Occurrences::All).unwrap().replacements, 2);
}

#[test]
fn a_line_typed_without_its_margin_takes_its_new_lines_to_its_depth() {
    let file = |body: &str| format!("def f():\n{body}    return x\n");
    for (new, wanted) in [
        ("try:\n    a()\nexcept E:\n    b()", "    try:\n        a()\n    except E:\n        b()\n"),
        ("if x:\n    a()", "    if x:\n        a()\n"),
        ("a()\nb()", "    a()\n    b()\n"),
        ("b()\na()", "    b()\n    a()\n"),
        // In these only the first line lacks the margin.
        ("a()\n    b()", "    a()\n    b()\n"),
        ("if x:\n        a()", "    if x:\n        a()\n"),
    ] {
        assert_eq!(edited(&file("    a()\n"), "a()", new), file(wanted), "{new}");
        assert_eq!(edited(&file("    a()\n"), "a()\n", &format!("{new}\n")), file(wanted), "{new}");
    }
}

#[test]
fn new_lines_may_leave_the_block_where_that_is_clearly_meant() {
    assert_eq!(edited("def f():\n    a()\n", "a()", "a()\n\ndef g(): pass"), "def f():\n    a()\n\ndef g(): pass\n");
    assert_eq!(
        edited("if x {\n    a()\n}\n", "a()", "a()\n} else {\n    b()"),
        "if x {\n    a()\n} else {\n    b()\n}\n"
    );
}

#[test]
fn a_margin_that_can_be_read_two_ways_is_refused() {
    for new in ["    b()", "a()\nb()"] {
        assert_eq!(refused("def f():\n    a()\n", "a()", new).reason, Reason::Nesting, "{new}");
    }
}

#[test]
fn new_text_at_an_unlikely_depth_after_part_of_a_line_is_pointed_out() {
    let edit = replace("def f():\n    a() # why\n", "a()", "a()\nb()", Occurrences::One).unwrap();
    assert_eq!((edit.text.as_str(), edit.misindented), ("def f():\n    a()\nb() # why\n", true));
    let wrapped = replace("def f():\n    a()\n    b()\n", "a()\n    b()", "if x:\n    a()\n    b()", Occurrences::One);
    assert!(wrapped.unwrap().misindented);
}

#[test]
fn the_lines_of_a_new_string_stay_as_typed() {
    for string in ["\"\"\"\nSELECT 1\n  FROM t\n\"\"\"", "`\n  <p>\n`", "r#\"\n  text\n\"#"] {
        let wanted = format!("m:\n\tif a:\n\t\tq = {string}\n\t\tb()\n");
        assert_eq!(edited("m:\n\tif a:\n\t\tb()\n", "if a:\n  b()", &format!("if a:\n  q = {string}\n  b()")), wanted);
        let added: String = format!("  q = {string}").lines().map(|line| format!("+{line}\n")).collect();
        assert_eq!(patched("m:\n\tif a:\n\t\tb()\n", &format!(" if a:\n{added}   b()")).unwrap(), wanted);
    }
}

#[test]
fn a_new_docstring_is_indented_with_its_code() {
    let after = edited(
        "class A:\n    def f():\n        b()\n",
        "def f():\n  b()",
        "def f():\n  \"\"\"One.\n\n  Two.\n  \"\"\"\n  b()",
    );
    assert_eq!(after, "class A:\n    def f():\n        \"\"\"One.\n\n        Two.\n        \"\"\"\n        b()\n");
}

#[test]
fn the_rows_of_a_table_keep_their_tabs() {
    let file = "id\tname\tnote\n1\tash\t\n2\toak\told\n";
    for (old, new, row) in [
        ("2 oak old", "2 elm old", "2\telm\told\n"),
        ("2    oak    old", "2    oak    old\n3    red fir    new", "2\toak\told\n3\tred fir\tnew\n"),
        ("2\toak\told ", "2\toak\told\n\tyew\t", "2\toak\told\n\tyew\t\n"),
    ] {
        assert_eq!(edited(file, old, new), file.replace("2\toak\told\n", row), "{new}");
    }
    assert_eq!(patched(file, "-1\tash\n+1\tfir\n 2\toak\told").unwrap(), file.replace("ash", "fir"));
    assert_eq!(refused(file, "2 oak old", "2 oak old\n3 red fir new").reason, Reason::Columns);
}

#[test]
fn a_lone_carriage_return_may_end_a_line() {
    assert_eq!(edited("head\na\rb\rc\n", "a\nb", "a\nx\nb"), "head\na\rx\rb\rc\n");
    assert_eq!(edited("a\nb\nc\n", "a\rb", "a\rx\rb"), "a\nx\nb\nc\n");
}

#[test]
fn indented_code_with_a_tab_in_each_line_is_no_table() {
    let file = "    A,\t/* a */\n    B,\t/* b */\n";
    let old = "        A,\t/* a */\n        B,\t/* b */";
    assert_eq!(edited(file, old, &format!("{old}\n        C,")), format!("{file}    C,\n"));
}

#[test]
fn replacing_a_line_everywhere_gives_the_new_lines_the_depth_of_each_place() {
    let file = "def f():\n    if a:\n        x = 1\n    x = 1\n";
    let wanted = "def f():\n    if a:\n        x = 1\n        y = 2\n    x = 1\n    y = 2\n";
    for ending in ["", "\n"] {
        let old = format!("    x = 1{ending}");
        let new = format!("    x = 1\n    y = 2{ending}");
        assert_eq!(replace(file, &old, &new, Occurrences::All).unwrap().text, wanted);
    }
}

#[test]
fn an_else_at_the_edge_is_not_written_into_a_nested_block() {
    let python = "def f():\n    if a:\n        b()\n    c()\n";
    assert_eq!(refused(python, "b()", "b()\nelse:\n    d()").reason, Reason::Nesting);
    let braces = "f {\n  if a {\n    b()\n  }\n}\n";
    assert_eq!(refused(braces, "b()", "b()\n} else {\n  d()").reason, Reason::Nesting);
    assert_eq!(edited(braces, "b()", "b()\n  } else {\n    d()"), braces.replace("b()", "b()\n  } else {\n    d()"));
}

#[test]
fn a_block_is_recognised_also_without_a_colon_or_bracket_at_its_lines_end() {
    for (new, wanted) in [
        ("if x:  # why\n  a()", "  if x:  # why\n    a()\n"),
        ("if (f(x))\n  a()", "  if (f(x))\n    a()\n"),
        ("if (x) b()\n  a()", "  if (x) b()\n  a()\n"),
        ("xs.each do |x|\n  a()\nend", "  xs.each do |x|\n    a()\n  end\n"),
        ("local function g()\n  a()\nend", "  local function g()\n    a()\n  end\n"),
    ] {
        assert_eq!(edited("top:\n  a()\n  z()\n", "a()", new), format!("top:\n{wanted}  z()\n"), "{new}");
    }
    assert_eq!(refused("s:\n  - name: a\n", "- name: a", "- name: a\n  run: b").reason, Reason::Nesting);
}

#[test]
fn a_margin_that_only_the_old_text_left_out_is_not_written_twice() {
    let file = "def f():\n    a()\n    b()\n";
    assert_eq!(refused(file, "a()\n    b()", "    c()\n    b()").reason, Reason::Nesting);
    assert_eq!(edited(file, "a()\n    b()", "    a()\n        b()"), "def f():\n        a()\n        b()\n");
}
