//! What no strategy may accept, and what a refusal shows.

use toolyard_fileops::fuzzy::{Occurrences, Reason, replace};

use crate::{edited, refused};

const BLOCK: &str = "open(door)\nspeed = limit + 10\nlook(left)\nwalk(across)\nshut(gate)\n";

#[test]
fn an_edited_line_is_forgiven_no_other_word_number_or_operator() {
    for typed in ["speed = bound + 10", "speed = limit + 20", "speed = limit - 10", "speed = Limit + 10"] {
        let old = BLOCK.replace("speed = limit + 10", typed);
        for new in [old.replace("speed", "pace"), old.replace(&format!("{typed}\n"), "")] {
            assert_eq!(refused(BLOCK, &old, &new).reason, Reason::NotFound, "{typed}");
        }
    }
}

#[test]
fn a_line_left_alone_is_forgiven_no_other_word_number_or_operator() {
    for typed in [
        "speed = bound + 10",
        "speed = limits + 10",
        "speed = Limit + 10",
        "seed = limit + 10",
        "speed = limit + 20",
        "speed = limit - 10",
        "pace = bound + 10",
        "speed = limit",
        "speed = limit2 + 10",
    ] {
        let old = BLOCK.replace("speed = limit + 10", typed);
        assert_eq!(refused(BLOCK, &old, &old.replace("walk", "run")).reason, Reason::NotFound, "{typed}");
    }
}

#[test]
fn a_misspelling_needs_five_lines_one_place_and_an_edit_not_yet_made() {
    let old = BLOCK.replace("left", "lfet");
    let new = old.replace("walk", "run");
    assert_eq!(edited(BLOCK, &old, &new), BLOCK.replace("walk", "run"));
    let shorter = |text: &str| text.replace("open(door)\n", "");
    assert_eq!(refused(BLOCK, &shorter(&old), &shorter(&new)).reason, Reason::NotFound);
    let with_twin = BLOCK.to_owned() + &BLOCK.replace("left", "up").replace("door", "hatch");
    assert_eq!(refused(&with_twin, &old, &new).reason, Reason::Ambiguous(2));
    let longer = new.clone() + "wait()\nwave()\n";
    let done = longer.replace("lfet", "left").replace("shut(gate)", "leave(now)");
    let new_text = longer.replace("shut(gate)", "leave(now)");
    assert_eq!(refused(&format!("{BLOCK}{done}"), &old, &new_text).reason, Reason::AlreadyApplied);
    assert_eq!(replace(BLOCK, &old, &new, Occurrences::All).unwrap_err().reason, Reason::NotFound);
}

#[test]
fn a_block_that_is_gone_is_not_found_in_its_twin() {
    for (gone, twin) in [("max", "min"), ("getter", "setter"), ("pos_xy", "pos_yx"), ("lose", "loose"), ("row", "rows")]
    {
        let old = BLOCK.replace("left", gone);
        let refusal = refused(&BLOCK.replace("left", twin), &old, &old.replace("walk", "run"));
        assert_eq!(refusal.reason, Reason::NotFound, "{gone}");
    }
}

#[test]
fn a_slip_deep_inside_a_long_word_is_forgiven() {
    for (typed, found) in [
        ("calulate", "calculate"),
        ("parameteers", "parameters"),
        ("getParamter", "getParameter"),
        ("seperate_by", "separate_by"),
        ("arguement", "argument"),
        ("recieve", "receive"),
        ("lenght", "length"),
    ] {
        let old = BLOCK.replace("left", typed);
        let file = BLOCK.replace("left", found);
        assert_eq!(edited(&file, &old, &old.replace("walk", "run")), file.replace("walk", "run"), "{typed}");
    }
}

#[test]
fn long_names_that_differ_by_one_letter_are_twins() {
    for (gone, twin) in [
        ("strcasecmp", "strncasecmp"),
        ("getuid", "geteuid"),
        ("getUserName", "getUsersName"),
        ("getusername", "getusersname"),
        ("readIntegers", "readUIntegers"),
        ("synchronous", "asynchronous"),
        ("getattribute", "setattribute"),
        ("analysis", "analyses"),
        ("identity", "identify"),
        ("strftime", "strptime"),
        ("handler_v1", "handler_v2"),
    ] {
        let old = BLOCK.replace("left", gone);
        let refusal = refused(&BLOCK.replace("left", twin), &old, &old.replace("walk", "run"));
        assert_eq!(refusal.reason, Reason::NotFound, "{gone}");
    }
}

