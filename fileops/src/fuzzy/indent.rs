//! Learns from the matched lines how the model's indentation maps to the file's.
//!
//! The hard part is the first line, whose indentation a model often drops or pads while it types the others rightly.
//! Each example gives the depths of the old lines as typed, of the file's lines, and of the new lines as typed, and
//! then the depths that are written: `old 0 4, file 4 8, new 0 4 4 ⇒ 4 8 8`.

use super::change::{Change, Row};
use super::place::Place;
use super::scale::{Level, Scale, shared_depths};
use super::source::Source;
use super::tokens::{closes_block, indent, is_blank, opens_block};

/// The steps that so many files use that a new line typed at one of them says nothing about the model's margin.
const USUAL_SPACES: [&str; 2] = ["    ", "  "];

/// How to indent the new lines of one place.
pub(super) struct Indents<'a> {
    /// The first line's level, where it says nothing about the other lines because it was dropped or is stray.
    pub(super) odd_first: Option<Level<'a>>,
    /// The conversion for the other lines. There is none when they are already indented as the file is.
    scale: Option<Scale<'a>>,
}

impl<'a> Indents<'a> {
    pub(super) const AS_TYPED: Self = Self { odd_first: None, scale: None };

    fn scaled(scale: Scale<'a>) -> Self {
        Self { odd_first: None, scale: Some(scale) }
    }

    fn except_first(self, first: Level<'a>) -> Self {
        Self { odd_first: Some(first), ..self }
    }

    /// Fails if the block's nesting is not the file's, or if the depth of a new line can be read in two ways.
    /// `file_lines` has the file's line for each old line.
    pub(super) fn learn(
        source: &'a Source,
        change: &'a Change,
        place: &Place,
        file_lines: &[Option<usize>],
    ) -> Option<Self> {
        let found = |line: usize| indent(place.text(source, line));
        let level = |(old, line): (usize, &usize)| Level { typed: indent(change.old[old]), found: found(*line) };
        let levels: Vec<Level> = change.filled().into_iter().zip(&place.filled).map(level).collect();
        let new = change.new.iter().copied().filter(|line| !is_blank(line)).collect();
        let Some((&first, rest)) = levels.split_first() else { return Some(Self::AS_TYPED) };
        let block = Block { source, change, first, rest, new };

        if place.prefix > 0 {
            // The match starts inside its first line, so only the others count.
            // `old – 2, file – 4, new – 2 2 ⇒ – 4 4`
            return if all_agree(rest) { Some(Self::AS_TYPED) } else { block.scale(rest).map(Self::scaled) };
        }
        if all_agree(&levels) {
            // `old 4 8, file 4 8, new 4 8 12 ⇒ 4 8 12`
            return Some(Self::AS_TYPED);
        }
        let whole = block.scale(&levels);
        let is_at_files_depth = |row: &Row| match *row {
            Row::Pair { old, new } if !is_blank(change.new[new]) => {
                file_lines[old].map(found) == Some(indent(change.new[new]))
            }
            _ => true,
        };
        let new_starts_right = first.typed != first.found && block.new_indent(0) == Some(first.found);
        if whole.is_some() && new_starts_right && change.rows.iter().all(is_at_files_depth) {
            // Only the old text is off. `old 0 4, file 4 8, new 4 8 8 ⇒ 4 8 8`
            return Some(Self::AS_TYPED);
        }
        if rest.is_empty() { block.learn_from_one_line(whole) } else { block.learn_from_several_lines(whole) }
    }

    /// Whether the new lines, but perhaps for the first, are written with the indentation that they were typed with.
    pub(super) fn is_literal(&self) -> bool {
        self.scale.is_none()
    }

    /// The file's indentation for a new line, unless it cannot be told.
    pub(super) fn translate(&self, typed: &str) -> Option<String> {
        match &self.scale {
            Some(scale) => scale.translate(typed),
            None => Some(typed.to_owned()),
        }
    }
}

fn all_agree(levels: &[Level]) -> bool {
    levels.iter().all(|level| level.typed == level.found)
}

/// The evidence about a block whose typed indentation is not the file's.
struct Block<'a, 'b> {
    source: &'a Source<'a>,
    change: &'a Change<'a>,
    /// The level of the first filled old line.
    first: Level<'a>,
    /// The levels of the other filled old lines.
    rest: &'b [Level<'a>],
    /// The filled new lines.
    new: Vec<&'a str>,
}

