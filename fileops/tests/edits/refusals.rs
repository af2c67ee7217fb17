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
fn a_line_left_alone_is_forgiven_one_word_and_nothing_else() {
    for typed in
        ["speed = limit + 20", "speed = limit - 10", "pace = bound + 10", "speed = limit", "speed = limit2 + 10"]
    {
        let old = BLOCK.replace("speed = limit + 10", typed);
        assert_eq!(refused(BLOCK, &old, &old.replace("walk", "run")).reason, Reason::NotFound, "{typed}");
    }
}

#[test]
fn a_wrong_word_needs_five_lines_one_place_and_an_edit_not_yet_made() {
    let old = BLOCK.replace("left", "right");
    let new = old.replace("walk", "run");
    assert_eq!(edited(BLOCK, &old, &new), BLOCK.replace("walk", "run"));
    let shorter = |text: &str| text.replace("open(door)\n", "");
    assert_eq!(refused(BLOCK, &shorter(&old), &shorter(&new)).reason, Reason::NotFound);
    let with_twin = BLOCK.to_owned() + &BLOCK.replace("left", "up").replace("door", "hatch");
    assert_eq!(refused(&with_twin, &old, &new).reason, Reason::Ambiguous(2));
    let done = new.replace("shut(gate)", "leave()");
    assert_eq!(refused(&format!("{BLOCK}{done}"), &old, &done).reason, Reason::AlreadyApplied);
    assert_eq!(replace(BLOCK, &old, &new, Occurrences::All).unwrap_err().reason, Reason::NotFound);
}

#[test]
fn a_wrong_word_is_not_forgiven_while_the_block_meant_stands_elsewhere_rearranged() {
    let old = BLOCK.replace("left", "right");
    for rival in [old.replace("walk", "wait()\nwalk"), old.replace("open(door)\n", "") + "open(door)\n"] {
        assert_eq!(refused(&format!("{BLOCK}{rival}"), &old, &old.replace("walk", "run")).reason, Reason::Ambiguous(2));
    }
}

#[test]
fn a_new_depth_that_two_readings_place_differently_is_refused() {
    let file = "f {\n    g {\n        a:\n            b\n";
    let (old, new) = ("a:\n                b", "a:\n            x\n                b");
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
    let (file, old) = ("x  y\n".repeat(50_000), "x y\n".repeat(5_000));
    assert_eq!(refused(&file, &old, "z").reason, Reason::TooRepetitive);
    assert_eq!(refused(&file, &(old + "w"), "z").reason, Reason::TooRepetitive);
}

#[test]
fn replacements_that_would_fill_memory_are_refused() {
    let refusal = replace(&"a".repeat(10_000), "a", &"b".repeat(10_000), Occurrences::All).unwrap_err();
    assert_eq!(refusal.reason, Reason::TooLarge);
}
