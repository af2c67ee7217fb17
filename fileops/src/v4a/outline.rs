//! Which lines belong to a line, judged by layout alone: its indented block, or the section that it heads.

use std::ops::Range;

use super::quotes::last_quoted_line;
use crate::fuzzy::source::Source;
use crate::fuzzy::tokens::indent;

/// Each quote that never closes costs a search to the end of the file.
const MAX_UNCLOSED: usize = 4;

/// The head and the lines that belong to it, if any do.
pub(super) fn block(source: &Source, head: usize) -> Option<Range<usize>> {
    if is_section(source.line(head)) {
        // Headers in a row, such as the attributes of a class, open one section.
        let body = (head + 1..source.len()).find(|line| !is_section(source.line(*line))).unwrap_or(source.len());
        let end = (body..source.len()).find(|line| ends_section(source.line(head), source.line(*line)));
        return Some(head..end.unwrap_or(source.len()));
    }
    let mut owner = head;
    while is_annotation(source.line(owner)) {
        owner = Some(next_outer(source, owner))
            .filter(|next| *next < source.len() && depth(source, *next) == depth(source, head))?;
    }
    let end = next_outer(source, owner);
    (owner + 1..end).any(|line| is_deeper(source, line, owner)).then_some(head..end)
}

/// Whether a line past the head's block is outside every block of that kind.
pub(super) fn lies_between_blocks(source: &Source, head: usize, line: usize) -> bool {
    if is_section(source.line(head)) {
        return is_section(source.line(line));
    }
    !source.is_blank(line) && !is_deeper(source, line, head)
}

fn depth(source: &Source, line: usize) -> usize {
    indent(source.line(line)).len()
}

fn is_deeper(source: &Source, line: usize, head: usize) -> bool {
    let is_item = |line: usize| source.line(line).trim_start().starts_with("- ");
    // A YAML list may stand at its key's own margin.
    let is_listed = || is_item(line) && !is_item(head) && source.line(head).trim_end().ends_with(':');
    !source.is_blank(line)
        && depth(source, line).cmp(&depth(source, head)).then_with(|| is_listed().cmp(&false)).is_gt()
}

/// The first line after those nested under the head. Brackets, comments and labels at its own depth do not end them.
fn next_outer(source: &Source, head: usize) -> usize {
    let starts_another = |line: usize| {
        let text = source.line(line).trim();
        let is_label = text.strip_suffix(':').is_some_and(|name| name.chars().all(|c| c == '_' || c.is_alphanumeric()));
        let under_brace = || source.line(head).contains('(') && !source.line(head).trim_end().ends_with(':');
        text.starts_with(|c: char| c.is_alphanumeric() || "_@[\"'<-".contains(c))
            && text != "where"
            && !(is_label && under_brace())
    };
    let (mut line, mut unclosed) = (head + 1, 0);
    while line < source.len() && (is_deeper(source, line, head) || !starts_another(line)) {
        let last = if unclosed < MAX_UNCLOSED { last_quoted_line(source, line) } else { None };
        unclosed += usize::from(last.is_none());
        line = last.unwrap_or(line) + 1;
    }
    line
}

/// A decorator or an attribute, which belongs to the definition below it.
fn is_annotation(line: &str) -> bool {
    let line = line.trim();
    (line.starts_with('@') || line.starts_with("#[")) && !line.ends_with(['{', ';', ':'])
}

fn is_section(line: &str) -> bool {
    table_name(line).is_some() || heading_level(line).is_some()
}

fn ends_section(head: &str, line: &str) -> bool {
    if let Some(level) = heading_level(head) {
        return heading_level(line).is_some_and(|other| other <= level);
    }
    let is_below = |name: &str| {
        table_name(head).and_then(|outer| name.strip_prefix(outer)).is_some_and(|rest| rest.starts_with('.'))
    };
    table_name(line).is_some_and(|name| !is_below(name))
}

/// The name in an INI or TOML header.
fn table_name(line: &str) -> Option<&str> {
    let name = line.trim_end().strip_prefix('[')?.strip_suffix(']')?.trim_matches(['[', ']']);
    name.starts_with(|c: char| c.is_alphanumeric() || "_\"".contains(c)).then_some(name)
}

/// The level of a Markdown heading. A single `#` more often starts a comment.
fn heading_level(line: &str) -> Option<usize> {
    let text = line.trim_start_matches('#');
    Some(line.len() - text.len()).filter(|level| *level > 1 && text.starts_with(' '))
}
