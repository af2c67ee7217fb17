//! What each strategy forgives, and what the file holds afterwards.

use toolyard_fileops::fuzzy::{Occurrences, Reason, Strategy, replace};

use crate::{edited, refused};

const BLOCK: &str = "def total(rows):\n    # add every price\n    amount = 0\n    for row in rows:\n        \
                     amount += row.price\n    return amount\n";

#[track_caller]
fn first_to_match(strategy: Strategy, file: &str, (old, new): (&str, &str), after: &str) {
    let edit = replace(file, old, new, Occurrences::One).unwrap();
    assert_eq!((edit.strategy, edit.text.as_str(), edit.replacements), (strategy, after, 1));
}

#[test]
fn exact_takes_both_strings_as_they_are() {
    first_to_match(Strategy::Exact, "a = f(1)\n", ("f(1)", "g( \\n )"), "a = g( \\n )\n");
}

#[test]
fn line_trimmed_forgives_the_ends_of_lines() {
    first_to_match(Strategy::LineTrimmed, "a = 1  \nb = 2\t\n", ("a = 1\nb = 2", "a = 1\nb = 3"), "a = 1  \nb = 3\t\n");
}

#[test]
fn whitespace_normalized_forgives_inner_spacing() {
    let edit = ("int a = 1; // one", "int a = 2; // one");
    first_to_match(Strategy::WhitespaceNormalized, "int   a = 1;\t// one\n", edit, "int   a = 2;\t// one\n");
}

#[test]
fn indentation_flexible_forgives_indentation() {
    let edit = ("if a:\n  b()", "if a:\n  b()\n  c()");
    first_to_match(Strategy::IndentationFlexible, "\tif a:\n\t\tb()\n", edit, "\tif a:\n\t\tb()\n\t\tc()\n");
}

