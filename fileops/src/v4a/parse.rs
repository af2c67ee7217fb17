//! Reads the text of a patch.

use super::{Hunk, Operation, Sign, frame};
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

pub(super) enum Marker<'a> {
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

pub(super) fn marker(line: &str) -> Option<Marker<'_>> {
    let text = line.strip_prefix("***")?.trim();
    let text = text.strip_suffix(" ***").unwrap_or(text);
    let (name, value) =
        text.split_once(':').map_or((text.trim_end_matches(['*', ' ']), ""), |(a, b)| (a.trim(), b.trim()));
    Some(match name.to_ascii_lowercase().as_str() {
        "begin patch" => Marker::Begin,
        "end patch" | "end of patch" => Marker::End,
        "end of file" => Marker::EndOfFile,
        "add file" => Marker::Add(value),
        "update file" => Marker::Update(value),
        "delete file" => Marker::Delete(value),
        "move file" => Marker::Move(value),
        "move to" => Marker::MoveTo(value),
        _ => Marker::Unknown,
    })
}

/// Parses a patch. Prose outside `*** Begin Patch` and `*** End Patch` is ignored, and both are optional.
pub fn parse(patch: &str) -> Result<Vec<Operation>, ParseError> {
    let mut parser = Parser::default();
    for (number, line) in frame::lines(patch) {
        parser.line = number;
        parser.take(line)?;
    }
    if let (Part::After, Some((_, line))) = (parser.part, &parser.open) {
        let problem = "this operation comes after `*** End Patch`. Move it inside the patch, or leave it out";
        return Err(ParseError { line: *line, problem: problem.into() });
    }
    parser.close()?;
    if parser.done.is_empty() {
        let problem = "it holds no operation. Start one with `*** Update File: PATH`, `*** Add File: PATH`, \
                       `*** Delete File: PATH` or `*** Move File: OLD -> NEW`";
        return Err(ParseError { line: 1, problem: problem.into() });
    }
    Ok(parser.done)
}

/// Where a line lies, as to `*** Begin Patch` and `*** End Patch`.
#[derive(Default, Clone, Copy, PartialEq)]
enum Part {
    #[default]
    Before,
    Inside,
    After,
}

#[derive(Default)]
struct Parser {
    part: Part,
    /// The first line of a hunk that belongs to no file.
    stray: Option<usize>,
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
        let path = path.trim();
        let is_quoted = |quote: &str| path.strip_prefix(quote)?.strip_suffix(quote).filter(|x| !x.contains(quote));
        match ["`", "\""].into_iter().find_map(is_quoted).unwrap_or(path) {
            "" => self.fail("a path is missing"),
            path if path.split('/').any(|part| part == "..") => {
                self.fail(format!("{path} holds `..`. Give an absolute path"))
            }
            path if ["\\n+", "\\n@@", "\\n***"].iter().any(|start| path.contains(start)) => {
                self.fail("its line breaks came written out as `\\n`. Send real ones")
            }
            path => Ok(path.to_owned()),
        }
    }

    fn take(&mut self, line: &str) -> Result<(), ParseError> {
        let Some(marker) = marker(line) else { return self.take_content(line) };
        self.empty_lines = 0;
        let operation = match marker {
            Marker::Begin => {
                (self.part, self.stray) = (Part::Inside, None);
                return self.close();
            }
            Marker::End => {
                self.part = Part::After;
                self.close()?;
                return if self.done.is_empty() { Ok(()) } else { self.check_no_stray() };
            }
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
        self.check_no_stray()
    }

    /// To skip such a hunk would report success for a change that was not made.
    fn check_no_stray(&self) -> Result<(), ParseError> {
        let problem = "this hunk belongs to no file. Put `*** Update File: PATH` above it";
        self.stray.map_or(Ok(()), |line| Err(ParseError { line, problem: problem.into() }))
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
            Some((Operation::Delete { .. }, _)) if line.starts_with(['+', ' ']) && !is_blank(line) => {
                return self.fail("a deleted file takes no lines. To remove only some, use `*** Update File:`");
            }
            None if line.starts_with("@@") || (self.part == Part::Inside && is_signed(line)) => {
                self.stray.get_or_insert(self.line);
            }
            Some((Operation::Delete { .. }, _)) | None => {}
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), ParseError> {
        let Some((mut operation, line)) = self.open.take() else { return Ok(()) };
        if let Operation::Update { path, move_to, hunks } = &mut operation {
            hunks.retain(|hunk| !hunk.lines.is_empty());
            if move_to.is_none() && !hunks.iter().any(Hunk::changes_anything) {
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

fn is_signed(line: &str) -> bool {
    line.starts_with(['+', '-']) && !line.starts_with("---") && !line.starts_with("+++")
}

fn take_hunk_line(hunks: &mut Vec<Hunk>, line: &str, empty_lines: usize) {
    let (header, is_first_line) = (line.strip_prefix("@@"), hunks.is_empty());
    if hunks.last().is_none_or(|hunk| hunk.at_end_of_file || (header.is_some() && !hunk.lines.is_empty())) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return };
    if let Some(header) = header {
        return take_header(hunk, header);
    }
    // Empty lines between a file's header and its first line only set them apart.
    let empty_lines = if is_first_line { 0 } else { empty_lines };
    hunk.empty.extend(hunk.lines.len()..hunk.lines.len() + empty_lines);
    hunk.lines.extend(std::iter::repeat_n((Sign::Context, String::new()), empty_lines));
    hunk.unsigned.extend((!line.starts_with(['+', '-', ' '])).then_some(hunk.lines.len()));
    hunk.lines.push(match line.split_at_checked(1) {
        Some(("+", text)) => (Sign::Added, text.to_owned()),
        Some(("-", text)) => (Sign::Removed, text.to_owned()),
        Some((" ", text)) => (Sign::Context, text.to_owned()),
        _ => (Sign::Context, line.to_owned()),
    });
}

/// Takes what follows `@@`: the line numbers of a unified diff, and hints with or without closing marks.
fn take_header(hunk: &mut Hunk, header: &str) {
    let (first, rest) = header.split_once("@@").filter(|(first, _)| is_ranges(first)).unwrap_or(("", header));
    for piece in [first].into_iter().chain(rest.split(" @@ ")) {
        let piece = piece.trim_end().trim_end_matches("@@").trim();
        if is_ranges(piece) {
            hunk.stated_line = piece.split('+').nth(1).and_then(|range| range.split(',').next()?.parse().ok());
        } else if !piece.trim_matches(['.', '…']).is_empty() {
            hunk.hints.push(piece.to_owned());
        }
    }
}

/// Whether this is the `-1,2 +1,3` of a unified diff.
fn is_ranges(text: &str) -> bool {
    text.contains('+') && text.chars().all(|c| c.is_ascii_digit() || " ,+-".contains(c))
}
