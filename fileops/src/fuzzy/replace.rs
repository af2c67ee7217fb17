//! Runs the chain of strategies for one pair of strings.

use super::attempt::Attempt;
use super::change::Change;
use super::edit::{Edit, MAX_ADDED_BYTES, Occurrences, Output};
use super::exact::{self, Outcome};
use super::excerpt::Matches;
use super::locate::{self, Found};
use super::refusal::{Reason, Refusal};
use super::source::{Source, has_lone_carriage_return};
use super::strategy::Strategy;
use super::tokens::BOM;
use super::{decode, miss, near};

/// Replaces `old` with `new` in `text`. Finding takes time linear in the size of `text`.
///
/// ```
/// use toolyard_fileops::fuzzy::{Occurrences, Reason, replace};
///
/// let refusal = replace("timeout = 30\n", "timeout = 60", "timeout = 90", Occurrences::One).unwrap_err();
/// assert_eq!(refusal.reason, Reason::NotFound);
/// assert_eq!(refusal.excerpts[0].text, "1|timeout = 30");
/// ```
pub fn replace(text: &str, old: &str, new: &str, occurrences: Occurrences) -> Result<Edit, Refusal> {
    if old.is_empty() {
        return Err(Reason::Empty.into());
    }
    if old == new {
        return Err(Reason::Unchanged.into());
    }
    let Some(body) = text.strip_prefix(BOM) else { return replace_in_body(text, old, new, occurrences) };
    if old.starts_with(BOM)
        && let Outcome::Made(edit) = exact::replace(text, old, new, occurrences)?
    {
        return Ok(edit);
    }
    let mut edit = replace_in_body(body, old, new, occurrences)?;
    edit.text.insert_str(0, BOM);
    Ok(edit)
}

/// Replaces in a text that has no byte order mark.
fn replace_in_body(text: &str, old: &str, new: &str, occurrences: Occurrences) -> Result<Edit, Refusal> {
    let as_typed = match exact::replace(text, old, new, occurrences)? {
        Outcome::Made(edit) => return Ok(edit),
        Outcome::TooShallow(edit) => Some(edit),
        Outcome::NotFound => None,
    };
    let [old, new] = [old, new].map(|text| text.strip_prefix(BOM).unwrap_or(text));
    let readings = decode::readings(old, new);
    let mut attempts = vec![Attempt::as_typed(Change::between(old, new), Strategy::LineTrimmed)];
    for reading in &readings {
        attempts.push(Attempt::decoded(Change::between(&reading.old, &reading.new), reading));
    }
    let source = Source::new(text);
    if let Some(edit) = replace_loosely(&source, &attempts, occurrences)?.or(as_typed) {
        return Ok(edit);
    }
    if has_lone_carriage_return(text)
        && let Some(edit) = replace_loosely(&source.split_at_carriage_returns(), &attempts, occurrences)?
    {
        return Ok(edit);
    }
    let most_decoded = &attempts[attempts.len() - 1];
    Err(miss::explain(&source, &most_decoded.change))
}

/// Tries strategies two to nine. It returns nothing if none of them finds the old text.
fn replace_loosely(source: &Source, attempts: &[Attempt], occurrences: Occurrences) -> Result<Option<Edit>, Refusal> {
    for attempt in attempts {
        let Some(limit) = loosest_strategy_that_counts(source, &attempt.change)? else { continue };
        let counts = |found: &Found| !matches!(found, Ok(place) if place.strategy > limit);
        let places = || locate::places(source, &attempt.change).filter(counts);
        if occurrences == Occurrences::One {
            let matches = places().map(|found| found.map(|place| place.lines)).collect::<Result<Matches, _>>()?;
            if matches.count > 1 {
                return Err(Refusal::ambiguous(source, &matches));
            }
        }
        return rewrite_all(source, attempt, places()).map(Some);
    }
    if occurrences == Occurrences::All {
        return Ok(None);
    }
    for attempt in attempts {
        if let Some(place) = near::place(source, &attempt.change, 0..source.len())? {
            return rewrite_all(source, attempt, [Ok(place)].into_iter()).map(Some);
        }
    }
    Ok(None)
}

/// The last strategy whose places no better place rules out, unless the change has no place at all.
/// The places themselves are not kept, since a large file can have millions.
fn loosest_strategy_that_counts(source: &Source, change: &Change) -> Result<Option<Strategy>, Refusal> {
    let mut limit: Option<Strategy> = None;
    for place in locate::places(source, change) {
        let allowed = locate::limit_set_by(&place?, change).unwrap_or(Strategy::ContextAware);
        limit = Some(limit.map_or(allowed, |limit| limit.min(allowed)));
    }
    Ok(limit)
}

fn rewrite_all(source: &Source, attempt: &Attempt, places: impl Iterator<Item = Found>) -> Result<Edit, Refusal> {
    // The places were searched for already, and finding them again is not held against the file.
    source.take_work();
    let mut output = Output::new(source.text);
    let mut first_place = None;
    let mut added_bytes = 0;
    for place in places {
        // Neighbours may share blank lines at their edges; the first keeps them.
        let Some(place) = place?.starting_from(source, output.consumed()) else { continue };
        let splice = attempt.rewrite(source, &place)?;
        added_bytes += splice.text.len();
        if added_bytes > MAX_ADDED_BYTES {
            return Err(Reason::TooLarge.into());
        }
        output.replace(splice.range, &splice.text, place.strategy.max(attempt.floor));
        first_place.get_or_insert(place);
    }
    let first_place = first_place.ok_or(Reason::NotFound)?;
    let edit = output.finish();
    if edit.text == source.text {
        return Err(Refusal::at(Reason::AlreadyApplied, source, first_place.lines));
    }
    Ok(Edit { forgiven: first_place.forgiven_line(source), ..edit })
}
