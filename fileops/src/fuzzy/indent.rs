//! Learns from the matched lines how the model's indentation maps to the file's.

use std::cell::OnceCell;

use super::change::{Change, Row};
use super::locate::Place;
use super::source::Source;
use super::tokens::{indent, is_blank};

const TAB_WIDTHS: [usize; 3] = [4, 8, 2];
const UNITS: [&str; 5] = ["\t", "    ", "  ", "   ", "        "];
const UNIT_WIDTHS: [usize; 4] = [2, 3, 4, 8];

/// One line's indentation, as typed and as found.
type Level<'a> = (&'a str, &'a str);

fn width(indent: &str, tab: usize) -> usize {
    indent.chars().map(|character| if character == '\t' { tab } else { 1 }).sum()
}

fn agree(levels: &[Level]) -> bool {
    levels.iter().all(|(typed, found)| typed == found)
}

pub(super) struct Indents<'a> {
    /// The first line, where its indentation says nothing about the others: cut off, dropped or stray.
    pub(super) edge: Option<Level<'a>>,
    /// Absent when the new text is already indented as the file is.
    scale: Option<Scale<'a>>,
}

impl<'a> Indents<'a> {
    /// Fails if the block's nesting is not the file's.
    pub(super) fn learn(source: &'a Source, change: &'a Change, place: &Place, at: &[Option<usize>]) -> Option<Self> {
        let found = |line: usize| indent(place.text(source, line));
        let levels: Vec<Level> = change
            .filled()
            .iter()
            .zip(&place.filled)
            .map(|(old, line)| (indent(change.old[*old]), found(*line)))
            .collect();
        let literal = |edge| Some(Self { edge, scale: None });
        let Some((&first, rest)) = levels.split_first() else { return literal(None) };
        let new: Vec<&str> = change.new.iter().copied().filter(|line| !is_blank(line)).collect();
        let scale = |levels: &[Level<'a>]| Scale::new(source, levels, &new);
        let scaled = |edge, scale: Option<Scale<'a>>| scale.map(|scale| Self { edge, scale: Some(scale) });
        if place.prefix > 0 {
            return if agree(rest) { literal(None) } else { scaled(None, scale(rest)) };
        }
        if agree(&levels) {
            return literal(None);
        }
        let whole = scale(&levels);
        let new_agrees = change.rows.iter().all(|row| match *row {
            Row::Pair(old, new) if !is_blank(change.new[new]) => at[old].map(found) == Some(indent(change.new[new])),
            _ => true,
        });
        if whole.is_some() && new_agrees && first.0 != first.1 && new.first().map(|line| indent(line)) == Some(first.1)
        {
            return literal(None);
        }
        if rest.is_empty() {
            return match lone_line(source, change, first, &new)? {
                Lone::Edge => literal(Some(first)),
                Lone::Stray => scaled(Some(first), scale(&[("", first.1)])),
                Lone::Level => scaled(None, whole),
            };
        }
        let one_off = first.0.strip_suffix(first.1) == Some(" ") || first.1.strip_suffix(first.0) == Some(" ");
        if agree(rest) && (first.0.is_empty() || one_off || whole.is_none()) {
            return literal(Some(first));
        }
        // The first line may have lost its indentation, if the others show depths of their own.
        let has_depth = rest.iter().any(|level| !level.0.is_empty());
        let dropped = scale(rest).filter(|_| first.0.is_empty() && !first.1.is_empty() && has_depth);
        // A later new line at the margin could be meant as level with the first.
        let margin_is_clear =
            rest.iter().any(|level| level.0.is_empty()) || new.iter().skip(1).all(|line| !indent(line).is_empty());
        match (whole, dropped) {
            (Some(whole), Some(dropped)) if dropped.is_proportional() && !whole.explains_every_depth() => {
                scaled(Some(first), Some(dropped))
            }
            (None, Some(dropped)) if margin_is_clear && (dropped.is_proportional() || remainders(rest).is_some()) => {
                scaled(Some(first), Some(dropped))
            }
            (Some(whole), Some(dropped)) if !whole.is_regular() && !whole.agrees_with(&dropped, &new) => None,
            (whole, _) => scaled(None, whole),
        }
    }

    pub(super) fn is_literal(&self) -> bool {
        self.scale.is_none()
    }

    /// The file's indentation for a new line, unless it cannot be told.
    pub(super) fn translate(&self, typed: &str) -> Option<String> {
        self.scale.as_ref().map_or_else(|| Some(typed.to_owned()), |scale| scale.translate(typed))
    }
}

/// How to read the indentation of an old text of one line.
enum Lone {
    /// Only the first new line shares it; the later ones are indented as the file is.
    Edge,
    /// It is stray space that the new text lacks.
    Stray,
    /// All the new lines share it.
    Level,
}

fn lone_line(source: &Source, change: &Change, (typed, found): Level, new: &[&str]) -> Option<Lone> {
    let [first, second, ..] = new else {
        let stray = new.first().is_some_and(|line| indent(line).is_empty()) && (typed == " " || found.is_empty());
        return Some(if stray { Lone::Stray } else { Lone::Level });
    };
    if !typed.is_empty() && indent(first).is_empty() && (typed == " " || found.is_empty()) {
        return Some(Lone::Stray);
    }
    let could_be_edge = typed.is_empty()
        && indent(first).is_empty()
        && !(change.starts_line && change.ends_line)
        && new[1..].iter().all(|line| line.starts_with(found));
    let Some(step) = indent(second).strip_prefix(found).filter(|_| could_be_edge) else { return Some(Lone::Level) };
    let is_unit = |step: &str| source.indent_unit(&UNITS) == Some(step);
    if first.trim_end().ends_with([':', '{', '(', '[']) {
        Some(if is_unit(step) && !is_unit(indent(second)) && !UNITS[1..3].contains(&indent(second)) {
            Lone::Edge
        } else {
            Lone::Level
        })
    } else if !step.is_empty() {
        Some(Lone::Level)
    } else {
        // One level below a line that opens nothing, or level with it: nobody can tell.
        (!UNITS[..3].contains(&found)).then_some(Lone::Edge)
    }
}

/// A mapping that keeps the order of depths.
struct Scale<'a> {
    source: &'a Source<'a>,
    /// Shallowest first, one for each indentation typed.
    levels: Vec<Level<'a>>,
    tab: usize,
    new_depths: Vec<usize>,
    unit: OnceCell<&'static str>,
}