#[test]
fn a_new_depth_that_two_readings_place_differently_is_refused() {
    let file = "f {\n    g {\n        a:\n            b\n";
    let old = "a:\n                b";
    let new = "a:\n            x\n                b";
    assert_eq!(refused(file, old, new).reason, Reason::Nesting);
}

#[test]
fn swapped_letters_that_spell_another_name_of_the_file_are_no_misspelling() {
    let old = BLOCK.replace("across", "acorss");
    assert_eq!(refused(&format!("acorss = 1\n{BLOCK}"), &old, &old.replace("walk", "run")).reason, Reason::NotFound);
}

#[test]
fn spacing_that_carries_meaning_is_not_forgiven() {
    for (file, old) in [
        ("x = not able\n", "x = notable"),
        ("x = a - -b\n", "x = a --b"),
        ("x = a > > b\n", "x = a >> b"),
        ("x = \" \".join(a)\n", "x = \"\".join(a)"),
        ("x = a.split(', ')\n", "x = a.split(',')"),
        ("max_x  = 1\n", "x = 1"),
        ("x  = 10\n", "x = 1"),
    ] {
        assert_eq!(refused(file, old, &old.replacen('x', "y", 1)).reason, Reason::NotFound, "{old}");
    }
}

#[test]
fn nesting_that_is_not_the_files_is_refused() {
    let file = "if a:\n    b()\n    c()\nd()\n";
    for old in ["if a:\n    b()\nc()\nd()", "if a:\nb()\nc()\nd()", "if a:\n  b()\n    c()\nd()"] {
        assert_eq!(refused(file, old, &old.replace("c()", "e()")).reason, Reason::Nesting, "{old}");
    }
}