#[test]
fn escape_normalized_decodes_both_strings() {
    let edit = (r#"a:\n\tsay \"x\""#, r#"a:\n\tsay \"y\"\n\tstop"#);
    first_to_match(Strategy::EscapeNormalized, "a:\n\tsay \"x\"\n", edit, "a:\n\tsay \"y\"\n\tstop\n");
}

#[test]
fn trimmed_boundary_forgives_the_outer_edges() {
    first_to_match(Strategy::TrimmedBoundary, "z\na\nb\nc\n", (" a\nb", "a\nB"), "z\na\nB\nc\n");
    first_to_match(Strategy::TrimmedBoundary, "z\na\nb\nc\n", ("\n\na\nb\n\n", "\n\na\nB\n\n"), "z\na\nB\nc\n");
}

#[test]
fn unicode_normalized_forgives_typography_and_keeps_it() {
    let edit = ("\"café\" -- it's late...", "\"café\" -- it's early...");
    let file = "“cafe\u{301}” — it’s\u{a0}late…\n";
    let after = "“cafe\u{301}” — it’s\u{a0}early…\n";
    first_to_match(Strategy::UnicodeNormalized, file, edit, after);
}

#[test]
fn block_anchor_forgives_a_misspelling_inside_and_quotes_its_line() {
    let old = BLOCK.replace("every", "evrey");
    let new = old.replace("= 0", "= 1");
    first_to_match(Strategy::BlockAnchor, BLOCK, (&old, &new), &BLOCK.replace("= 0", "= 1"));
    let quoted = replace(BLOCK, &old, &new, Occurrences::One).unwrap().forgiven.unwrap();
    assert_eq!((quoted.line, quoted.text.as_str()), (2, "2|    # add every price"));
}

#[test]
fn context_aware_forgives_a_misspelling_at_the_edge() {
    let old = BLOCK.replace("def total", "def totla");
    first_to_match(Strategy::ContextAware, BLOCK, (&old, &old.replace("= 0", "= 1")), &BLOCK.replace("= 0", "= 1"));
}

#[test]
fn a_misspelling_in_an_edited_line_is_forgiven_and_not_written() {
    let old = BLOCK.replace("amount = 0", "amuont = 0");
    assert_eq!(edited(BLOCK, &old, &old.replace("= 0", "= 1")), BLOCK.replace("= 0", "= 1"));
}

#[test]
fn new_depths_take_the_files_unit() {
    let old = "if a:\n    b()";
    let new = "if a:\n    if c:\n        b()\nd()";
    for unit in ["\t", "  ", "   "] {
        let file = "m:\n>n:\n>>if a:\n>>>b()\n".replace('>', unit);
        assert_eq!(edited(&file, old, new), "m:\n>n:\n>>if a:\n>>>if c:\n>>>>b()\n>>d()\n".replace('>', unit));
    }
}

#[test]
fn a_first_line_that_lost_its_indentation_says_nothing_about_the_others() {
    let file = "m:\n    n:\n        a()\n        b()\n    c()\n";
    for (deep, shallow) in [("    ", "  "), ("\t\t", "\t"), ("            ", "        "), ("    ", "")] {
        let old = format!("a()\n{deep}b()\n{shallow}c()");
        let new = format!("A()\n{deep}b()\n{deep}x()\n{shallow}c()");
        assert_eq!(edited(file, &old, &new), "m:\n    n:\n        A()\n        b()\n        x()\n    c()\n", "{old}");
    }
}

#[test]
fn decomposed_korean_matches_composed() {
    let name = "\u{1112}\u{1161}\u{11ab}\u{1100}\u{1173}\u{11af}";
    assert_eq!(edited(&format!("{name} = 1"), "한글 = 1", "한글 = 2"), format!("{name} = 2"));
}

#[test]
fn a_recipe_typed_with_spaces_gets_its_tab() {
    let after = edited("all: a\n\tcc a.c\n", "all: a\n    cc a.c", "all: a\n    cc a.c\n    strip a");
    assert_eq!(after, "all: a\n\tcc a.c\n\tstrip a\n");
}

#[test]
fn a_final_newline_is_not_one_more_line() {
    assert_eq!(edited("a  = 1\n\nb\n", "a = 1\n", "a = 2"), "a  = 2\n\nb\n");
    assert_eq!(edited("a  = 1\n\nb\n", "a = 1", "a = 2\n"), "a  = 2\n\nb\n");
    assert_eq!(edited("b\na = 1", "a = 1\n", "a = 2\nc\n"), "b\na = 2\nc");
}

#[test]
fn blank_lines_may_be_missing_or_extra_and_stay_as_the_file_has_them() {
    assert_eq!(edited("a\n\n\nb = 1\n", "a\nb = 1", "a\nb = 2"), "a\n\n\nb = 2\n");
    assert_eq!(edited("a\nb = 1\n", "a\n\nb = 1", "a\n\nb = 2"), "a\nb = 2\n");
}

#[test]
fn wrappings_are_taken_off_both_strings() {
    for (old, new) in [
        ("7|if a < b:\n8|    go()", "7|if a < b:\n8|    stop()"),
        ("7|if a < b:\n8|    go()", "if a < b:\n    stop()"),
        ("     7\tif a < b:\n     8\t    go()", "     7\tif a < b:\n     8\t    stop()"),
        ("```py\nif a < b:\n    go()\n```", "```py\nif a < b:\n    stop()\n```"),
        ("if a &lt; b:\n    go()", "if a &lt; b:\n    stop()"),
        ("if a < b:\r\n    go()", "if a < b:\r\n    stop()"),
    ] {
        assert_eq!(edited("if a < b:\n    go()\n", old, new), "if a < b:\n    stop()\n", "{old}");
    }
}

#[test]
fn an_escape_that_the_file_has_in_a_string_stays_one() {
    let after = edited("say(\"a\\n\");\nx = '\\t';\n", r#"say("a\n");\nx = '\t';"#, r#"say("b\n");\ny();\nx = '\t';"#);
    assert_eq!(after, "say(\"b\\n\");\ny();\nx = '\\t';\n");
}

#[test]
fn an_escaped_old_text_of_one_line_speaks_for_the_line_breaks_of_the_new() {
    assert_eq!(edited("\ta()\n", r"\ta()", r"\ta()\n\tb()"), "\ta()\n\tb()\n");
    assert_eq!(edited("a(\"x\")\n", r#"a(\"x\")"#, r#"a(\"x\")\nb()"#), "a(\"x\")\nb()\n");
    assert_eq!(edited("a(\"x\")\n", r#"a(\"x\")"#, r#"a(\"x\n\")"#), "a(\"x\\n\")\n");
    assert_eq!(edited("a(\\d)\n", r"a(\\d)", r"a(\\d)\nb(\\n)"), "a(\\d)\nb(\\n)\n");
}

#[test]
fn a_fence_comes_off_a_new_text_that_holds_one() {
    assert_eq!(edited("a\n", "```\na\n```", "```\na\n```sh\nb\n```\n```"), "a\n```sh\nb\n```\n");
}

#[test]
fn a_new_depth_is_told_from_a_unit_of_three() {
    assert_eq!(edited("f:\n    a\n    b\n", "   a\n   b", "   a\n      x\n   b"), "f:\n    a\n        x\n    b\n");
}

#[test]
fn nothing_is_decoded_unless_the_old_text_shows_it() {
    assert_eq!(edited("a  = 1\n", "a = 1", "a = \"\\n\"\n2|b"), "a  = \"\\n\"\n2|b\n");
    assert_eq!(edited("say(\"a\\n\",  1)\n", "say(\"a\\n\", 1)", "say(\"b\\n\", 1)"), "say(\"b\\n\",  1)\n");
}

#[test]
fn each_line_keeps_its_ending_and_a_new_one_takes_its_neighbours() {
    let file = "\u{feff}a\r\nb\nc\r\nd\n";
    assert_eq!(edited(file, "a\nb\nc", "a\nA\nb\nB\nc!"), "\u{feff}a\r\nA\r\nb\nB\nc!\r\nd\n");
    assert_eq!(edited(file, "a \nb\nc", "a \nA\nb\nB\nc!"), "\u{feff}a\r\nA\r\nb\nB\nc!\r\nd\n");
}

#[test]
fn replace_all_fits_each_place_to_its_own_indentation() {
    let edit = replace("  a()\n  b()\nx\n\ta()\n\tb()\n", "a()\nb()", "a()\nc()\nb()", Occurrences::All).unwrap();
    assert_eq!((edit.text.as_str(), edit.replacements), ("  a()\n  c()\n  b()\nx\n\ta()\n\tc()\n\tb()\n", 2));
}

#[test]
fn new_lines_get_crlf_when_only_the_old_text_was_quoted_with_it() {
    assert_eq!(edited("a\r\nb\r\n", "a\r\nb", "a\nc\nd"), "a\r\nc\r\nd\r\n");
    assert_eq!(edited("a\r\nb\r\n", "a\r\nb", "a\nb"), "a\nb\r\n");
}

#[test]
fn the_keys_of_a_new_list_item_stay_aligned_in_another_unit() {
    let (old, item) = (
        "  build:\n    name: x",
        "\n    steps:\n      - uses: y\n        with:\n          a: 1\n        run: z\n    b: 2",
    );
    let file = "jobs:\n    build:\n        name: x\n";
    let added = "        steps:\n            - uses: y\n              with:\n                  a: 1\n              run: z\n        b: 2\n";
    assert_eq!(edited(file, old, &format!("{old}{item}")), format!("{file}{added}"));
    let (old, item) = (
        "    build:\n        name: x",
        "\n        steps:\n        -   uses: y\n            with:\n                a: 1",
    );
    let file = "jobs:\n  build:\n    name: x\n";
    let added = "    steps:\n    -   uses: y\n        with:\n          a: 1\n";
    assert_eq!(edited(file, old, &format!("{old}{item}")), format!("{file}{added}"));
}

#[test]
fn a_new_here_document_is_never_indented() {
    let old = "if a; then\n    echo hi\nfi";
    let new = "if a; then\n    cat <<'EOF'\nhi\n    there\nEOF\nfi";
    assert_eq!(edited("if a; then\n\techo hi\nfi\n", old, new), "if a; then\n\tcat <<'EOF'\nhi\n    there\nEOF\nfi\n");
    assert_eq!(refused("f() {\n    if a; then\n        echo hi\n    fi\n}\n", old, new).reason, Reason::Nesting);
}

#[test]
fn numbers_that_are_data_stay_when_pasted_ones_go() {
    for new in ["1|ash\n2|elm", "2|1|ash\n3|2|elm"] {
        assert_eq!(edited("id|name\n1|ash\n2|oak\n", "2|1|ash\n3|2|oak", new), "id|name\n1|ash\n2|elm\n");
    }
    assert_eq!(edited("id|name\n1|ash\n", "1|id|name\n2|1|ash", "1|id|name"), "id|name\n");
}

#[test]
fn a_line_typed_too_shallow_takes_its_new_lines_to_its_own_depth() {
    let file = |body: &str| format!("class A:\n    def f():\n{body}    def g(): pass\n");
    for (new, wanted) in [
        ("    go()\n    stop()", "        go()\n        stop()\n"),
        ("    if a:\n        go()", "        if a:\n            go()\n"),
        // In these only the first line is short of its indentation.
        ("    go()\n        stop()", "        go()\n        stop()\n"),
        ("    if a:\n            go()", "        if a:\n            go()\n"),
    ] {
        assert_eq!(edited(&file("        go()\n"), "    go()", new), file(wanted), "{new}");
    }
}

#[test]
fn a_deleted_line_takes_its_indentation_with_it() {
    for ending in ["\n", "\r\n"] {
        let file = |line: &str| format!("if c:\n    a()\n{line}  b()\n").replace('\n', ending);
        for (old, new) in [("log()\n", ""), ("  log()\n", ""), ("    log()\n", ""), ("log()\n  b()", "  b()")] {
            assert_eq!(edited(&file("    log()\n"), old, new), file(""), "{old}");
        }
    }
    assert_eq!(replace("\tx\n\tx\ny\n", "x\n", "", Occurrences::All).unwrap().text, "y\n");
    assert_eq!(edited("  a\n  b\n", "a\n  ", ""), "  b\n");
    assert_eq!(edited("a \\\nb\n", "\\\n", ""), "a b\n");
}