impl<'a> Scale<'a> {
    fn new(source: &'a Source, levels: &[Level<'a>], new: &[&str]) -> Option<Self> {
        let mut levels = levels.to_vec();
        levels.sort_unstable();
        levels.dedup();
        let tab = TAB_WIDTHS.into_iter().find(|&tab| {
            levels.sort_by_key(|(typed, _)| width(typed, tab));
            let order = |left, right| width(left, tab).cmp(&width(right, tab));
            levels.windows(2).all(|pair| order(pair[0].0, pair[1].0) == order(pair[0].1, pair[1].1))
        });
        let tab = tab.or_else(|| remainders(&levels).is_some().then_some(TAB_WIDTHS[0]))?;
        levels.sort_by_key(|(typed, _)| width(typed, tab));
        let new_depths = new.iter().map(|line| width(indent(line), tab)).collect();
        Some(Self { source, levels, tab, new_depths, unit: OnceCell::new() })
    }

    fn width(&self, indent: &str) -> usize {
        width(indent, self.tab)
    }

    /// One level of the file's indentation, of the kind that the matched lines use.
    fn unit(&self) -> &'static str {
        self.unit.get_or_init(|| match self.levels.last() {
            Some((_, found)) if found.contains('\t') => "\t",
            Some((_, "")) => self.source.indent_unit(&UNITS).unwrap_or(UNITS[1]),
            _ => self.source.indent_unit(&UNITS[1..]).unwrap_or(UNITS[1]),
        })
    }

    fn swaps_tabs_and_spaces(&self) -> bool {
        let swapped = |(typed, found): &Level| typed.contains('\t') != found.contains('\t');
        self.levels.iter().any(|level| !level.0.is_empty() && !level.1.is_empty() && swapped(level))
    }

    /// The width of the model's level that a step between two depths implies.
    fn implied_unit(&self, from: Level, to: Level) -> Option<usize> {
        let typed = self.width(to.0).checked_sub(self.width(from.0))?;
        let found = self.width(to.1).checked_sub(self.width(from.1))?;
        let unit = self.width(self.unit());
        let steps = (found > 0 && found % unit == 0).then(|| found / unit)?;
        Some(typed / steps).filter(|implied| typed % steps == 0 && UNIT_WIDTHS.contains(implied))
    }

    /// Whether the typed depths are the file's in another unit, with nothing taken off.
    fn is_proportional(&self) -> bool {
        let mut units =
            self.levels.iter().filter(|level| **level != ("", "")).map(|level| self.implied_unit(("", ""), *level));
        units.next().flatten().is_some_and(|first| units.all(|unit| unit == Some(first)))
    }

    /// Whether it is a shift or a change of unit, and does not merely keep the order.
    fn is_regular(&self) -> bool {
        let mut steps = self.levels.windows(2);
        remainders(&self.levels).is_some()
            || steps.next().is_some_and(|pair| self.implied_unit(pair[0], pair[1]).is_some())
    }

    fn agrees_with(&self, other: &Self, new: &[&str]) -> bool {
        new.iter()
            .map(|line| indent(line))
            .all(|typed| typed.is_empty() || self.translate(typed) == other.translate(typed))
    }

    fn explains_every_depth(&self) -> bool {
        let mut units = self.levels.windows(2).map(|pair| self.implied_unit(pair[0], pair[1]));
        let Some(Some(unit)) = units.next() else { return false };
        units.all(|other| other == Some(unit)) && self.new_depths.iter().all(|depth| depth % unit == 0)
    }

    /// The width of one level as the model types it.
    fn typed_unit(&self) -> Option<usize> {
        let own = self.width(self.unit());
        let implied: Vec<usize> =
            self.levels.windows(2).filter_map(|pair| self.implied_unit(pair[0], pair[1])).collect();
        // Aligned continuation lines keep their width in any unit, so a step that differs says more.
        let mut differing = implied.iter().copied().filter(|unit| *unit != own);
        if let Some(unit) = differing.next() {
            return differing.all(|other| other == unit).then_some(unit);
        }
        if !implied.is_empty() {
            return Some(own);
        }
        let base = self.width(self.levels.first()?.0);
        let steps: Vec<usize> = self.new_depths.iter().map(|depth| depth.abs_diff(base)).collect();
        let spaces = self.levels[0].0.matches(' ').count();
        let eight_fits = self.unit() == "\t" && spaces.is_multiple_of(8);
        let three_fits = self.implied_unit(("", ""), self.levels[0]) == Some(3);
        let fits = |unit: &usize| steps.contains(unit) && (*unit != 8 || eight_fits) && (*unit != 3 || three_fits);
        Some([3, 2, 4, 8].into_iter().find(fits).unwrap_or(own))
    }

    fn translate(&self, typed: &str) -> Option<String> {
        if let Some((_, found)) = self.levels.iter().find(|level| level.0 == typed) {
            return Some((*found).to_owned());
        }
        let depth = self.width(typed);
        let &(known, found) = self.levels.iter().rfind(|level| self.width(level.0) <= depth).or(self.levels.first())?;
        let shifted = remainders(&self.levels).is_some_and(|rests| rests.iter().any(|rest| self.width(rest) > 1));
        if shifted && !self.swaps_tabs_and_spaces() {
            if let Some(deeper) = typed.strip_prefix(known) {
                return Some(format!("{found}{deeper}"));
            }
            return known.strip_prefix(typed).and_then(|less| found.strip_suffix(less)).map(str::to_owned);
        }
        let (distance, unit) = (depth.abs_diff(self.width(known)), self.typed_unit()?);
        let (steps, alignment) = (self.unit().repeat(distance / unit), " ".repeat(distance % unit));
        if depth >= self.width(known) {
            Some(format!("{steps}{found}{alignment}"))
        } else {
            found.strip_prefix(&steps)?.strip_suffix(&alignment).map(str::to_owned)
        }
    }
}

/// What each line has beyond the block's margin, if that is the same as typed and as found.
fn remainders<'a>(levels: &[Level<'a>]) -> Option<Vec<&'a str>> {
    let margin = |side: fn(&Level<'a>) -> &'a str| {
        let first = levels.first().map_or("", side);
        let mut ends = first.char_indices().map(|(at, character)| at + character.len_utf8());
        ends.rfind(|end| levels.iter().all(|level| side(level).starts_with(&first[..*end]))).unwrap_or(0)
    };
    let (typed, found) = (margin(|level| level.0), margin(|level| level.1));
    levels.iter().map(|level| Some(&level.0[typed..]).filter(|rest| *rest == &level.1[found..])).collect()
}
