//! Judges an exact match whose old text left out the indentation of its line.
//!
//! The first new line then lands at that line's depth by itself. The later ones may be typed at their depth in the
//! file, or as if the line stood at the left edge. In the examples, the file's line is `····a()` and the old text `a()`.

use super::columns::heredoc_word;
use super::strings::multiline_strings;
use super::tokens::{BOM, body, closes_block, indent, is_blank, opens_block, trim};

const BLOCK_KEYWORDS: [&str; 14] = [
    "if", "elif", "else", "for", "while", "try", "with", "def", "class", "async", "match", "unless", "begin", "except",
];
const CLOSING_KEYWORDS: [&str; 10] =
    ["else", "elif", "elsif", "except", "finally", "catch", "rescue", "end", "fi", "done"];
const DEFINITION_KEYWORDS: [&str; 10] =
    ["def", "class", "async", "fn", "pub", "func", "function", "export", "impl", "module"];
const PREPROCESSOR_DIRECTIVES: [&str; 6] = ["#if", "#el", "#endif", "#define", "#include", "#pragma"];
/// How far up the line that opens a block is looked for. `replace_all` looks once for each match.
const MAX_LINES_TO_OPENER: usize = 200;

/// The indentation that this text ends in, if its last line holds nothing else.
pub(super) fn margin_before(text: &str) -> &str {
    let rest = text.trim_end_matches([' ', '\t']);
    if rest.is_empty() || rest == BOM || rest.ends_with('\n') { &text[rest.len()..] } else { "" }
}

/// Whether a line typed without its `margin` gets it twice, gains a line right below that lands further out, or opens
/// a block whose body lands level with it. For part of a line, or for several lines, any of those may be meant.
pub(super) fn may_be_misindented(margin: &str, old: &str, new: &str) -> bool {
    if margin.is_empty() || !indent(old).is_empty() {
        return false;
    }
    let is_outside = |line: &str| !is_blank(line) && indent(line).len() < margin.len() && !closes_block(line);
    let is_outdented = is_one_line(old) && new.lines().nth(1).is_some_and(is_outside);
    let opens_empty_block = match (new.lines().next(), new.lines().nth(1)) {
        (Some(first), Some(second)) => opens_block(first) && indent(second) == margin && !closes_block(second),
        _ => false,
    };
    let had_empty_block = old.lines().next().is_some_and(opens_block);
    is_outdented || indent(new) == margin || (opens_empty_block && !had_empty_block)
}

/// Whether a line was typed with too little indentation, and its new lines with the same, so that they would land too
/// far out. Such a line still matches exactly, from the middle of the file's indentation; `missed` is what precedes it.
pub(super) fn is_too_shallow(missed: &str, old: &str, new: &str) -> bool {
    let typed = indent(old);
    if missed.is_empty() || typed.is_empty() || !is_one_line(old) {
        return false;
    }
    let mut lines = new.lines().filter(|line| !is_blank(line));
    let (Some(first), Some(second)) = (lines.next(), lines.next()) else { return false };
    let deepest = if opens_block(first) { typed.len() + missed.len() } else { typed.len() };
    indent(first) == typed && (typed.len()..=deepest).contains(&indent(second).len())
}

/// Whether only the old text left out the `margin` of its first line, so that the new first line would get it twice.
/// The second lines of the two texts stand at one depth, which shows that the block is not being pushed in.
pub(super) fn doubles_margin(margin: &str, old: &str, new: &str) -> bool {
    if margin.is_empty() || !indent(old).is_empty() || indent(new) != margin {
        return false;
    }
    let (Some(old_depth), Some(new_depth)) = (second_depth(old), second_depth(new)) else { return false };
    let only_indents_first_line = new[margin.len()..] == *old;
    old_depth == new_depth && !only_indents_first_line
}

fn second_depth(text: &str) -> Option<&str> {
    text.lines().skip(1).find(|line| !is_blank(line)).map(indent)
}

fn is_one_line(text: &str) -> bool {
    !text.trim_end().contains('\n')
}

/// How the model counted the indentation of the new lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depths {
    /// From the left edge of the file, so they go in as typed.
    AsTyped,
    /// From the old line, so they all need its margin.
    FromMargin,
    Unclear,
}

/// An edit of one whole line that was typed without indentation.
pub(super) struct LoneLine<'a> {
    old: &'a str,
    /// The first new line, which may be blank.
    first: &'a str,
    /// The later new lines whose indentation shows nesting.
    later: Vec<LaterLine<'a>>,
}

