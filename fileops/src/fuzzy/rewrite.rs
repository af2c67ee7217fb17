//! Applies the old-to-new difference to the file's own lines.

use std::collections::HashMap;
use std::ops::Range;

use super::change::{Change, Row};
use super::columns::{added_heredocs, item_key_column};
use super::indent::Indents;
use super::locate::{Place, keeps_cut_lines};
use super::merge::{Typography, merge};
use super::near;
use super::refusal::{Reason, Refusal};
use super::source::{Source, Splice};
use super::tokens::{body, indent, is_blank, trim};

pub(crate) fn rewrite(source: &Source, change: &Change, place: &Place) -> Result<Splice, Refusal> {
    let refuse = |reason| Refusal::at(reason, source, place.lines.clone());
    if !keeps_cut_lines(change, place) {
        return Err(refuse(Reason::PartOfLine));
    }
    let layout = Layout::new(change, place).ok_or_else(|| refuse(Reason::BlankLines))?;
    let lines = new_lines(source, change, place, &layout).ok_or_else(|| refuse(Reason::Nesting))?;
    let splice = join(source, place, &lines);
    if place.forgiven.is_some() {
        near::check_not_applied(source, change, place, &splice.text)?;
    }
    Ok(splice)
}

/// Which of the file's lines each old line stands for. Only blank lines can lack a partner.
struct Layout {
    at: Vec<Option<usize>>,
    /// Blank lines of the file that the model left out, by the row they come before.
    unseen: HashMap<usize, Range<usize>>,
}

impl Layout {
    /// Fails if lines go where the file has blank lines that the model did not show.
    fn new(change: &Change, place: &Place) -> Option<Self> {
        let mut layout = Self { at: vec![None; change.old.len()], unseen: HashMap::new() };
        let mut filled = place.filled.iter().copied();
        let (mut first_row, mut first_line) = (0, place.lines.start);
        for (row, old) in change.rows.iter().enumerate().filter_map(|(row, what)| Some((row, what.old()?))) {
            if !is_blank(change.old[old]) {
                let line = filled.next()?;
                layout.at[old] = Some(line);
                layout.share_blanks(change, first_row..row, first_line..line)?;
                (first_row, first_line) = (row + 1, line + 1);
            }
        }
        layout.share_blanks(change, first_row..change.rows.len(), first_line..place.lines.end)?;
        Some(layout)
    }

    /// Shares the file's blank lines between two filled ones among the rows there, those that stay first.
    fn share_blanks(&mut self, change: &Change, rows: Range<usize>, mut lines: Range<usize>) -> Option<()> {
        let is = |wanted: fn(Row) -> bool| rows.clone().filter(move |row| wanted(change.rows[*row]));
        let (kept, deleted) = (is(|row| matches!(row, Row::Pair(..))), is(|row| matches!(row, Row::Delete(_))));
        let (last_kept, deletes) = (kept.clone().next_back(), deleted.clone().next().is_some());
        let takers = if lines.len() < kept.clone().count() + deleted.count() {
            kept.collect()
        } else {
            Vec::from_iter(is(|row| row.old().is_some()))
        };
        for (old, line) in takers.into_iter().filter_map(|row| change.rows[row].old()).zip(&mut lines) {
            self.at[old] = Some(line);
        }
        if lines.is_empty() || deletes {
            return Some(());
        }
        let (before, after) = (*change.rows.get(rows.start.checked_sub(1)?)?, *change.rows.get(rows.end)?);
        let row = match (last_kept, change.leaves_alone(before), change.leaves_alone(after)) {
            (Some(row), ..) => row + 1,
            _ if matches!((before, after), (Row::Delete(_), Row::Delete(_))) => return Some(()),
            (None, true, true) if !rows.is_empty() => return None,
            (None, true, _) => rows.start,
            (None, false, _) => rows.end,
        };
        self.unseen.insert(row, lines);
        Some(())
    }
}

/// A line of the result, and the line of the file whose ending it takes.
type Written = (String, usize);

/// Fails if the indentation of a line cannot be told.
fn new_lines(source: &Source, change: &Change, place: &Place, layout: &Layout) -> Option<Vec<Written>> {
    let mut writer = Writer::new(source, change, place, layout)?;
    let is_insert = |row: &Row| matches!(row, Row::Insert(_));
    let (first_insert, last_insert) = (change.rows.iter().position(is_insert), change.rows.iter().rposition(is_insert));
    let mut lines = Vec::new();
    let mut near = place.lines.start;
    for (index, row) in change.rows.iter().enumerate() {
        let unseen = layout.unseen.get(&index).cloned().unwrap_or_default();
        lines.extend(unseen.map(|line| (source.line(line).to_owned(), line)));
        let line = row.old().and_then(|old| layout.at[old]);
        near = line.unwrap_or(near);
        match (*row, line) {
            (Row::Pair(_, new) | Row::Insert(new), _) if writer.is_in_heredoc(new) => {
                lines.push((writer.verbatim(new)?, near));
            }
            (Row::Pair(old, new), Some(line)) => lines.push((writer.edited(old, new, line)?, line)),
            (Row::Pair(..), None) => {
                // A blank line that the file lacks is written only to set off what is added beyond the block's edge.
                let past_end = writer.seen == place.filled.len() && last_insert > Some(index);
                if past_end || (writer.seen == 0 && first_insert.is_some_and(|insert| insert < index)) {
                    lines.push((String::new(), near));
                }
            }
            (Row::Insert(new), _) => lines.push((writer.added(new)?, near)),
            (Row::Delete(_), _) => {}
        }
        writer.seen += usize::from(row.old().is_some_and(|old| !is_blank(change.old[old])));
    }
    Some(lines)
}

