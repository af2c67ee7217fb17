//! Reads the text of a patch.

use super::frame::{self, PatchLine};
use super::hunk::{FinalNewline, Hunk, Line, Operation, Sign};
use super::marker::Marker;
use crate::fuzzy::tokens::is_blank;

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

fn error_at(line: usize, problem: impl Into<String>) -> ParseError {
    ParseError { line, problem: problem.into() }
}

/// Parses a patch. Prose outside `*** Begin Patch` and `*** End Patch` is ignored, and both are optional.
pub fn parse(patch: &str) -> Result<Vec<Operation>, ParseError> {
    let mut parser = Parser::default();
    for line in frame::lines(patch) {
        parser.line = line.number;
        match Marker::read(line.text) {
            Some(marker) => parser.take_marker(marker, line)?,
            None => parser.take_content(line)?,
        }
    }
    parser.finish()
}

/// Where a line lies, as to `*** Begin Patch` and `*** End Patch`.
#[derive(Default, Clone, Copy, PartialEq)]
enum Part {
    #[default]
    Before,
    Inside,
    After,
}

/// The operation whose lines are being read.
struct Open {
    operation: Operation,
    header_line: usize,
    header_ends_in_crlf: bool,
}

#[derive(Default)]
struct Parser {
    part: Part,
    /// The first line of a hunk that belongs to no file.
    stray_hunk: Option<usize>,
    done: Vec<Operation>,
    open: Option<Open>,
    /// The number of the line being read.
    line: usize,
    /// Empty lines count only once something follows them in the same hunk.
    empty_lines: usize,
}

impl Parser {
    fn fail<T>(&self, problem: impl Into<String>) -> Result<T, ParseError> {
        Err(error_at(self.line, problem))
    }

    fn open_operation(&mut self) -> Option<&mut Operation> {
        self.open.as_mut().map(|open| &mut open.operation)
    }

    fn path(&self, typed: &str) -> Result<String, ParseError> {
        let path = unquoted(typed.trim());
        if path.is_empty() {
            return self.fail("a path is missing");
        }
        if path.split('/').any(|part| part == "..") {
            return self.fail(format!("{path} holds `..`. Give an absolute path"));
        }
        if ["\\n+", "\\n@@", "\\n***"].iter().any(|line_start| path.contains(line_start)) {
            return self.fail("its line breaks came written out as `\\n`. Send real ones");
        }
        Ok(path.to_owned())
    }

    fn take_marker(&mut self, marker: Marker, line: PatchLine) -> Result<(), ParseError> {
        self.empty_lines = 0;
        let operation = match marker {
            Marker::Add(path) => Operation::Add { path: self.path(path)?, content: String::new() },
            Marker::Update(path) => Operation::Update { path: self.path(path)?, move_to: None, hunks: Vec::new() },
            Marker::Delete(path) => Operation::Delete { path: self.path(path)? },
            Marker::Move(paths) => self.renaming(paths)?,
            Marker::MoveTo(path) => return self.take_new_name(path),
            Marker::Begin => {
                self.part = Part::Inside;
                self.stray_hunk = None;
                return self.close();
            }
            Marker::End => {
                self.part = Part::After;
                self.close()?;
                return if self.done.is_empty() { Ok(()) } else { self.check_no_stray_hunk() };
            }
            Marker::EndOfFile => {
                if let Some(Operation::Update { hunks, .. }) = self.open_operation()
                    && let Some(hunk) = hunks.last_mut()
                {
                    hunk.at_end_of_file = true;
                }
                return Ok(());
            }
            Marker::Unknown if self.open.is_none() && !line.text.contains("File:") => return Ok(()),
            Marker::Unknown => {
                return self.fail(format!("`{}` is no V4A marker. Start a line of context with a space", line.text));
            }
        };
        self.close()?;
        self.open = Some(Open { operation, header_line: line.number, header_ends_in_crlf: line.ends_in_crlf });
        self.check_no_stray_hunk()
    }

    /// Reads the `OLD -> NEW` of `*** Move File:`.
    fn renaming(&self, paths: &str) -> Result<Operation, ParseError> {
        let Some((from, to)) = paths.split_once(" -> ").or_else(|| paths.split_once("->")) else {
            return self.fail("write a move as `*** Move File: OLD -> NEW`");
        };
        Ok(Operation::Update { path: self.path(from)?, move_to: Some(self.path(to)?), hunks: Vec::new() })
    }

    fn take_new_name(&mut self, path: &str) -> Result<(), ParseError> {
        let path = self.path(path)?;
        let Some(Operation::Update { move_to: move_to @ None, .. }) = self.open_operation() else {
            return self.fail("`*** Move to:` belongs once after `*** Update File:`");
        };
        *move_to = Some(path);
        Ok(())
    }

    /// To skip a hunk that belongs to no file would report success for a change that was not made.
    fn check_no_stray_hunk(&self) -> Result<(), ParseError> {
        match self.stray_hunk {
            Some(line) => Err(error_at(line, "this hunk belongs to no file. Put `*** Update File: PATH` above it")),
            None => Ok(()),
        }
    }