impl<'a> Block<'a, '_> {
    fn scale(&self, levels: &[Level<'a>]) -> Option<Scale<'a>> {
        Scale::new(self.source, levels, &self.new)
    }

    fn new_indent(&self, position: usize) -> Option<&'a str> {
        self.new.get(position).map(|line| indent(line))
    }

    /// `whole` is the scale of all the old lines, if they are nested as the file's are.
    fn learn_from_several_lines(&self, whole: Option<Scale<'a>>) -> Option<Indents<'a>> {
        let Level { typed, found } = self.first;
        let is_one_space_off = typed.strip_suffix(found) == Some(" ") || found.strip_suffix(typed) == Some(" ");
        if all_agree(self.rest) && (typed.is_empty() || is_one_space_off || whole.is_none()) {
            // Only the first line is off. `old 0 8, file 4 8, new 0 8 8 ⇒ 4 8 8`
            return Some(Indents::AS_TYPED.except_first(self.first));
        }
        // The first line may have lost its indentation, if the others show depths of their own.
        let others_have_depth = self.rest.iter().any(|level| !level.typed.is_empty());
        let may_have_lost_it = typed.is_empty() && !found.is_empty() && others_have_depth;
        let others = if may_have_lost_it { self.scale(self.rest) } else { None };
        let Some(others) = others else {
            // `old 2 4, file 4 8, new 2 4 6 ⇒ 4 8 12`, and a refusal for `old 0 0, file 0 4`.
            return whole.map(Indents::scaled);
        };
        let Some(whole) = whole else {
            // `old 0 2 4, file 8 4 8, new 0 2 4 4 ⇒ 8 4 8 8`. A later new line at 0 could be meant as level with
            // the first, or as at the left edge, so it is refused unless an old line shows which.
            let edge_is_known = self.rest.iter().any(|level| level.typed.is_empty());
            let edge_is_unused = self.new.iter().skip(1).all(|line| !indent(line).is_empty());
            let is_regular = others.is_proportional() || shared_depths(self.rest).is_some();
            let is_clear = is_regular && (edge_is_known || edge_is_unused);
            return is_clear.then(|| Indents::scaled(others).except_first(self.first));
        };
        if others.is_proportional() && !whole.explains_every_depth() {
            // Another unit, and a first line that lost its indentation. `old 0 6, file 8 12, new 0 6 6 ⇒ 8 12 12`
            return Some(Indents::scaled(others).except_first(self.first));
        }
        if !whole.is_regular() && !whole.agrees_with(&others, &self.new) {
            // In `old 0 16, file 8 12, new 0 12 16` the two readings put the added line at different depths.
            return None;
        }
        // The whole block lost its margin. `old 0 4, file 8 12, new 0 4 4 ⇒ 8 12 12`
        Some(Indents::scaled(whole))
    }

    /// `whole` is the scale that the one old line gives.
    fn learn_from_one_line(&self, whole: Option<Scale<'a>>) -> Option<Indents<'a>> {
        if self.has_stray_space() {
            // `old 1, file 4, new 0 0 ⇒ 4 4`
            let scale = self.scale(&[Level { typed: "", found: self.first.found }])?;
            return Some(Indents::scaled(scale).except_first(self.first));
        }
        if self.adds_inside_closing_bracket() {
            // `old 0, file 2, new 4 0 ⇒ 4 2`, where the old line is `}`.
            return Some(Indents::AS_TYPED);
        }
        if self.later_lines_are_at_files_depth()? {
            // `old 0, file 12, new 0 12 ⇒ 12 12`
            return Some(Indents::AS_TYPED.except_first(self.first));
        }
        // `old 0, file 8, new 0 4 0 ⇒ 8 12 8`
        whole.map(Indents::scaled)
    }

    /// Whether the one old line starts with space that the new text lacks, and that is not the file's either.
    fn has_stray_space(&self) -> bool {
        let Level { typed, found } = self.first;
        self.new_indent(0) == Some("") && !typed.is_empty() && (typed == " " || found.is_empty())
    }

    /// Whether the one old line is a closing bracket, and the lines added above it are typed at their depth in the file.
    fn adds_inside_closing_bracket(&self) -> bool {
        let Some((&last, added)) = self.new.split_last() else { return false };
        let keeps_bracket = closes_block(last) && self.change.old.contains(&last);
        let step = self.new_indent(0).and_then(|typed| typed.strip_prefix(self.first.found));
        let is_one_level_in = step.is_some() && step == self.source.indent_unit(|_| true);
        keeps_bracket && !added.is_empty() && is_one_level_in
    }

    /// Whether only the first new line lacks the margin, as the one old line does. Fails if nobody could tell.
    fn later_lines_are_at_files_depth(&self) -> Option<bool> {
        let Level { typed, found } = self.first;
        let [first, second, ..] = self.new[..] else { return Some(false) };
        let is_whole_line = self.change.starts_line && self.change.ends_line;
        let both_lack_margin = typed.is_empty() && indent(first).is_empty() && !is_whole_line;
        if !both_lack_margin || !self.new[1..].iter().all(|line| line.starts_with(found)) {
            return Some(false);
        }
        let step = &indent(second)[found.len()..];
        if opens_block(first) {
            // `old 0, file 8, new 0 12 ⇒ 8 12`, but `old 0, file 2, new 0 4` may be one level of the model's own.
            let is_unit = |step: &str| self.source.indent_unit(|_| true) == Some(step);
            return Some(is_unit(step) && !is_unit(indent(second)) && !USUAL_SPACES.contains(&indent(second)));
        }
        if !step.is_empty() {
            // A continuation line. `old 0, file 4, new 0 8 ⇒ 4 12`
            return Some(false);
        }
        // In `old 0, file 4, new 0 4` the second line may be level with the first, or one level below it.
        let is_one_level = found == "\t" || USUAL_SPACES.contains(&found);
        (!is_one_level).then_some(true)
    }
}
