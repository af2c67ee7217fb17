//! Seeded properties. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` turn them into a fuzzer.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use toolyard_fileops::fuzzy::{self, Edit, Occurrences, replace};
use toolyard_fileops::v4a::{self, Operation};

use crate::patched;

const PIECES: &[&str] = &[
    "a", "b", "word", "wrod", "1", " ", "  ", "    ", "\t", "\n", "\n", "\n", "\n\n", "\r\n", "\r", "\\n", "\\t", "\\",
    "\\\"", "\\u00e9", "\"", "'", "“", "—", "-", "--", ".", "…", "é", "e\u{301}", "\u{301}", "\u{a0}", "\u{3000}",
    "\u{200b}", "\u{feff}", "山", "（", "(", ")", ":", "=", "\u{338}", "1|", "2|", "```", "&lt;",
];
const PATCH_LINES: &[&str] = &[
    "*** Begin Patch",
    "*** End Patch",
    "*** Update File: f",
    "*** Add File: f",
    "*** Delete File: f",
    "*** Move to: g",
    "*** Move File: f -> ",
    "*** End of File",
    "***",
    "@@",
    "@@ a",
    "@@ -1 +1 @@",
    "\\ No newline",
    "",
];

fn config() -> Config {
    let given = Config::default();
    let rng_seed = if given.rng_seed == RngSeed::Random { RngSeed::Fixed(3) } else { given.rng_seed };
    Config { rng_seed, failure_persistence: None, ..given }
}

