//! Applies the old-to-new difference to the file's own lines, so that what the edit leaves alone keeps its bytes.

use super::blanks::Layout;
use super::change::{Change, Row};
use super::place::Place;
use super::refusal::Reason;
use super::source::{Source, Splice};
use super::writer::Writer;

/// A line of the result.
struct Written {
    text: String,
    /// The line of the file whose ending it takes.
    beside: usize,
}

pub(super) fn rewrite(source: &Source, change: &Change, place: &Place) -> Result<Splice, Reason> {
    if !place.keeps_cut_lines(change) {
        return Err(Reason::PartOfLine);
    }
    let layout = Layout::new(source, change, place).ok_or(Reason::BlankLines)?;
    let lines = new_lines(source, change, place, &layout)?;
    Ok(join(source, place, &lines))
}

fn new_lines(source: &Source, change: &Change, place: &Place, layout: &Layout) -> Result<Vec<Written>, Reason> {
    let mut writer = Writer::new(source, change, place, &layout.file_lines)?;
    let mut lines: Vec<Written> = Vec::new();
    let mut beside = place.lines.start;
    for (index, row) in change.rows.iter().enumerate() {
        for line in layout.unseen.get(&index).cloned().unwrap_or_default() {
            lines.push(Written { text: source.line(line).to_owned(), beside: line });
        }
        let file_line = row.old().and_then(|old| layout.file_lines[old]);
        beside = file_line.unwrap_or(beside);
        let text = match (*row, file_line) {
            (Row::Pair { old, new }, Some(line)) => Some(writer.edited(old, new, line)?),
            (Row::Pair { .. }, None) => layout.supplied.contains(&index).then(String::new),
            (Row::Insert { new }, _) => Some(writer.added(new)?),
            (Row::Delete { .. }, _) => None,
        };
        lines.extend(text.map(|text| Written { text, beside }));
        writer.pass(*row);
    }
    Ok(lines)
}

/// Gives the lines their endings. A file without a final newline stays without one.
fn join(source: &Source, place: &Place, lines: &[Written]) -> Splice {
    let mut range = place.bytes(source);
    let mut text = String::new();
    let mut ending = "";
    for line in lines {
        text.push_str(ending);
        text.push_str(&line.text);
        ending = source.ending_near(line.beside);
    }
    if place.suffix > 0 {
        // The rest of the last line follows, with its own ending.
        return Splice { range, text };
    }
    let old_ending = if place.lines.end == 0 { "\n" } else { source.ending(place.lines.end - 1) };
    match lines.last() {
        // The start of the first line stays, and still needs its ending.
        None if place.prefix > 0 => text.push_str(old_ending),
        // The line before becomes the last, and gives up its ending.
        None if old_ending.is_empty() && place.lines.start > 0 => {
            range.start -= source.ending(place.lines.start - 1).len();
        }
        None => {}
        // An empty last line exists only by its ending.
        Some(last) if !old_ending.is_empty() || last.text.is_empty() => text.push_str(ending),
        Some(_) => {}
    }
    Splice { range, text }
}