struct Writer<'a> {
    source: &'a Source<'a>,
    change: &'a Change<'a>,
    place: &'a Place,
    indents: Indents<'a>,
    typography: Typography<'a>,
    /// The file's version of each deleted line, for one that turns up again elsewhere.
    moved: HashMap<&'a str, &'a str>,
    /// How many filled old lines have gone by.
    seen: usize,
    /// The indentation of the last filled line written, as typed and as written.
    previous: Option<(&'a str, String)>,
    heredocs: Vec<Range<usize>>,
    /// For each open YAML list item, the column of its keys, as typed and as written.
    items: Vec<(usize, usize)>,
}

impl<'a> Writer<'a> {
    fn new(source: &'a Source, change: &'a Change, place: &'a Place, layout: &Layout) -> Option<Self> {
        let indents = Indents::learn(source, change, place, &layout.at)?;
        let (mut typography, mut moved) = (Typography::default(), HashMap::new());
        for row in &change.rows {
            let Some((old, line)) = row.old().and_then(|old| Some((old, layout.at[old]?))) else { continue };
            let (typed, found) = (change.old[old], place.text(source, line));
            typography.learn(typed, found);
            if !change.leaves_alone(*row) {
                moved.insert(trim(typed), body(found));
            }
        }
        let (heredocs, items) = (if indents.is_literal() { Vec::new() } else { added_heredocs(change) }, Vec::new());
        Some(Self { source, change, place, indents, typography, moved, seen: 0, previous: None, heredocs, items })
    }

    fn is_in_heredoc(&self, new: usize) -> bool {
        self.heredocs
            .get(self.heredocs.partition_point(|lines| lines.end <= new))
            .is_some_and(|lines| lines.contains(&new))
    }

    /// If the model's margin is not the file's, the closing word could belong at either, as in a script inside YAML.
    fn verbatim(&self, new: usize) -> Option<String> {
        self.indents.translate("").is_none_or(|margin| margin.is_empty()).then(|| self.change.new[new].to_owned())
    }

    fn note_item(&mut self, typed: &str, written: String) -> String {
        self.items.truncate(self.items.partition_point(|item| item.0 <= indent(typed).len()));
        self.items.extend(item_key_column(typed).zip(item_key_column(&written)).filter(|_| !self.indents.is_literal()));
        written
    }

    /// The margin of a line inside a list item, which keeps its distance from the item's keys.
    fn margin_in_item(&self, typed: &str) -> Option<String> {
        let &(keys, written) = self.items[..self.items.partition_point(|item| item.0 <= typed.len())].last()?;
        let width = |typed: &str| self.indents.translate(typed).filter(|x| !x.contains('\t')).map(|x| x.len());
        let deeper = width(typed)?.checked_sub(width(&" ".repeat(keys))?)?;
        Some(" ".repeat(written + deeper))
    }

    fn edited(&mut self, old: usize, new: usize, line: usize) -> Option<String> {
        let (old, new, found) = (self.change.old[old], self.change.new[new], self.place.text(self.source, line));
        if is_blank(new) {
            return Some(if old == new { found } else { new }.to_owned());
        }
        if line == self.place.lines.start && self.place.prefix > 0 {
            return Some(merge(old, new, found, &self.typography));
        }
        let margin = if indent(old) == indent(new) { indent(found).to_owned() } else { self.margin(indent(new))? };
        let is_edge = self.seen == 0 && self.indents.edge.is_some();
        self.previous = Some((if is_edge { indent(found) } else { indent(new) }, margin.clone()));
        let text = merge(body(old), body(new), body(found), &self.typography);
        Some(self.note_item(new, margin + &text))
    }

    fn added(&mut self, new: usize) -> Option<String> {
        let new = self.change.new[new];
        if is_blank(new) {
            return Some(if self.indents.is_literal() { new } else { "" }.to_owned());
        }
        let margin = self.margin(indent(new))?;
        self.previous = Some((indent(new), margin.clone()));
        let text =
            self.moved.get(trim(new)).map_or_else(|| self.typography.respell(body(new)), |line| (*line).to_owned());
        Some(self.note_item(new, margin + &text))
    }

    fn margin(&self, typed: &str) -> Option<String> {
        match (self.indents.edge, &self.previous) {
            (Some((edge, found)), previous) if typed == edge && (self.seen == 0 || previous.is_none()) => {
                Some(found.into())
            }
            (None, Some((previous, written))) if *previous == typed => Some(written.clone()),
            _ => self.margin_in_item(typed).or_else(|| self.indents.translate(typed)),
        }
    }
}

/// Gives the lines their endings. A file without a final newline stays without one.
fn join(source: &Source, place: &Place, lines: &[Written]) -> Splice {
    let mut range = place.bytes(source);
    let mut text = String::new();
    let mut ending = "";
    for (line, origin) in lines {
        text.push_str(ending);
        text.push_str(line);
        ending = source.ending_near(*origin);
    }
    let last = place.lines.end.checked_sub(1);
    let last_ending = last.map_or("\n", |last| source.ending(last));
    if place.suffix > 0 {
        return Splice { range, text };
    }
    if lines.is_empty() && place.prefix > 0 {
        text.push_str(last_ending);
    } else if !last_ending.is_empty() || lines.last().is_some_and(|(line, _)| line.is_empty()) {
        text.push_str(ending);
    } else if lines.is_empty() {
        range.start -= place.lines.start.checked_sub(1).map_or(0, |previous| source.ending(previous).len());
    }
    if place.lines.is_empty() && last_ending.is_empty() && !lines.is_empty() {
        text.insert_str(0, ending);
    }
    Splice { range, text }
}
