//! Converts indentation as the model types it into indentation as the file has it.
//!
//! In the examples, `2→4` is a line that was typed with two spaces and has four in the file, and `⇥` is a tab.

use std::cell::OnceCell;

use super::source::Source;
use super::tokens::indent;

/// How many columns a tab may stand for, the likeliest first.
const TAB_WIDTHS: [usize; 3] = [4, 8, 2];
/// The widths of one level that models type.
const UNIT_WIDTHS: [usize; 4] = [2, 3, 4, 8];
const DEFAULT_UNIT: &str = "    ";

/// The indentation of one matched line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level<'a> {
    pub(super) typed: &'a str,
    pub(super) found: &'a str,
}

/// A line at the left edge, in the model's text and in the file.
const EDGE: Level = Level { typed: "", found: "" };

fn width(indent: &str, tab: usize) -> usize {
    indent.chars().map(|character| if character == '\t' { tab } else { 1 }).sum()
}

/// A mapping from typed depths to the file's, which keeps their order.
pub(super) struct Scale<'a> {
    source: &'a Source<'a>,
    /// The distinct levels of the matched lines, shallowest first.
    levels: Vec<Level<'a>>,
    /// How many columns a tab stands for.
    tab: usize,
    /// The typed depth of each filled new line, in columns.
    new_depths: Vec<usize>,
    unit: OnceCell<&'static str>,
}

impl<'a> Scale<'a> {
    /// Fails if the model nested the lines otherwise than the file does, as in `0→0, 4→4, 0→4`.
    pub(super) fn new(source: &'a Source, levels: &[Level<'a>], new: &[&str]) -> Option<Self> {
        let mut levels = levels.to_vec();
        levels.sort_unstable();
        levels.dedup();
        let tab = match TAB_WIDTHS.into_iter().find(|tab| keeps_order(&levels, *tab)) {
            Some(tab) => tab,
            // A file that mixes tabs and spaces may have no order, but a plain shift needs none.
            None if shared_depths(&levels).is_some() => TAB_WIDTHS[0],
            None => return None,
        };
        levels.sort_by_key(|level| width(level.typed, tab));
        let new_depths = new.iter().map(|line| width(indent(line), tab)).collect();
        Some(Self { source, levels, tab, new_depths, unit: OnceCell::new() })
    }

    fn width(&self, indent: &str) -> usize {
        width(indent, self.tab)
    }

    /// One level of the file's indentation, of the kind that the deepest matched line uses.
    fn unit(&self) -> &'static str {
        self.unit.get_or_init(|| {
            let deepest = self.levels.last().map_or("", |level| level.found);
            if deepest.contains('\t') {
                return "\t";
            }
            let allows_tab = deepest.is_empty();
            self.source.indent_unit(|unit| allows_tab || unit != "\t").unwrap_or(DEFAULT_UNIT)
        })
    }

    /// Whether some line has tabs for spaces or spaces for tabs, as in `4→⇥`.
    fn swaps_tabs_and_spaces(&self) -> bool {
        let mut indented = self.levels.iter().filter(|level| !level.typed.is_empty() && !level.found.is_empty());
        indented.any(|level| level.typed.contains('\t') != level.found.contains('\t'))
    }

    /// The width of the model's level that a step between two depths implies.
    /// From `2→4` to `6→12` are two of the file's levels of 4, typed in 4 columns, which implies 2.
    fn implied_unit(&self, from: Level, to: Level) -> Option<usize> {
        let typed_step = self.width(to.typed).checked_sub(self.width(from.typed))?;
        let found_step = self.width(to.found).checked_sub(self.width(from.found))?;
        let unit = self.width(self.unit());
        if found_step == 0 || !found_step.is_multiple_of(unit) {
            return None;
        }
        let levels = found_step / unit;
        let implied = typed_step / levels;
        (typed_step.is_multiple_of(levels) && UNIT_WIDTHS.contains(&implied)).then_some(implied)
    }

    /// What each step from one matched depth to the next implies.
    fn implied_units(&self) -> impl Iterator<Item = Option<usize>> {
        self.levels.windows(2).map(|pair| self.implied_unit(pair[0], pair[1]))
    }

    /// Whether the typed depths are the file's in another unit with nothing taken off, as in `2→4, 4→8`.
    pub(super) fn is_proportional(&self) -> bool {
        let indented = self.levels.iter().filter(|level| **level != EDGE);
        let mut units = indented.map(|level| self.implied_unit(EDGE, *level));
        let Some(Some(first)) = units.next() else { return false };
        units.all(|unit| unit == Some(first))
    }

    /// Whether the scale is a shift or a change of unit. One such as `0→4, 7→8` merely keeps the order.
    pub(super) fn is_regular(&self) -> bool {
        shared_depths(&self.levels).is_some() || self.implied_units().next().flatten().is_some()
    }

    /// Whether two scales put every indented new line at the same depth.
    pub(super) fn agrees_with(&self, other: &Self, new: &[&str]) -> bool {
        let mut depths = new.iter().map(|line| indent(line)).filter(|typed| !typed.is_empty());
        depths.all(|typed| self.translate(typed) == other.translate(typed))
    }

    /// Whether one typed unit accounts for every step between the matched lines, and for the depth of every new line.
    pub(super) fn explains_every_depth(&self) -> bool {
        let mut units = self.implied_units();
        let Some(Some(unit)) = units.next() else { return false };
        units.all(|other| other == Some(unit)) && self.new_depths.iter().all(|depth| depth.is_multiple_of(unit))
    }

    /// The width of one level as the model types it, unless the matched lines contradict each other.
    fn typed_unit(&self) -> Option<usize> {
        let own = self.width(self.unit());
        let implied: Vec<usize> = self.implied_units().flatten().collect();
        // Aligned continuation lines keep their width in any unit, so a step that differs says more.
        let mut differing = implied.iter().copied().filter(|unit| *unit != own);
        if let Some(unit) = differing.next() {
            return differing.all(|other| other == unit).then_some(unit);
        }
        if !implied.is_empty() {
            return Some(own);
        }
        Some(self.typed_unit_of_new_lines(*self.levels.first()?).unwrap_or(own))
    }

    /// The step that the new lines take from the matched ones, for when those all have one depth.
    fn typed_unit_of_new_lines(&self, level: Level) -> Option<usize> {
        let base = self.width(level.typed);
        let is_taken = |unit: usize| self.new_depths.iter().any(|depth| depth.abs_diff(base) == unit);
        // Steps of 3 and 8 are rare, so each needs the matched line's own depth to speak for it.
        let is_plausible = |unit: usize| match unit {
            3 => self.implied_unit(EDGE, level) == Some(3),
            8 => self.unit() == "\t" && level.typed.matches(' ').count().is_multiple_of(8),
            _ => true,
        };
        [3, 2, 4, 8].into_iter().find(|unit| is_taken(*unit) && is_plausible(*unit))
    }

    /// The file's indentation for a typed one, unless it cannot be told.
    pub(super) fn translate(&self, typed: &str) -> Option<String> {
        // With `2→4` among the matched lines, 2 becomes 4.
        if let Some(level) = self.levels.iter().find(|level| level.typed == typed) {
            return Some(level.found.to_owned());
        }
        let depth = self.width(typed);
        let shallower = self.levels.iter().rfind(|level| self.width(level.typed) <= depth);
        let nearest = *shallower.or(self.levels.first())?;
        if self.is_plain_shift() { shift(nearest, typed) } else { self.convert(nearest, depth) }
    }

    /// Whether the matched lines show the same steps on both sides, as in `0→8, 4→12`.
    fn is_plain_shift(&self) -> bool {
        let shows_step = |depths: Vec<&str>| depths.iter().any(|depth| self.width(depth) > 1);
        shared_depths(&self.levels).is_some_and(shows_step) && !self.swaps_tabs_and_spaces()
    }

    /// Goes from a known level by the file's unit. With `2→⇥` and a typed unit of 2, 7 becomes three tabs and a space.
    fn convert(&self, nearest: Level, depth: usize) -> Option<String> {
        let known_depth = self.width(nearest.typed);
        let distance = depth.abs_diff(known_depth);
        let typed_unit = self.typed_unit()?;
        let steps = self.unit().repeat(distance / typed_unit);
        let alignment = " ".repeat(distance % typed_unit);
        if depth >= known_depth {
            return Some(format!("{steps}{}{alignment}", nearest.found));
        }
        let shallower = nearest.found.strip_prefix(&steps)?.strip_suffix(&alignment)?;
        Some(shallower.to_owned())
    }
}

