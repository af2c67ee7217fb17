//! Writes each new line as the file would have it: its indentation, its spacing and its typography.

use std::collections::HashMap;

use super::change::{Change, Row};
use super::columns::{added_heredocs, item_key_column};
use super::indent::Indents;
use super::merge::{Typography, merge};
use super::place::Place;
use super::refusal::Reason;
use super::source::Source;
use super::strings::{MultilineString, multiline_strings};
use super::table::Table;
use super::tokens::{body, indent, is_blank, trim};

/// How many lines above a place are read to tell whether it lies in a YAML block of text.
const MAX_LINES_TO_PARENT: usize = 500;

/// What a new line's indentation means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The indentation shows nesting, and is converted to the file's.
    Code,
    /// The indentation is part of the value of a new string or here-document, and stays as typed.
    NewText,
    /// The indentation is part of a string whose other lines were typed as the file has them.
    KnownText,
    /// The indentation is part of a string, and nothing shows whether the model shifted that string with the code.
    UnknownText,
}

/// A YAML list item that the lines being written lie in, by the column of its keys.
struct ListItem {
    typed_column: usize,
    written_column: usize,
}

/// The indentation of the last filled line that was written.
struct Previous<'a> {
    typed: &'a str,
    written: String,
}

pub(super) struct Writer<'a> {
    source: &'a Source<'a>,
    change: &'a Change<'a>,
    place: &'a Place,
    indents: Indents<'a>,
    table: Option<Table>,
    typography: Typography<'a>,
    /// The file's version of each deleted or edited line, for one that turns up again elsewhere.
    moved: HashMap<&'a str, &'a str>,
    /// The role of each new line.
    roles: Vec<Role>,
    /// Whether the first filled old line has gone by.
    is_past_first: bool,
    previous: Option<Previous<'a>>,
    items: Vec<ListItem>,
}

impl<'a> Writer<'a> {
    /// `file_lines` has the file's line for each old line.
    pub(super) fn new(
        source: &'a Source,
        change: &'a Change,
        place: &'a Place,
        file_lines: &[Option<usize>],
    ) -> Result<Self, Reason> {
        let table = place.filled.first().and_then(|line| Table::around(source, *line));
        let indents = match table {
            Some(_) => Indents::AS_TYPED,
            None => Indents::learn(source, change, place, file_lines).ok_or(Reason::Nesting)?,
        };
        let mut writer = Self {
            source,
            change,
            place,
            indents,
            table,
            typography: Typography::default(),
            moved: HashMap::new(),
            roles: vec![Role::Code; change.new.len()],
            is_past_first: false,
            previous: None,
            items: Vec::new(),
        };
        for row in &change.rows {
            let Some(old) = row.old() else { continue };
            let Some(line) = file_lines[old] else { continue };
            let found = place.text(source, line);
            writer.typography.learn(change.old[old], found);
            if !change.leaves_alone(*row) {
                writer.moved.insert(trim(change.old[old]), body(found));
            }
        }
        if !writer.indents.is_literal() {
            writer.mark_quoted_lines(file_lines)?;
        }
        Ok(writer)
    }

    /// Gives their roles to the new lines that lie in strings and here-documents.
    fn mark_quoted_lines(&mut self, file_lines: &[Option<usize>]) -> Result<(), Reason> {
        let margin_is_shifted = self.indents.translate("").is_some_and(|margin| !margin.is_empty());
        let new_rows: Vec<Row> = self.change.rows.iter().copied().filter(|row| !row.is_delete()).collect();
        for string in multiline_strings(&self.change.new) {
            let role = self.role_in(&string, &new_rows, file_lines);
            // In a script inside YAML, every line needs the margin, and it is no part of the string.
            if role == Role::NewText && margin_is_shifted && self.lies_in_yaml_text() {
                return Err(Reason::Nesting);
            }
            self.roles[string.lines].fill(role);
        }
        for lines in added_heredocs(self.change) {
            // The closing word could belong at the model's margin or at the file's.
            if margin_is_shifted {
                return Err(Reason::Nesting);
            }
            self.roles[lines].fill(Role::NewText);
        }
        Ok(())
    }

    /// The role of the lines in a string. `new_rows` has the row of each new line.
    fn role_in(&self, string: &MultilineString, new_rows: &[Row], file_lines: &[Option<usize>]) -> Role {
        let is_new = string.closing_line.is_some_and(|line| new_rows[line].is_insert());
        if is_new {
            return if string.is_docstring { Role::Code } else { Role::NewText };
        }
        let content = string.lines.clone().filter(|line| Some(*line) != string.closing_line);
        let old_content =
            content.filter_map(|line| new_rows[line].old()).filter(|old| !is_blank(self.change.old[*old]));
        let is_as_in_file = |old: usize| {
            file_lines[old].is_some_and(|line| indent(self.source.line(line)) == indent(self.change.old[old]))
        };
        let agreements: Vec<bool> = old_content.map(is_as_in_file).collect();
        if string.is_docstring || agreements.contains(&false) {
            Role::Code
        } else if agreements.is_empty() {
            Role::UnknownText
        } else {
            Role::KnownText
        }
    }

