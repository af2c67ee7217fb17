//! Adds lines to a file, at a place that is given by its number.

use super::changes::{ChangeSet, EditedFile, TextChange};
use super::error::{FileError, FileErrorKind};
use super::files::{Files, Typed};
use super::locked::{EditedText, LockedFiles, Plan};
use crate::remote::commit::Step;

impl Files {
    /// Adds whole lines after the line with this number, or at the top for 0. They get the file's line endings.
    ///
    /// A number means another place once the file has changed, so the edit is refused if it has since this agent's read.
    pub(crate) async fn insert(&self, path: &str, after_line: usize, lines: String) -> Result<ChangeSet, FileError> {
        self.edit(&[path.to_owned()], lines.len(), move |locked| plan(locked, after_line, &lines)).await
    }
}

fn plan(locked: &LockedFiles, after_line: usize, lines: &str) -> Result<Plan, FileError> {
    let file = &locked.snapshots[0];
    let (before, format) = locked.text(file)?;
    locked.check_as_read(file)?;
    let insert = |text: &str| match with_lines_after(text, after_line, lines) {
        Ok(longer) => Ok((longer, ())),
        Err(total) => {
            let predicate = format!("has {total} lines, so nothing can go after line {after_line}. Give 0 to {total}");
            Err(FileError::about(FileErrorKind::InvalidEdit, file, predicate))
        }
    };
    let EditedText { text: after, cells, outcome: () } = locked.edit_text(file, &before, insert)?;

    let mut notices = Vec::new();
    let text = TextChange { before, after };
    let new_bytes = locked.encode(file, format, &text, Typed::Parts, &mut notices)?;
    let edited = EditedFile {
        from: Some(file.target.clone()),
        to: Some(file.target.clone()),
        text: Some(text),
        cells,
        deleted_bytes: None,
        is_secret: locked.policy.is_secret(file),
    };
    let steps = vec![Step::replace(file, locked.bytes(file)?, new_bytes)];
    Ok(Plan { steps, files: vec![edited], notices, ..Plan::default() })
}

/// Returns the text with the lines added. If it is too short for that, the error is its number of lines.
fn with_lines_after(text: &str, after_line: usize, lines: &str) -> Result<String, usize> {
    let total = text.split_inclusive('\n').count();
    if after_line > total {
        return Err(total);
    }
    let offset = text.split_inclusive('\n').take(after_line).map(str::len).sum();
    let (head, tail) = text.split_at(offset);

    let ending = line_ending_at(head, tail);
    let block = lines.lines().collect::<Vec<_>>().join(ending);
    let follows_unended_line = !head.is_empty() && !head.ends_with('\n');
    if follows_unended_line {
        // The file had no final line ending, and stays without one.
        return Ok(format!("{head}{ending}{block}"));
    }
    Ok(format!("{head}{block}{ending}{tail}"))
}

/// Returns the ending of the nearest line above the place between `head` and `tail`, or else of the one below it.
fn line_ending_at(head: &str, tail: &str) -> &'static str {
    let line_above = head.rfind('\n').map(|end| &head[..end]);
    let line_below = || tail.find('\n').map(|end| &tail[..end]);
    let has_crlf = line_above.or_else(line_below).is_some_and(|line| line.ends_with('\r'));
    if has_crlf { "\r\n" } else { "\n" }
}

#[cfg(test)]
mod tests {
    use super::with_lines_after;

    #[test]
    fn lines_go_in_whole_and_take_the_endings_of_the_file() {
        let cases = [
            ("a\nb\n", 0, "x", "x\na\nb\n"),
            ("a\nb\n", 1, "x\ny\n", "a\nx\ny\nb\n"),
            ("a\nb\n", 2, "x", "a\nb\nx\n"),
            ("a\nb", 2, "x\n", "a\nb\nx"),
            ("a\r\nb\r\n", 0, "x\ny", "x\r\ny\r\na\r\nb\r\n"),
            ("a\r\nb", 2, "x", "a\r\nb\r\nx"),
            ("a\n", 1, "\n", "a\n\n"),
            ("a\n", 0, "x\n\n", "x\n\na\n"),
            ("", 0, "x", "x\n"),
        ];
        for (text, after_line, lines, wanted) in cases {
            assert_eq!(with_lines_after(text, after_line, lines).as_deref(), Ok(wanted));
        }
        assert_eq!(with_lines_after("a\nb\n", 3, "x"), Err(2));
    }
}