/// Goes from a known level by what the model typed. With `4→12`, 6 becomes 14 and 2 becomes 10.
fn shift(nearest: Level, typed: &str) -> Option<String> {
    if let Some(deeper) = typed.strip_prefix(nearest.typed) {
        return Some(format!("{}{deeper}", nearest.found));
    }
    let removed = nearest.typed.strip_prefix(typed)?;
    nearest.found.strip_suffix(removed).map(str::to_owned)
}

/// Whether a line that is typed deeper than another is also deeper in the file, and equal ones are equal.
fn keeps_order(levels: &[Level], tab: usize) -> bool {
    let mut levels = levels.to_vec();
    levels.sort_by_key(|level| width(level.typed, tab));
    let order = |left, right| width(left, tab).cmp(&width(right, tab));
    levels.windows(2).all(|pair| order(pair[0].typed, pair[1].typed) == order(pair[0].found, pair[1].found))
}

/// What each line has beyond the block's margin, if that is the same as typed and as found.
/// For `0→8, 4→12` it is nothing and four spaces.
pub(super) fn shared_depths<'a>(levels: &[Level<'a>]) -> Option<Vec<&'a str>> {
    let typed_margin = common_length(levels.iter().map(|level| level.typed));
    let found_margin = common_length(levels.iter().map(|level| level.found));
    let shared_depth = |level: &Level<'a>| {
        let depth = &level.typed[typed_margin..];
        (depth == &level.found[found_margin..]).then_some(depth)
    };
    levels.iter().map(shared_depth).collect()
}

/// The length in bytes of what all these texts start with.
fn common_length<'a>(mut texts: impl Iterator<Item = &'a str>) -> usize {
    let mut common = texts.next().unwrap_or_default();
    for text in texts {
        let shared = common.chars().zip(text.chars()).take_while(|(left, right)| left == right);
        common = &common[..shared.map(|(character, _)| character.len_utf8()).sum()];
    }
    common.len()
}
