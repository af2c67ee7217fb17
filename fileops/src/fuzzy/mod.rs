//! Finds the text that a model meant, and applies its edit to the file's own bytes.
//!
//! Nine [strategies](Strategy) are tried in order. None of them accepts a place for being similar enough:
//! each names the differences it forgives, and anything else is a [`Refusal`].

pub(crate) mod change;
pub(crate) mod columns;
pub(crate) mod decode;
mod exact;
mod indent;
pub(crate) mod locate;
mod merge;
pub(crate) mod near;
mod refusal;
pub(crate) mod rewrite;
pub(crate) mod source;
pub(crate) mod tokens;

use serde::Serialize;

use self::change::Change;
use self::locate::Place;
pub use self::refusal::{Excerpt, Reason, Refusal};
use self::source::{Source, Splice, spliced};

const MAX_RESULT_BYTES: usize = 64 << 20;
pub(crate) const BOM: &str = "\u{feff}";

/// The ways to match, in the order they are tried. Each also forgives what those before it do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// The text is there as typed. LF stands for CRLF too.
    Exact,
    /// The ends of lines differ.
    LineTrimmed,
    /// Spacing inside lines differs, or blank lines inside the block are missing or extra.
    WhitespaceNormalized,
    /// The indentation differs, but not the nesting.
    IndentationFlexible,
    /// Both strings came escaped, fenced, or with line numbers.
    EscapeNormalized,
    /// The old text has stray space or blank lines at its outer edges.
    TrimmedBoundary,
    /// Quotes, dashes, ellipses, special spaces or composed accents differ.
    UnicodeNormalized,
    /// One word differs in an inner line of a block of five or more.
    BlockAnchor,
    /// One word differs in the first or last line of such a block.
    ContextAware,
}

/// How many places an edit is meant for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occurrences {
    /// Exactly one.
    One,
    /// Every one that the first strategy to find any finds. The last two strategies do not serve.
    All,
}

/// An edit that was made.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edit {
    /// The whole text afterwards.
    pub text: String,
    /// The strategy that matched.
    pub strategy: Strategy,
    /// How many places changed.
    pub replacements: usize,
    /// The line, as the file had it, in which a differing word was forgiven.
    pub forgiven: Option<Excerpt>,
    /// Whether the new text went in as typed, at a depth that is likely a slip.
    pub misindented: bool,
}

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
    let splices = exact::splices(text, old, new, occurrences)?;
    let as_typed = || Edit {
        text: spliced(text, &splices),
        strategy: Strategy::Exact,
        replacements: splices.len(),
        forgiven: None,
        misindented: splices.iter().any(|splice| exact::may_be_misindented(&text[..splice.range.start], old, new)),
    };
    let is_accident = matches!(&splices[..], [only] if exact::is_too_shallow(&text[..only.range.start], old, new));
    if !splices.is_empty() && !is_accident {
        return Ok(as_typed());
    }
    let [body, old, new] = [text, old, new].map(|text| text.strip_prefix(BOM).unwrap_or(text));
    let mut edit = match replace_loosely(&Source::new(body), old, new, occurrences) {
        Err(Refusal { reason: Reason::NotFound, .. }) if is_accident => return Ok(as_typed()),
        edit => edit?,
    };
    edit.text.insert_str(0, &text[..text.len() - body.len()]);
    Ok(edit)
}

fn replace_loosely(source: &Source, old: &str, new: &str, occurrences: Occurrences) -> Result<Edit, Refusal> {
    let readings = decode::readings(old, new);
    let mut attempts =
        vec![Attempt { change: Change::between(old, new), floor: Strategy::LineTrimmed, unclear: false }];
    attempts.extend(readings.iter().map(|reading| {
        let mut change = Change::between(&reading.old, &reading.new);
        change.starts_line |= reading.whole_lines;
        Attempt { change, floor: Strategy::EscapeNormalized, unclear: reading.unclear }
    }));
    let found = match occurrences {
        Occurrences::One => find(source, &attempts)?,
        Occurrences::All => find_cosmetic(source, &attempts)?,
    };
    let Some((attempt, places)) = found else {
        return Err(Refusal::not_found(source, &attempts[attempts.len() - 1].change.old));
    };
    let places = locate::best(places, &attempt.change);
    if places.len() > 1 && occurrences == Occurrences::One {
        return Err(Refusal::ambiguous(source, places.iter().map(|place| place.lines.clone())));
    }
    if places.len().saturating_mul(new.len()) > MAX_RESULT_BYTES {
        return Err(Reason::TooLarge.into());
    }
    let mut splices: Vec<Splice> = Vec::new();
    for place in &places {
        let done = splices.last().map_or(0, |splice| splice.range.end);
        // Neighbours may share blank lines at their edges; the first keeps them.
        let Some(place) = place.starting_from(source, done) else { continue };
        let mut splice = attempt.rewrite(source, &place)?;
        splice.range.start = splice.range.start.max(done);
        splices.push(splice);
    }
    let text = spliced(source.text, &splices);
    if text == source.text {
        return Err(Refusal::at(Reason::AlreadyApplied, source, places[0].lines.clone()));
    }
    let strategy = places.iter().map(|place| place.strategy).fold(attempt.floor, Strategy::max);
    Ok(Edit {
        text,
        strategy,
        replacements: splices.len(),
        forgiven: places[0].forgiven_line(source),
        misindented: false,
    })
}

/// One reading of an edit.
pub(crate) struct Attempt<'a> {
    pub(crate) change: Change<'a>,
    /// The earliest strategy that can take the credit.
    pub(crate) floor: Strategy,
    pub(crate) unclear: bool,
}

impl Attempt<'_> {
    pub(crate) fn rewrite(&self, source: &Source, place: &Place) -> Result<Splice, Refusal> {
        if self.unclear {
            return Err(Refusal::at(Reason::UnclearEscapes, source, place.lines.clone()));
        }
        rewrite::rewrite(source, &self.change, place)
    }
}

type Found<'a, 'b> = Result<Option<(&'a Attempt<'b>, Vec<Place>)>, Refusal>;

/// The first reading that fits anywhere, and its places.
pub(crate) fn find<'a, 'b>(source: &Source, attempts: &'a [Attempt<'b>]) -> Found<'a, 'b> {
    if let Some(found) = find_cosmetic(source, attempts)? {
        return Ok(Some(found));
    }
    for attempt in attempts {
        if let Some(place) = near::place(source, &attempt.change)? {
            return Ok(Some((attempt, vec![place])));
        }
    }
    Ok(None)
}

fn find_cosmetic<'a, 'b>(source: &Source, attempts: &'a [Attempt<'b>]) -> Found<'a, 'b> {
    for attempt in attempts {
        let places = locate::places(source, &attempt.change)?;
        if !places.is_empty() {
            return Ok(Some((attempt, places)));
        }
    }
    Ok(None)
}