    /// Whether a line that the place is nested under ends in YAML's `|` or `>`.
    fn lies_in_yaml_text(&self) -> bool {
        let Some(&first) = self.place.filled.first() else { return false };
        let mut depth = indent(self.source.line(first)).len();
        for line in (0..first).rev().take(MAX_LINES_TO_PARENT).map(|line| self.source.line(line)) {
            if is_blank(line) || indent(line).len() >= depth {
                continue;
            }
            let header = line.trim_end().trim_end_matches(['-', '+']);
            if [": |", ": >", "- |", "- >"].iter().any(|ending| header.ends_with(ending)) {
                return true;
            }
            depth = indent(line).len();
        }
        false
    }

    /// Notes that a row has gone by.
    pub(super) fn pass(&mut self, row: Row) {
        self.is_past_first |= row.old().is_some_and(|old| !is_blank(self.change.old[old]));
    }

    /// The text for a line of the file that stays, perhaps edited. `old` and `new` index the change's lines.
    pub(super) fn edited(&mut self, old: usize, new: usize, line: usize) -> Result<String, Reason> {
        let role = self.roles[new];
        let old = self.change.old[old];
        let new = self.change.new[new];
        let found = self.place.text(self.source, line);
        if role == Role::NewText {
            return Ok(new.to_owned());
        }
        if is_blank(new) {
            return Ok(if old == new { found } else { new }.to_owned());
        }
        if let Some(table) = &self.table {
            return table.edited(old, new, found).ok_or(Reason::Columns);
        }
        if line == self.place.lines.start && self.place.prefix > 0 {
            return Ok(merge(old, new, found, &self.typography));
        }
        let margin = if indent(old) == indent(new) { indent(found).to_owned() } else { self.margin(indent(new))? };
        if role != Role::Code && indent(old) != indent(new) && margin != indent(new) {
            return Err(Reason::Nesting);
        }
        let is_odd_first = !self.is_past_first && self.indents.odd_first.is_some();
        let typed = if is_odd_first { indent(found) } else { indent(new) };
        self.previous = Some(Previous { typed, written: margin.clone() });
        let written = margin + &merge(body(old), body(new), body(found), &self.typography);
        self.note_list_item(new, &written);
        Ok(written)
    }

    /// The text for an added line. `new` indexes the change's lines.
    pub(super) fn added(&mut self, new: usize) -> Result<String, Reason> {
        let role = self.roles[new];
        let new = self.change.new[new];
        if matches!(role, Role::NewText | Role::KnownText) {
            return Ok(new.to_owned());
        }
        if is_blank(new) {
            return Ok(if self.indents.is_literal() { new } else { "" }.to_owned());
        }
        if let Some(table) = &self.table {
            return table.added(new, &self.change.old).ok_or(Reason::Columns);
        }
        let margin = self.margin(indent(new))?;
        if role == Role::UnknownText && margin != indent(new) {
            return Err(Reason::Nesting);
        }
        self.previous = Some(Previous { typed: indent(new), written: margin.clone() });
        let written = match self.moved.get(trim(new)) {
            Some(as_in_file) => margin + as_in_file,
            None => margin + &self.typography.respell(body(new)),
        };
        self.note_list_item(new, &written);
        Ok(written)
    }

    /// The file's indentation for a line that was typed with this one.
    fn margin(&self, typed: &str) -> Result<String, Reason> {
        match (self.indents.odd_first, &self.previous) {
            (Some(first), previous) if typed == first.typed && (!self.is_past_first || previous.is_none()) => {
                Ok(first.found.to_owned())
            }
            (None, Some(previous)) if previous.typed == typed => Ok(previous.written.clone()),
            _ => self.margin_in_list_item(typed).or_else(|| self.indents.translate(typed)).ok_or(Reason::Nesting),
        }
    }

    /// Closes the list items that a line ends, and opens the one that it starts.
    fn note_list_item(&mut self, typed: &str, written: &str) {
        if self.indents.is_literal() {
            return;
        }
        let still_open = self.items.partition_point(|item| item.typed_column <= indent(typed).len());
        self.items.truncate(still_open);
        if let (Some(typed_column), Some(written_column)) = (item_key_column(typed), item_key_column(written)) {
            self.items.push(ListItem { typed_column, written_column });
        }
    }

    /// The margin of a line inside a list item, which keeps its distance from the item's keys.
    fn margin_in_list_item(&self, typed: &str) -> Option<String> {
        let item = self.items.iter().rfind(|item| item.typed_column <= typed.len())?;
        let written_width = |typed: &str| {
            let margin = self.indents.translate(typed)?;
            (!margin.contains('\t')).then_some(margin.len())
        };
        let past_keys = written_width(typed)?.checked_sub(written_width(&" ".repeat(item.typed_column))?)?;
        Some(" ".repeat(item.written_column + past_keys))
    }
}
