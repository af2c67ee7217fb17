//! The first strategy: the old text is there as it is, and the new text goes in as it is.
//!
//! The exceptions all come from an old text that leaves out some or all of its first line's indentation.

use std::cell::OnceCell;
use std::collections::HashSet;

use memchr::memmem::Finder;

use super::change::Change;
use super::edit::{Edit, MAX_ADDED_BYTES, Occurrences, Output};
use super::endings::Endings;
use super::excerpt::Matches;
use super::margin::{self, Depths, LoneLine, margin_before};
use super::place::Place;
use super::refusal::{Reason, Refusal};
use super::source::{Source, Splice};
use super::strategy::Strategy;
use super::tokens::is_blank;
use super::{numbers, rewrite};

pub(super) enum Outcome {
    Made(Edit),
    /// The match began inside a line's indentation, by accident. A looser strategy can place the new lines better.
    TooShallow(Edit),
    NotFound,
}

pub(super) fn replace(text: &str, old: &str, new: &str, occurrences: Occurrences) -> Result<Outcome, Refusal> {
    let (view, endings) = Endings::view(text, old, new);
    let search = Search { text, view: &view, old, new, finder: Finder::new(old), source: OnceCell::new() };
    let count = search.starts().count();
    if count == 0 {
        return Ok(Outcome::NotFound);
    }
    if occurrences == Occurrences::All && count > 1 {
        if count.saturating_mul(new.len()) > MAX_ADDED_BYTES {
            return Err(Reason::TooLarge.into());
        }
        return search.replace_at(search.starts(), endings, Occurrences::All).map(Outcome::Made);
    }
    let start = search.only_start(occurrences)?;
    let edit = search.replace_at([start].into_iter(), endings, Occurrences::One)?;
    let is_too_shallow = margin::is_too_shallow(margin_before(&view[..start]), old, new);
    Ok(if is_too_shallow { Outcome::TooShallow(edit) } else { Outcome::Made(edit) })
}

struct Search<'a> {
    text: &'a str,
    /// The text as it is searched. The starts of matches are offsets into it.
    view: &'a str,
    old: &'a str,
    new: &'a str,
    finder: Finder<'a>,
    /// The lines of the text. Most exact matches never need them.
    source: OnceCell<Source<'a>>,
}

