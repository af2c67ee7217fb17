//! Reads the text of a patch.

use super::{Hunk, Operation, Sign};
use crate::fuzzy::BOM;
use crate::fuzzy::tokens::{indent, is_blank};

/// A patch that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the patch: {problem}")]
#[non_exhaustive]
pub struct ParseError {
    /// The line at fault, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub problem: String,
}

enum Marker<'a> {
    Begin,
    End,
    EndOfFile,
    Add(&'a str),
    Update(&'a str),
    Delete(&'a str),
    Move(&'a str),
    MoveTo(&'a str),
    Unknown,
}

fn marker(line: &str) -> Option<Marker<'_>> {
    let text = line.strip_prefix("***")?.trim();
    let (name, value) =
        text.split_once(':').map_or((text.trim_end_matches(['*', ' ']), ""), |(a, b)| (a.trim(), b.trim()));
    Some(match name.to_ascii_lowercase().as_str() {
        "begin patch" => Marker::Begin,
        "end patch" => Marker::End,
        "end of file" => Marker::EndOfFile,
        "add file" => Marker::Add(value),
        "update file" => Marker::Update(value),
        "delete file" => Marker::Delete(value),
        "move file" => Marker::Move(value),
        "move to" => Marker::MoveTo(value),
        _ => Marker::Unknown,
    })
}

/// Parses a patch. Text outside `*** Begin Patch` and `*** End Patch` is ignored, and both are optional.
pub fn parse(patch: &str) -> Result<Vec<Operation>, ParseError> {
    let mut parser = Parser::default();
    let lines = patch.strip_prefix(BOM).unwrap_or(patch).lines();
    // A patch that was a string in indented code has that margin on every line.
    let is_header = |line: &&str| marker(line.trim_start()).is_some_and(|marker| !matches!(marker, Marker::Unknown));
    let margin = lines.clone().find(is_header).map_or("", indent);
    let has_margin = |line: &str| is_blank(line) || line.starts_with(margin);
    let margin = if lines.clone().all(has_margin) { margin } else { "" };
    for line in lines {
        parser.line += 1;
        parser.take(line.strip_prefix(margin).unwrap_or_default())?;
    }
    parser.close()?;
    if parser.done.is_empty() {
        let problem = "it holds no operation. Start one with `*** Update File: PATH`, `*** Add File: PATH`, \
                       `*** Delete File: PATH` or `*** Move File: OLD -> NEW`";
        return Err(ParseError { line: 1, problem: problem.into() });
    }
    Ok(parser.done)
}

#[derive(Default)]
struct Parser {
    done: Vec<Operation>,
    /// The operation being read, and the line of its header.
    open: Option<(Operation, usize)>,
    line: usize,
    /// Empty lines count only once something follows them in the same hunk.
    empty_lines: usize,
}

impl Parser {
    fn fail<T>(&self, problem: impl Into<String>) -> Result<T, ParseError> {
        Err(ParseError { line: self.line, problem: problem.into() })
    }

    fn path(&self, path: &str) -> Result<String, ParseError> {
        match path.trim() {
            "" => self.fail("a path is missing"),
            path if path.split('/').any(|part| part == "..") => {
                self.fail(format!("{path} holds `..`. Give an absolute path"))
            }
            path => Ok(path.to_owned()),
        }
    }

    fn take(&mut self, line: &str) -> Result<(), ParseError> {
        let Some(marker) = marker(line) else { return self.take_content(line) };
        self.empty_lines = 0;
        let operation = match marker {
            Marker::Begin | Marker::End => return self.close(),
            Marker::Add(path) => Operation::Add { path: self.path(path)?, content: String::new() },
            Marker::Update(path) => Operation::Update { path: self.path(path)?, move_to: None, hunks: Vec::new() },
            Marker::Delete(path) => Operation::Delete { path: self.path(path)? },
            Marker::Move(paths) => {
                let Some((from, to)) = paths.split_once(" -> ").or_else(|| paths.split_once("->")) else {
                    return self.fail("write a move as `*** Move File: OLD -> NEW`");
                };
                Operation::Update { path: self.path(from)?, move_to: Some(self.path(to)?), hunks: Vec::new() }
            }
            Marker::MoveTo(path) => {
                let path = self.path(path)?;
                let Some((Operation::Update { move_to: move_to @ None, .. }, _)) = &mut self.open else {
                    return self.fail("`*** Move to:` belongs once after `*** Update File:`");
                };
                *move_to = Some(path);
                return Ok(());
            }
            Marker::EndOfFile => {
                if let Some((Operation::Update { hunks, .. }, _)) = &mut self.open {
                    hunks.last_mut().into_iter().for_each(|hunk| hunk.at_end_of_file = true);
                }
                return Ok(());
            }
            Marker::Unknown if self.open.is_none() && !line.contains("File:") => return Ok(()),
            Marker::Unknown => {
                return self.fail(format!("`{line}` is no V4A marker. Start a line of context with a space"));
            }
        };
        self.close()?;
        self.open = Some((operation, self.line));
        Ok(())
    }

    fn take_content(&mut self, line: &str) -> Result<(), ParseError> {
        if line.is_empty() {
            self.empty_lines += 1;
            return Ok(());
        }
        let empty_lines = std::mem::take(&mut self.empty_lines);
        if line.starts_with("\\ ") {
            return Ok(());
        }
        match &mut self.open {
            Some((Operation::Add { content, .. }, _)) => match line.strip_prefix('+') {
                Some(text) => content.extend([&"\n".repeat(empty_lines), text, "\n"]),
                None if line.starts_with("@@") && content.is_empty() => {}
                None => return self.fail("every line of an added file starts with `+`"),
            },
            Some((Operation::Update { hunks, .. }, _)) => take_hunk_line(hunks, line, empty_lines),
            Some((Operation::Delete { .. }, _)) if line.starts_with('+') => {
                return self.fail("a deleted file takes no lines");
            }
            Some((Operation::Delete { .. }, _)) | None => {}
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), ParseError> {
        let Some((mut operation, line)) = self.open.take() else { return Ok(()) };
        if let Operation::Update { path, move_to, hunks } = &mut operation {
            hunks.retain(|hunk| !hunk.lines.is_empty());
            if move_to.is_none() && !hunks.iter().any(|hunk| hunk.has(Sign::Added) || hunk.has(Sign::Removed)) {
                return Err(ParseError {
                    line,
                    problem: format!("the update of {path} has no line that starts with `+` or `-`"),
                });
            }
        }
        self.done.push(operation);
        Ok(())
    }
}

fn take_hunk_line(hunks: &mut Vec<Hunk>, line: &str, empty_lines: usize) {
    let header = line.strip_prefix("@@");
    if hunks.last().is_none_or(|hunk| hunk.at_end_of_file || (header.is_some() && !hunk.lines.is_empty())) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return };
    if let Some(header) = header {
        hunk.hints.extend(hint(header).map(str::to_owned));
        return;
    }
    hunk.lines.extend(std::iter::repeat_n((Sign::Context, String::new()), empty_lines));
    hunk.lines.push(match line.split_at_checked(1) {
        Some(("+", text)) => (Sign::Added, text.to_owned()),
        Some(("-", text)) => (Sign::Removed, text.to_owned()),
        Some((" ", text)) => (Sign::Context, text.to_owned()),
        _ => (Sign::Context, line.to_owned()),
    });
}

/// What follows `@@`, without closing marks and without the line numbers of a unified diff.
fn hint(header: &str) -> Option<&str> {
    let is_ranges = |text: &str| text.contains('+') && text.chars().all(|c| c.is_ascii_digit() || " ,+-".contains(c));
    let hint = match header.split_once("@@") {
        Some((ranges, rest)) if is_ranges(ranges) => rest,
        _ => header.trim_end().trim_end_matches("@@"),
    };
    Some(hint.trim()).filter(|hint| !hint.is_empty() && !is_ranges(hint))
}