struct LaterLine<'a> {
    text: &'a str,
    follows_blank: bool,
}

impl<'a> LoneLine<'a> {
    /// Returns nothing for any other kind of edit, and for one that writes no text.
    pub(super) fn new(old: &'a str, new: &'a str) -> Option<Self> {
        let is_lone = !old.strip_suffix('\n').unwrap_or(old).contains('\n') && indent(old).is_empty();
        if !is_lone || is_blank(new) {
            return None;
        }
        let lines: Vec<&str> = new.lines().collect();
        let mut is_quoted = vec![false; lines.len()];
        for string in multiline_strings(&lines).into_iter().filter(|string| !string.is_docstring) {
            is_quoted[string.lines].fill(true);
        }
        if let Some(closer) = heredoc_word(lines[0]).and_then(|word| lines.iter().position(|line| trim(line) == word)) {
            is_quoted[..=closer].fill(true);
        }
        let is_directive = |line: &str| PREPROCESSOR_DIRECTIVES.iter().any(|directive| line.starts_with(directive));
        let shows_nesting = |at: &usize| !is_quoted[*at] && !is_blank(lines[*at]) && !is_directive(lines[*at]);
        let later_line = |at: usize| LaterLine { text: lines[at], follows_blank: is_blank(lines[at - 1]) };
        let later = (1..lines.len()).filter(shows_nesting).map(later_line).collect();
        Some(Self { old: trim(old), first: lines[0], later })
    }

    /// Judges the new lines for a place that has this `margin`, and the text `before` and `after` it.
    pub(super) fn depths(&self, margin: &str, before: &str, after: &str) -> Depths {
        let outermost = self.later.iter().position(|line| !line.text.starts_with(margin));
        if is_blank(self.first) {
            return if outermost.is_none() { Depths::AsTyped } else { Depths::Unclear };
        }
        if !indent(self.first).is_empty() {
            // `····a()` pushes the line in. `····b()` would get the margin twice, which is seldom meant.
            let only_indents = trim(self.first) == self.old && self.later.is_empty();
            return if only_indents { Depths::AsTyped } else { Depths::Unclear };
        }
        match outermost {
            None => self.depths_of_inner_lines(margin),
            Some(position) => self.depths_with_outer_line(margin, position, before, after),
        }
    }

    /// Judges new lines that are all at least as deep as the margin.
    fn depths_of_inner_lines(&self, margin: &str) -> Depths {
        let Some(second) = self.later.first().map(|line| line.text) else { return Depths::AsTyped };
        let lands_level = indent(second) == margin && !closes_block(second);
        if lands_level && is_keyed_list_item(self.first) && !body(second).starts_with(['-', '#']) {
            // `- name: a⏎··run: b` may give the item a key, or end the list.
            return Depths::Unclear;
        }
        if !lands_level || !calls_for_body(self.first) {
            // `a()⏎····b()`, or `if x:⏎········a()`.
            return Depths::AsTyped;
        }
        if first_word(self.first) == "case" && matches!(first_word(second), "case" | "default") {
            // `case 1:⏎····case 2:` are two labels at one depth.
            return Depths::AsTyped;
        }
        // `if x:⏎····a()` cannot mean an empty block, but `key:⏎····other: 1` may mean a sibling.
        let needs_body =
            !without_comment(self.first).ends_with(':') || BLOCK_KEYWORDS.contains(&first_word(self.first));
        if needs_body { Depths::FromMargin } else { Depths::Unclear }
    }

