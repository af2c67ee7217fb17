//! What the order of a patch's hunks says about their places.

use super::hunk::Hunk;
use crate::fuzzy::locate;
use crate::fuzzy::source::Source;

/// How many of a hunk's last places are compared, to find the last that no better one rules out.
const MAX_PLACES: usize = 16;

/// For each hunk, the line that it must start before if all later hunks are to fit below it.
/// To find that, each of those is placed as late as it can be.
pub(super) fn deadlines(source: &Source, hunks: &[Hunk]) -> Vec<usize> {
    let mut deadlines = vec![source.len(); hunks.len()];
    for index in (1..hunks.len()).rev() {
        let change = hunks[index].change();
        let from_the_end = locate::whole_line_places(source, &change, 0..deadlines[index]).rev();
        let last_places = from_the_end.take(MAX_PLACES).map_while(Result::ok).collect();
        // The count of work starts afresh for each hunk, as it does when the hunks are placed.
        source.take_work();
        let latest = locate::best(last_places, &change).first().map(|place| place.lines.start);
        deadlines[index - 1] = latest.unwrap_or(deadlines[index]);
    }
    deadlines
}