impl<'a> Search<'a> {
    fn source(&self) -> &Source<'a> {
        self.source.get_or_init(|| Source::new(self.text))
    }

    /// The starts of the matches that do not overlap.
    fn starts(&self) -> impl Iterator<Item = usize> {
        self.finder.find_iter(self.view.as_bytes())
    }

    /// The start of the one match that is meant. There is at least one.
    fn only_start(&self, occurrences: Occurrences) -> Result<usize, Refusal> {
        let mut starts = self.starts();
        let first = starts.next().ok_or(Reason::NotFound)?;
        let mut overlapping = None;
        if starts.next().is_none() {
            overlapping = self.finder.find(&self.view.as_bytes()[first + 1..]).map(|at| first + 1 + at);
            if overlapping.is_none() || occurrences == Occurrences::All {
                return Ok(first);
            }
        }
        let all = || self.starts().chain(overlapping);
        // Text that is whole lines in one place, and the tail of deeper lines in all others, means the whole lines.
        let mut others = all().filter(|start| !self.is_tail_of_deeper_line(*start));
        if let Some(whole) = others.next()
            && others.next().is_none()
            && self.starts_line(whole)
            && self.ends_line(whole)
        {
            return Ok(whole);
        }
        let source = Source::new(self.view);
        let lines = |start: usize| source.line_at(start)..source.line_at(start + self.old.len() - 1) + 1;
        Err(Refusal::ambiguous(&source, &all().map(lines).collect::<Matches>()))
    }

    fn starts_line(&self, start: usize) -> bool {
        start == 0 || self.view[..start].ends_with('\n')
    }

    fn ends_line(&self, start: usize) -> bool {
        let rest = self.view[start + self.old.len()..].trim_start_matches([' ', '\t']);
        self.old.ends_with('\n') || rest.is_empty() || rest.starts_with(['\n', '\r'])
    }

    fn is_tail_of_deeper_line(&self, start: usize) -> bool {
        !is_blank(self.old) && !margin_before(&self.view[..start]).is_empty() && self.ends_line(start)
    }

    fn replace_at(
        &self,
        starts: impl Iterator<Item = usize>,
        mut endings: Endings,
        occurrences: Occurrences,
    ) -> Result<Edit, Refusal> {
        let is_one_of_many = occurrences == Occurrences::All;
        let has_numbers = numbers::has_numbered_line(self.new);
        let deletes_first_line = self.deletes_first_line();
        let lone_line = LoneLine::new(self.old, self.new);
        let old_is_blank = is_blank(self.old);
        let mut output = Output::new(self.text);
        let mut misindented = false;
        let mut previous_end = 0;
        for start in starts {
            let end = start + self.old.len();
            // Matches of blank text have no margin, and one long run of spaces would be read again for each.
            let margin = if old_is_blank { "" } else { margin_before(&self.view[..start]) };
            // Left behind, a deleted line's indentation would push the next line in.
            let replaced_from = if deletes_first_line { start - margin.len() } else { start };
            let range = endings.original_offset(replaced_from.max(previous_end))..endings.original_offset(end);
            if has_numbers && previous_end == 0 {
                self.check_no_line_numbers(start - margin.len(), range.start)?;
            }
            previous_end = end;
            let depths = match &lone_line {
                Some(line) if !margin.is_empty() && self.ends_line(start) => {
                    Some(line.depths(margin, &self.view[..start], &self.view[end..]))
                }
                None if !deletes_first_line && margin::doubles_margin(margin, self.old, self.new) => {
                    Some(Depths::Unclear)
                }
                // `replace_all` also meets its line deeper down, where the new lines have to follow it.
                None if is_one_of_many
                    && margin::is_too_shallow(margin, self.old, self.new)
                    && self.ends_line(start) =>
                {
                    Some(Depths::FromMargin)
                }
                _ => None,
            };
            match depths {
                Some(Depths::Unclear) => return Err(self.refusal_at(range.start, Reason::Nesting)),
                Some(Depths::FromMargin) => {
                    let splice = self.rewrite_line_at(range.start)?;
                    output.replace(splice.range, &splice.text, Strategy::IndentationFlexible);
                    continue;
                }
                Some(Depths::AsTyped) => {}
                None => misindented |= margin::may_be_misindented(margin, self.old, self.new),
            }
            output.replace(range.clone(), &endings.new_text(range), Strategy::Exact);
        }
        Ok(Edit { misindented, ..output.finish() })
    }

    /// Whether the new text is the old one without its first lines.
    fn deletes_first_line(&self) -> bool {
        let drops_lines = |kept: &str| self.old.strip_suffix(kept).is_some_and(|gone| gone.ends_with('\n'));
        let first_line = self.old.lines().next().unwrap_or_default();
        !is_blank(first_line) && (drops_lines(self.new) || drops_lines(&self.new.replace("\r\n", "\n")))
    }

    fn refusal_at(&self, offset: usize, reason: Reason) -> Refusal {
        let line = self.source().line_at(offset);
        Refusal::at(reason, self.source(), line..line + 1)
    }

    /// Writes the new lines in place of the whole line at this offset, at that line's depth.
    fn rewrite_line_at(&self, offset: usize) -> Result<Splice, Refusal> {
        let source = self.source();
        let change = Change { starts_line: true, ends_line: true, ..Change::between(self.old, self.new) };
        let rank = source.rank_from(source.line_at(offset));
        let place = Place::at_rank(source, &change, &[0], rank);
        rewrite::rewrite(source, &change, &place).map_err(|reason| self.refusal_at(offset, reason))
    }

    /// Refuses numbered new lines for the match that is at `start` in the view, and at `offset` in the file.
    fn check_no_line_numbers(&self, start: usize, offset: usize) -> Result<(), Refusal> {
        let kept: HashSet<&str> = self.old.lines().collect();
        // Inside a line, the new text's first characters start no line.
        let whole_lines = self.new.lines().skip(usize::from(!self.starts_line(start)));
        let written = whole_lines.filter(|line| !kept.contains(line) && !is_blank(line));
        let first = self.source().line_at(offset);
        let end = self.source().len().min(first + self.old.lines().count());
        if numbers::are_pasted(self.source(), written, first..end) {
            return Err(self.refusal_at(offset, Reason::LineNumbers));
        }
        Ok(())
    }
}