    fn take_content(&mut self, line: PatchLine) -> Result<(), ParseError> {
        let text = line.text;
        if text.is_empty() {
            self.empty_lines += 1;
            return Ok(());
        }
        let empty_lines = std::mem::take(&mut self.empty_lines);
        let is_inside = self.part == Part::Inside;
        match self.open_operation() {
            Some(operation) if text.starts_with("\\ ") => take_missing_newline(operation),
            Some(Operation::Add { content, .. }) => match text.strip_prefix('+') {
                Some(text) => {
                    let ending = if line.ends_in_crlf { "\r\n" } else { "\n" };
                    content.extend([&ending.repeat(empty_lines), text, ending]);
                }
                None if text.starts_with("@@") && content.is_empty() => {}
                None => return self.fail("every line of an added file starts with `+`"),
            },
            Some(Operation::Update { hunks, .. }) => take_hunk_line(hunks, text, empty_lines),
            Some(Operation::Delete { .. }) if text.starts_with(['+', ' ']) && !is_blank(text) => {
                return self.fail("a deleted file takes no lines. To remove only some, use `*** Update File:`");
            }
            None if text.starts_with("@@") || (is_inside && is_signed(text)) => {
                self.stray_hunk.get_or_insert(line.number);
            }
            Some(Operation::Delete { .. }) | None => {}
        }
        Ok(())
    }

    /// Ends the open operation, if there is one.
    fn close(&mut self) -> Result<(), ParseError> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        match &mut open.operation {
            Operation::Update { path, move_to, hunks } => {
                hunks.retain(|hunk| !hunk.lines.is_empty());
                if move_to.is_none() && hunks.iter().all(Hunk::is_anchor) {
                    let problem = format!("the update of {path} has no line that starts with `+` or `-`");
                    return Err(error_at(open.header_line, problem));
                }
            }
            // CRLF on every line of a patch may be an accident of its transport, and would keep a script from starting.
            Operation::Add { content, .. } if open.header_ends_in_crlf && content.starts_with("#!") => {
                *content = content.replace("\r\n", "\n");
            }
            Operation::Add { .. } | Operation::Delete { .. } => {}
        }
        self.done.push(open.operation);
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Operation>, ParseError> {
        if let (Part::After, Some(open)) = (self.part, &self.open) {
            let problem = "this operation comes after `*** End Patch`. Move it inside the patch, or leave it out";
            return Err(error_at(open.header_line, problem));
        }
        self.close()?;
        if self.done.is_empty() {
            let problem = "it holds no operation. Start one with `*** Update File: PATH`, `*** Add File: PATH`, \
                           `*** Delete File: PATH` or `*** Move File: OLD -> NEW`";
            return Err(error_at(1, problem));
        }
        Ok(self.done)
    }
}

/// A path without the backticks or double quotes around it.
fn unquoted(path: &str) -> &str {
    let inside = |quote: char| path.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    inside('`').or_else(|| inside('"')).unwrap_or(path)
}

fn is_signed(line: &str) -> bool {
    line.starts_with(['+', '-']) && !line.starts_with("---") && !line.starts_with("+++")
}

/// Takes a `\ No newline at end of file`, which speaks of the line before it.
fn take_missing_newline(operation: &mut Operation) {
    match operation {
        Operation::Add { content, .. } => {
            let unterminated = content.strip_suffix("\r\n").or_else(|| content.strip_suffix('\n')).unwrap_or(content);
            content.truncate(unterminated.len());
        }
        Operation::Update { hunks, .. } => {
            let Some(hunk) = hunks.last_mut() else { return };
            match hunk.lines.last().map(|line| line.sign) {
                // The old text lacks the newline. So does the new one only if a second such line says so.
                Some(Sign::Removed) => _ = hunk.final_newline.get_or_insert(FinalNewline::Present),
                Some(Sign::Added) => hunk.final_newline = Some(FinalNewline::Absent),
                Some(Sign::Context) | None => {}
            }
        }
        Operation::Delete { .. } => {}
    }
}

/// Takes a line of an update, and the empty lines that came before it.
fn take_hunk_line(hunks: &mut Vec<Hunk>, line: &str, empty_lines: usize) {
    let header = line.strip_prefix("@@");
    // Empty lines between a file's header and its first line only set them apart.
    let empty_lines = if hunks.is_empty() { 0 } else { empty_lines };
    let is_complete = |hunk: &Hunk| hunk.at_end_of_file || (header.is_some() && !hunk.lines.is_empty());
    if hunks.last().is_none_or(is_complete) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return };
    if let Some(header) = header {
        return take_header(hunk, header);
    }
    hunk.lines.extend(std::iter::repeat_n(Line::read(""), empty_lines));
    hunk.lines.push(Line::read(line));
}

/// Takes what follows `@@`: the line numbers of a unified diff, and hints with or without closing marks.
fn take_header(hunk: &mut Hunk, header: &str) {
    let (ranges, hints) = header.split_once("@@").filter(|(first, _)| is_ranges(first)).unwrap_or(("", header));
    for piece in [ranges].into_iter().chain(hints.split(" @@ ")) {
        let piece = piece.trim_end().trim_end_matches("@@").trim();
        let is_ellipsis = piece.trim_matches(['.', '…']).is_empty();
        if is_ranges(piece) {
            hunk.stated_line = first_new_line(piece);
        } else if !is_ellipsis {
            hunk.hints.push(piece.to_owned());
        }
    }
}

/// Whether this is the `-1,2 +1,3` of a unified diff.
fn is_ranges(text: &str) -> bool {
    text.contains('+') && text.chars().all(|character| character.is_ascii_digit() || " ,+-".contains(character))
}

/// The 5 of `-1,2 +5,3`.
fn first_new_line(ranges: &str) -> Option<usize> {
    let (_, new_range) = ranges.split_once('+')?;
    new_range.split(',').next()?.parse().ok()
}