fn pieces(most: usize) -> impl Strategy<Value = Vec<String>> {
    let piece = prop_oneof![30 => select(PIECES).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    vec(piece, 0..most)
}

/// Pieces to put in, each in place of so many others.
fn changes() -> impl Strategy<Value = Vec<(Index, usize, &'static str)>> {
    vec((any::<Index>(), 0..2_usize, select(PIECES)), 0..3)
}

fn changed(pieces: &[String], changes: &[(Index, usize, &str)]) -> Vec<String> {
    let mut pieces = pieces.to_vec();
    for (at, count, piece) in changes {
        let at = at.index(pieces.len() + 1);
        pieces.splice(at..pieces.len().min(at + count), [piece.to_string()]);
    }
    pieces
}

/// A text, part of it with slips, and an edit of that part. Unrelated strings would hardly ever match.
fn near_misses() -> impl Strategy<Value = (String, String, String)> {
    (pieces(8), pieces(24), pieces(8), changes(), changes()).prop_map(|(head, part, tail, slips, edits)| {
        let old = changed(&part, &slips);
        ([head, part, tail].concat().concat(), old.concat(), changed(&old, &edits).concat())
    })
}

/// The depth, ending and fate of each line of a file.
fn rows() -> impl Strategy<Value = Vec<(usize, &'static str, u8)>> {
    vec((0..4_usize, select(&["\n", "\n", "\r\n", " \n"][..]), 0..8_u8), 1..30)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn fuzz_chain_never_panics((file, old, new) in near_misses(), all: bool) {
        match replace(&file, &old, &new, if all { Occurrences::All } else { Occurrences::One }) {
            Ok(edit) => prop_assert!(edit.text != file && (all || edit.replacements == 1)),
            Err(refusal) => prop_assert!(refusal.excerpts.iter().all(|shown| shown.line <= file.lines().count())),
        }
    }

    #[test]
    fn fuzz_chain_leaves_bytes_outside_the_match((part, old, new) in near_misses()) {
        let head = "\u{feff}§  §\t\r\n§\n";
        let tail = "\n§ \r\n\t§";
        let lies_inside = !old.contains('§') && old.contains(|c: char| c.is_ascii_graphic());
        if lies_inside && let Ok(edit) = replace(&format!("{head}{part}{tail}"), &old, &new, Occurrences::One) {
            prop_assert!(edit.text.starts_with(head.trim_end()) && edit.text.ends_with(&tail[1..]), "{:?}", edit.text);
            let is_loose = edit.strategy > fuzzy::Strategy::Exact;
            prop_assert!(!is_loose || edit.text.starts_with(head), "{:?}", edit.text);
        }
    }

    #[test]
    fn fuzz_chain_makes_the_edit_asked_for_apart_from_spacing((file, old, new) in near_misses()) {
        let plain = |text: &str| text.replace(|c: char| !c.is_ascii() || "\\|`&".contains(c), "");
        let squashed = |text: &str| text.replace(char::is_whitespace, "");
        let [file, old, new] = [file, old, new].map(|text| plain(&text));
        if let Ok(edit @ Edit { forgiven: None, .. }) = replace(&file, &old, &new, Occurrences::One) {
            let [file, old, new, after] = [file, old, new, edit.text].map(|text| squashed(&text));
            let mut places = (0..=file.len()).filter(|at| file[*at..].starts_with(&old));
            let is_numbered = edit.strategy == fuzzy::Strategy::EscapeNormalized;
            prop_assert!(is_numbered || places.any(|at| after == [&file[..at], &new, &file[at + old.len()..]].concat()));
        }
    }

    #[test]
    fn fuzz_chain_changes_only_the_word_meant(
        rows in rows(),
        (start, length, at) in any::<(Index, Index, Index)>(),
        (unit, typed_unit) in (select(&["\t", "  ", "    "][..]), select(&["\t", "  ", "    "][..])),
    ) {
        let file: String =
            rows.iter().enumerate().map(|(n, row)| format!("{}v{n}  = “x”;{}", unit.repeat(row.0), row.1)).collect();
        let start = start.index(rows.len());
        let block = start..=start + length.index(rows.len() - start);
        let margin = rows[block.clone()].iter().map(|row| row.0).min().unwrap();
        let old: String = block.clone().map(|n| format!("{}v{n} = \"x\";\n", typed_unit.repeat(rows[n].0 - margin))).collect();
        let name = format!("v{} ", start + at.index(block.count()));
        let edit = replace(&file, &old, &old.replace(&name, "other "), Occurrences::One);
        prop_assert_eq!(edit.map(|edit| edit.text), Ok(file.replace(&name, "other ")));
    }

    #[test]
    fn fuzz_v4a_never_panics(
        lines in vec((pieces(4), 0..8_usize, select(PATCH_LINES)), 0..14),
        slips in changes(),
    ) {
        let mut file = Vec::new();
        let mut patch = String::from("*** Update File: f\n");
        for (text, kind, marker) in lines {
            let sign = [" ", " ", "", "-", "-", "+", "+", marker][kind];
            patch.extend([sign, &text.concat(), "\n"]);
            file.extend(text.into_iter().chain(["\n".into()]).filter(|_| kind < 5));
        }
        let file = changed(&file, &slips).concat();
        match v4a::parse(&patch) {
            Err(error) => prop_assert!((1..=patch.lines().count()).contains(&error.line)),
            Ok(operations) => for operation in operations {
                if let Operation::Update { hunks, .. } = operation && let Err(error) = v4a::apply(&file, &hunks) {
                    prop_assert!((1..=hunks.len()).contains(&error.hunk));
                }
            },
        }
    }

    #[test]
    fn fuzz_v4a_round_trips_a_diff(rows in rows(), context in 1..4_usize, crlf: bool) {
        let line = |n: usize, (depth, _, fate): (usize, &str, u8)| {
            let text = format!("line {n}");
            let margin = "  ".repeat(depth);
            match fate {
                0 => vec![format!("-{margin}{text}")],
                1 => vec![format!(" {margin}{text}"), format!("+{margin}new {n}"), "+".into()],
                2 => vec![format!("-{margin}{text}"), format!("+\t{text}  edited ")],
                3 => vec![format!(" {margin}{text}"), " ".into()],
                _ => vec![format!(" {margin}{text}")],
            }
        };
        let mut diff: Vec<String> = rows.iter().enumerate().flat_map(|(n, row)| line(n, *row)).collect();
        diff.push("+last".into());
        let ending = if crlf { "\r\n" } else { "\n" };
        let side = |absent: char| -> String {
            diff.iter().filter(|line| !line.starts_with(absent)).flat_map(|line| [&line[1..], ending]).collect()
        };
        let is_shown = |at: usize| {
            diff[at.saturating_sub(context + 1)..diff.len().min(at + context + 1)].iter().any(|line| !line.starts_with(' '))
        };
        let hunks: Vec<&str> = (0..diff.len()).map(|at| if is_shown(at) { &diff[at] } else { "@@" }).collect();
        let hunks = hunks.join("\n") + "\n*** End of File";
        prop_assert_eq!(patched(&side('+'), &hunks), Ok(side('-')), "{}", hunks);
    }
}