    /// Judges new lines of which the one at this position is the first to be shallower than the margin.
    fn depths_with_outer_line(&self, margin: &str, position: usize, before: &str, after: &str) -> Depths {
        let outer = &self.later[position];
        let is_at_edge = indent(outer.text).is_empty();
        let second = self.later[0].text;
        if calls_for_body(self.first) && !closes_block(second) && (1..=margin.len()).contains(&indent(second).len()) {
            // `try:⏎····a()⏎except E:`. As typed, the first block would be empty.
            return Depths::FromMargin;
        }
        if closes_block(outer.text) || CLOSING_KEYWORDS.contains(&first_word(outer.text)) {
            let is_closed =
                self.later[..position].iter().any(|line| line.text.strip_prefix(margin).is_some_and(is_closer));
            // `if x⏎··a()⏎end` closes its own block, and `a()⏎} else {` closes the file's.
            let closes_own_block = is_at_edge && may_open_block(self.first) && !is_closed;
            if closes_own_block {
                return Depths::FromMargin;
            }
            // At the edge, `else:` cannot belong to a block that is itself indented.
            return if is_at_edge && is_in_nested_block(margin, before) { Depths::Unclear } else { Depths::AsTyped };
        }
        let next = after.lines().find(|line| !is_blank(line)).unwrap_or_default();
        let block_goes_on = indent(next).len() >= margin.len() || closes_block(next);
        if !is_at_edge || position > 0 {
            // `a()⏎····b()⏎⏎def g():`. Some line was typed with indentation that the first line does not call for.
            let leaves_block = outer.follows_blank || (!block_goes_on && !is_at_edge && !self.first.ends_with(','));
            return if leaves_block { Depths::AsTyped } else { Depths::Unclear };
        }
        if self.later.iter().any(|line| line.text.trim_end() == self.old) {
            // `@cached⏎a()`. The old line stays, and is typed without its margin again.
            return Depths::FromMargin;
        }
        match (outer.follows_blank && is_definition(outer.text), block_goes_on) {
            // `a()⏎⏎def g():` after the last line of a block.
            (true, false) => Depths::AsTyped,
            // `a()⏎b()` in the middle of a block, which a line at the edge would break.
            (false, true) => Depths::FromMargin,
            (true, true) | (false, false) => Depths::Unclear,
        }
    }
}

/// Whether the line that opens the block at this margin is indented too. It is the nearest shallower one in `before`.
fn is_in_nested_block(margin: &str, before: &str) -> bool {
    let mut lines_above = before.lines().rev().take(MAX_LINES_TO_OPENER);
    let opener = lines_above.find(|line| !is_blank(line) && indent(line).len() < margin.len());
    opener.is_some_and(|line| !indent(line).is_empty())
}

fn first_word(line: &str) -> &str {
    body(line).split(|character: char| !character.is_alphanumeric() && character != '_').next().unwrap_or_default()
}

/// Whether a line, given without the margin, closes a block at that margin.
fn is_closer(line: &str) -> bool {
    indent(line).is_empty() && (closes_block(line) || CLOSING_KEYWORDS.contains(&first_word(line)))
}

/// Whether a line opens a block in some language, also in one that has no colon or bracket for it.
fn may_open_block(line: &str) -> bool {
    let opens_tag = line.starts_with('<') && !line.contains("</") && !line.contains("/>");
    let has_keyword = BLOCK_KEYWORDS.contains(&first_word(line)) && !line.trim_end().ends_with([';', '}']);
    // Ruby has `each do |item|`, and Lua `local function f()`.
    let words: Vec<&str> = line.split([' ', '(']).collect();
    let opens_by_word = words.iter().any(|word| ["do", "function"].contains(word)) && !words.contains(&"end");
    calls_for_body(line) || opens_tag || has_keyword || (opens_by_word && !line.contains('}'))
}

/// Whether the next line has to be deeper: after `if x:`, also with a comment, and after `if (x)` without a brace.
fn calls_for_body(line: &str) -> bool {
    let code = without_comment(line);
    opens_block(line) || opens_block(code) || is_bare_condition(code)
}

/// The line up to its comment, if it has one outside a string.
fn without_comment(line: &str) -> &str {
    let start = [" # ", " // "].iter().filter_map(|marker| line.find(marker)).min();
    let is_outside_strings = |at: &usize| line[..*at].matches(['"', '\'']).count().is_multiple_of(2);
    start.filter(is_outside_strings).map_or(line, |at| &line[..at]).trim_end()
}

/// Whether the code is a keyword and its condition in parentheses, with no statement after them.
fn is_bare_condition(code: &str) -> bool {
    let Some(condition) = ["if (", "for (", "while ("].iter().find_map(|start| code.strip_prefix(start)) else {
        return false;
    };
    let mut depth = 1;
    let closing = condition.bytes().position(|byte| {
        match byte {
            b'(' => depth += 1,
            b')' => depth -= 1,
            _ => {}
        }
        depth == 0
    });
    closing.is_some_and(|at| at + 1 == condition.len())
}

/// Whether a line is an item of a YAML list that has keys, such as `- name: a`.
fn is_keyed_list_item(line: &str) -> bool {
    line.starts_with("- ") && line.split(' ').nth(1).is_some_and(|key| key.ends_with(':'))
}

fn is_definition(line: &str) -> bool {
    DEFINITION_KEYWORDS.contains(&first_word(line)) || line.starts_with('@') || line.starts_with("#[")
}