#[test]
fn a_guess_about_blank_lines_or_escapes_is_refused() {
    assert_eq!(refused("a\n\nb\n", "a\nb", "a\nx\nb").reason, Reason::BlankLines);
    assert_eq!(refused("a\nb\n", r"a\nb", r#"a\nprint("x\n")\nb"#).reason, Reason::UnclearEscapes);
}

#[test]
fn an_edit_that_changes_nothing_is_refused() {
    assert_eq!(refused("a\n", "", "b").reason, Reason::Empty);
    assert_eq!(refused("a\n", "a", "a").reason, Reason::Unchanged);
    assert_eq!(refused("a = 1\n", "a=1", "a = 1").reason, Reason::AlreadyApplied);
}

#[test]
fn every_place_that_matched_is_shown() {
    let refusal = refused("a:\n  go()\nb:\n\tgo()\n", "go()", "stop()");
    let shown: Vec<_> = refusal.excerpts.iter().map(|excerpt| (excerpt.line, excerpt.text.as_str())).collect();
    assert_eq!(shown, [(2, "1|a:\n2|  go()\n3|b:"), (4, "3|b:\n4|\tgo()")]);
    assert_eq!(refused("aaa", "aa", "b").reason, Reason::Ambiguous(2));
}

#[test]
fn a_miss_shows_the_closest_lines_verbatim() {
    let refusal = refused("one\ntwo\n\ttimeout  = 30 \nthree\nfour\n", "timeout = 60", "timeout = 90");
    assert_eq!(refusal.excerpts[0].text, "2|two\n3|\ttimeout  = 30 \n4|three");
}

#[test]
fn a_file_of_lookalikes_is_refused_instead_of_searched_in_quadratic_time() {
    let file = "x  y\n".repeat(50_000);
    let old = "x y\n".repeat(5_000);
    assert_eq!(refused(&file, &old, "z").reason, Reason::TooRepetitive);
    assert_eq!(refused(&file, &(old + "w"), "z").reason, Reason::TooRepetitive);
}

#[test]
fn replacements_that_would_fill_memory_are_refused() {
    let refusal = replace(&"a".repeat(10_000), "a", &"b".repeat(10_000), Occurrences::All).unwrap_err();
    assert_eq!(refusal.reason, Reason::TooLarge);
}

#[test]
fn new_text_that_is_there_already_is_pointed_out() {
    let refusal = refused("def f():\n    limit = compute(20)\n    return limit\n", "limit = 10", "limit = compute(20)");
    assert_eq!(refusal.reason, Reason::AlreadyApplied);
    assert!(refusal.excerpts[0].text.contains("2|    limit = compute(20)"));
    assert_eq!(refused("x = 2\n", "x = 1", "x = 2").reason, Reason::AlreadyApplied);
    assert_eq!(refused("f(x)\n", "y", "x").reason, Reason::NotFound);
    assert_eq!(refused("a = 1\nb = 2\n", "zero = 0\nb = 2", "b = 2").reason, Reason::NotFound);
}

#[test]
fn a_near_miss_is_quoted_from_its_first_line_to_its_last() {
    for fillers in [9, 200] {
        let middle: String = (0..fillers).map(|number| format!("filler {number}\n")).collect();
        let file = format!("head\nstart of the list\n{middle}finish here\ntail\n");
        let refusal = refused(&file, "start of the list\nfiller 0\nfinish here", "gone for good");
        let quote = &refusal.excerpts[0].text;
        assert!(
            quote.contains("2|start of the list") && quote.contains(&format!("{}|finish here", fillers + 3)),
            "{quote}"
        );
    }
}

#[test]
fn a_match_at_the_end_of_a_function_is_quoted_with_that_function_and_not_the_next() {
    let function = |name: &str| format!("def {name}():\n    a()\n    b()\n    c()\n    go()\n\n");
    let refusal = refused(&(function("first") + &function("second")), "go()", "stop()");
    let quotes: Vec<&str> = refusal.excerpts.iter().map(|excerpt| excerpt.text.as_str()).collect();
    assert!(quotes[0].starts_with("1|def first():") && !quotes[0].contains("second"), "{quotes:?}");
    assert!(quotes[1].starts_with("7|def second():"), "{quotes:?}");
}

#[test]
fn matches_are_quoted_up_to_the_line_that_tells_them_apart() {
    let function = |name: &str| {
        format!("def {name}():\n    a()\n    b()\n    c()\n    go()\n    d()\n    e()\n    f()\n    g()\n")
    };
    let refusal = refused(&(function("first") + &function("second")), "go()", "stop()");
    assert!(refusal.excerpts[0].text.starts_with("1|def first():"), "{refusal:?}");
    assert!(refusal.excerpts[1].text.starts_with("10|def second():"), "{refusal:?}");
}

#[test]
fn line_numbers_never_reach_the_file() {
    let file = "alpha\nbeta\ngamma\n";
    for (old, new) in [
        ("beta", "2|BETA"),
        ("alpha\nbeta", "1|alpha\n2|BETA"),
        ("beta ", "     2\tBETA"),
        ("2|beta", "2|beta\n2a|more"),
    ] {
        assert_eq!(refused(file, old, new).reason, Reason::LineNumbers, "{new}");
    }
    assert_eq!(refused(file, "beta\ngamma", "2: beta\n3: delta").reason, Reason::LineNumbers);
    assert_eq!(edited(file, "beta\ngamma", "200: ok\n404: gone"), "alpha\n200: ok\n404: gone\n");
    assert_eq!(edited("id|name\n1|ash\n", "1|ash", "1|ash\n2|oak"), "id|name\n1|ash\n2|oak\n");
}

#[test]
fn text_with_two_kinds_of_escape_is_decoded_whole_or_refused() {
    let file = "  a = make<T>(\"x\");\n";
    for (old, new) in [
        ("  a = make&lt;T&gt;(\"x\");", "  b &#x3d; 1;\n  a = make&lt;T&gt;(\"x\");"),
        ("  a = make&lt;T&gt;(\"x\");", r#"  b = 1;\n  a = make&lt;T&gt;("x");"#),
        (r#"  a = make<T>(\"x\");"#, r#"  b = 1;\n  a = make<T>(\"x\");"#),
        (r#"  a = make&lt;T&gt;(\"x\");"#, r#"  b = 1;\n  a = make&lt;T&gt;(\"x\");"#),
    ] {
        match replace(file, old, new, Occurrences::One) {
            Ok(edit) => assert_eq!(edit.text, format!("  b = 1;\n{file}")),
            Err(refusal) => assert_eq!(refusal.reason, Reason::UnclearEscapes),
        }
    }
}
