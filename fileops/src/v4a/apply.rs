//! Applies the hunks of one file.
//!
//! The text is indexed once, each hunk is looked up in that index, and all edits are written out at the end. So the
//! time grows with the hunks plus the size of the text. Only a hunk that builds on an earlier one's new lines needs
//! the edits so far written out and indexed again. That starts a new *pass*.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use super::choose::{Choice, Chooser};
use super::edits::{Edits, LineEdit, Revision};
use super::hints::Hints;
use super::hunk::{FinalNewline, Hunk, Sign};
use super::outcome::{Applied, HunkError, HunkFailure, Warning};
use super::places::{self, Finder, Fit, Wanted};
use super::{order, signs};
use crate::fuzzy::attempt::Attempt;
use crate::fuzzy::excerpt::Matches;
use crate::fuzzy::place::Place;
use crate::fuzzy::source::{LineBreaks, Source, has_lone_carriage_return};
use crate::fuzzy::tokens::is_blank;
use crate::fuzzy::{BOM, Excerpt, Reason, Refusal, Strategy, miss};

/// The most bytes that all passes and searches for one file may read.
const MAX_WORK: usize = 1 << 30;
/// Quoting the closest lines takes a look at the whole text, so further bad hunks are only named.
const MAX_EXPLAINED_FAILURES: usize = 10;
/// An anchor that fits more places than this says nothing.
const MAX_ANCHORS: usize = 256;

/// Applies hunks in order. They match whole lines, and their context is never rewritten.
///
/// The time grows with the number of hunks plus the size of the text.
pub fn apply(text: &str, hunks: &[Hunk]) -> Result<Applied, HunkError> {
    let body = text.strip_prefix(BOM).unwrap_or(text);
    let bom = &text[..text.len() - body.len()];
    // Every line has an ending while the hunks are applied, so that the last line is no special case.
    let had_newline = body.is_empty() || body.ends_with(last_ending(body));
    let mut terminated = Cow::Borrowed(body);
    if !had_newline {
        terminated.to_mut().push_str(last_ending(body));
    }

    let breaks = if terminated.contains('\n') { LineBreaks::Newlines } else { LineBreaks::AlsoCarriageReturns };
    let source = Source::with_breaks(&terminated, breaks);
    let mut result = apply_to(&source, hunks);
    if result.is_err() && breaks == LineBreaks::Newlines && has_lone_carriage_return(body) {
        result = apply_to(&source.split_at_carriage_returns(), hunks).or(result);
    }
    if result.is_err() && hunks.iter().flat_map(Hunk::old_lines).any(|line| line.contains('\r')) {
        // A file whose lines all end in a carriage return is shown with newlines, but a patch may quote it as stored.
        let split: Vec<Hunk> = hunks.iter().map(Hunk::split_at_carriage_returns).collect();
        result = apply_to(&source, &split).or(result);
    }
    let (mut applied, final_newline) = result?;
    let wants_newline = final_newline.map_or(had_newline, |wish| wish == FinalNewline::Present);
    if !wants_newline && let Some(unterminated) = applied.text.strip_suffix(last_ending(&applied.text)) {
        applied.text.truncate(unterminated.len());
    }
    applied.text.insert_str(0, bom);
    Ok(applied)
}

/// The last line ending of a text, or LF if it has none.
fn last_ending(text: &str) -> &'static str {
    match text.rfind('\n') {
        Some(at) if text[..at].ends_with('\r') => "\r\n",
        None if text.contains('\r') => "\r",
        Some(_) | None => "\n",
    }
}

/// Returns the result, and what the hunks ask of its final newline.
fn apply_to(stored: &Source, hunks: &[Hunk]) -> Result<(Applied, Option<FinalNewline>), HunkError> {
    let mut progress = Progress::default();
    let mut revision: Option<Revision> = None;
    let text = loop {
        let revised = revision.as_ref().map(|revision| stored.revised(&revision.text, revision.origins.clone()));
        let source = revised.as_ref().unwrap_or(stored);
        let mut pass = Pass::new(source, hunks, revision.as_ref().map_or(0, |revision| revision.cursor));
        pass.run(&mut progress);
        if progress.next_hunk == hunks.len() {
            break pass.edits.text(source);
        }
        let mut next = pass.edits.revision(source, pass.cursor);
        if let Some(previous) = &revision {
            for origin in &mut next.origins {
                *origin = previous.origins.get(*origin).copied().unwrap_or(stored.len());
            }
        }
        progress.work += next.text.len();
        revision = Some(next);
    };
    let mut failures = progress.failures.into_iter();
    if let Some(first) = failures.next() {
        return Err(HunkError { later: failures.collect(), ..first });
    }
    let strategy = progress.strategy.unwrap_or(Strategy::Exact);
    Ok((Applied { text, strategy, forgiven: progress.forgiven, warnings: progress.warnings }, progress.final_newline))
}

/// What lasts from one pass to the next.
#[derive(Default)]
struct Progress {
    /// The index of the first hunk that is not done. An anchor is done only once the hunk that it leads to is.
    next_hunk: usize,
    strategy: Option<Strategy>,
    forgiven: Vec<Excerpt>,
    warnings: Vec<Warning>,
    final_newline: Option<FinalNewline>,
    failures: Vec<HunkError>,
    /// The bytes read so far.
    work: usize,
}

impl Progress {
    fn fail(&mut self, index: usize, failure: HunkFailure) {
        self.failures.push(HunkError { hunk: index + 1, failure, later: Vec::new() });
    }

    fn explains_failures(&self) -> bool {
        self.failures.len() < MAX_EXPLAINED_FAILURES
    }
}

/// Why a hunk was not applied in this pass.
enum Stop {
    /// The hunk may be about lines that earlier hunks have written.
    NeedsEarlierEdits,
    Failed(HunkFailure),
}

impl<T: Into<HunkFailure>> From<T> for Stop {
    fn from(failure: T) -> Self {
        Self::Failed(failure.into())
    }
}

/// Places hunks in one version of the text.
struct Pass<'a> {
    source: &'a Source<'a>,
    hunks: &'a [Hunk],
    hints: Hints<'a>,
    edits: Edits,
    cursor: usize,
    /// The places of the latest hunk, if that is an anchor.
    anchors: Vec<Range<usize>>,
    /// What [`order::deadlines`] gives. Few patches need it.
    deadlines: OnceCell<Vec<usize>>,
}

impl<'a> Pass<'a> {
    fn new(source: &'a Source<'a>, hunks: &'a [Hunk], cursor: usize) -> Self {
        Self {
            source,
            hunks,
            hints: Hints::new(source),
            edits: Edits::default(),
            cursor: cursor.min(source.len()),
            anchors: Vec::new(),
            deadlines: OnceCell::new(),
        }
    }

    /// Takes the remaining hunks, up to the first that needs a new pass.
    fn run(&mut self, progress: &mut Progress) {
        for index in progress.next_hunk..self.hunks.len() {
            if progress.work > MAX_WORK {
                progress.fail(index, HunkFailure::TooMany);
                break;
            }
            let result = self.take_hunk(index, progress);
            progress.work += self.source.take_work();
            match result {
                Ok(()) if self.hunks[index].is_anchor() => continue,
                Ok(()) => {}
                Err(Stop::NeedsEarlierEdits) => return,
                Err(Stop::Failed(failure)) => progress.fail(index, failure),
            }
            self.anchors.clear();
            progress.next_hunk = index + 1;
        }
        progress.next_hunk = self.hunks.len();
    }

    fn take_hunk(&mut self, index: usize, progress: &mut Progress) -> Result<(), Stop> {
        let settled = signs::settle(self.source, self.cursor, &self.hunks[index]);
        let hunk = &settled.hunk;
        let decodings = places::decodings(hunk);
        let attempts = places::attempts(hunk, settled.floor, &decodings);
        let finder = Finder {
            source: self.source,
            edits: &self.edits,
            attempts: &attempts,
            at_end_of_file: hunk.at_end_of_file,
        };
        let chooser = Chooser {
            finder,
            hints: &self.hints,
            hunk,
            cursor: self.cursor,
            anchors: &self.anchors,
            wanted: Wanted::FirstTwo,
        };
        if hunk.old_lines().next().is_none() {
            let point = chooser.insertion_point().map_err(|failure| self.stop_for(failure, progress))?;
            // Empty lines at the hunk's start stand for blank lines that the file has there.
            let following = (point..self.source.len()).take(settled.leading_empty_lines);
            let line = point + following.take_while(|line| self.source.is_blank(*line)).count();
            return self.make_edit(hunk, &attempts[0], &Place::of_lines(line..line), progress);
        }
        let Choice { fits, has_unknown_hint } = self.decide(index, chooser, progress)?;
        let Fit { attempt, place } = &fits[0];
        if hunk.is_anchor() {
            self.anchors = fits.iter().map(|fit| fit.place.lines.clone()).collect();
            return Ok(());
        }
        self.make_edit(hunk, &attempts[*attempt], place, progress)?;
        if has_unknown_hint {
            let line = self.source.stored_line(place.lines.start) + 1;
            progress.warnings.push(Warning::UnknownHint { hunk: index + 1, line });
        }
        Ok(())
    }

    /// Finds the one place of a hunk that has old lines, or the one or more places of an anchor.
    fn decide(&self, index: usize, chooser: Chooser, progress: &Progress) -> Result<Choice, Stop> {
        let hunk = chooser.hunk;
        let mut choice = chooser.choose().map_err(|failure| self.stop_for(failure, progress))?;
        let Some(first) = choice.fits.first() else {
            return Err(self.earlier_edits_or(progress, || explain_miss(chooser.finder, progress)));
        };
        // Below the cursor, the lines mean what they do in any V4A patch. Above it, they may be an earlier hunk's.
        let is_above_cursor = first.place.lines.end <= self.cursor;
        let may_mean_new_lines = is_above_cursor && hunk.old_lines().any(|line| self.edits.write(line));
        let may_name_new_line = choice.has_unknown_hint && hunk.hints.iter().any(|hint| self.edits.write(hint));
        if may_mean_new_lines || may_name_new_line {
            return Err(Stop::NeedsEarlierEdits);
        }
        let leads_nowhere = hunk.is_anchor() && index + 1 == self.hunks.len();
        if choice.fits.len() == 1 || leads_nowhere || self.order_forces_first(index, &choice.fits) {
            choice.fits.truncate(1);
            return Ok(choice);
        }
        if !progress.explains_failures() {
            return Err(Refusal::from(Reason::Ambiguous(choice.fits.len())).into());
        }
        let all = Chooser { wanted: Wanted::All, ..chooser }.choose()?;
        if hunk.is_anchor() && all.fits.len() <= MAX_ANCHORS {
            // All places of an anchor may lead to the same place for the next hunk.
            return Ok(all);
        }
        Err(Refusal::ambiguous(self.source, &matches_of(&all.fits)).into())
    }

    /// Whether the later hunks leave room for the first of these places only. There are at least two.
    fn order_forces_first(&self, index: usize, fits: &[Fit]) -> bool {
        let deadlines = self.deadlines.get_or_init(|| order::deadlines(self.source, self.hunks));
        fits[0].place.lines.start < deadlines[index] && fits[1].place.lines.start >= deadlines[index]
    }

    fn stop_for(&self, failure: HunkFailure, progress: &Progress) -> Stop {
        self.earlier_edits_or(progress, || failure)
    }

    /// A hunk fails only once it has also been tried on the text as the hunks before it leave it.
    fn earlier_edits_or(&self, progress: &Progress, failure: impl FnOnce() -> HunkFailure) -> Stop {
        if self.edits.is_empty() || !progress.explains_failures() {
            Stop::Failed(failure())
        } else {
            Stop::NeedsEarlierEdits
        }
    }

    fn make_edit(
        &mut self,
        hunk: &Hunk,
        attempt: &Attempt,
        place: &Place,
        progress: &mut Progress,
    ) -> Result<(), Stop> {
        let splice = attempt.rewrite(self.source, place)?;
        let leading_context = hunk.leading_context().filter(|line| !is_blank(line)).count();
        let edit = LineEdit::narrowed(self.source, place.lines.clone(), &splice.text, leading_context);
        if self.edits.disturb(edit.lines.clone()) {
            return Err(Stop::NeedsEarlierEdits);
        }
        if place.lines.end == self.source.len() {
            // To replace the last line with itself can only be meant to give it a newline.
            let rewrites_last_line =
                edit.changes_nothing() && hunk.lines.last().is_some_and(|line| line.sign == Sign::Added);
            let wish = hunk.final_newline.or(rewrites_last_line.then_some(FinalNewline::Present));
            progress.final_newline = wish.or(progress.final_newline);
        }
        progress.strategy = progress.strategy.max(Some(place.strategy.max(attempt.floor)));
        progress.forgiven.extend(place.forgiven_line(self.source));
        self.cursor = edit.lines.end;
        if !edit.changes_nothing() {
            self.edits.add(edit);
        }
        Ok(())
    }
}

fn matches_of(fits: &[Fit]) -> Matches {
    fits.iter().map(|fit| fit.place.lines.clone()).collect()
}

/// Says why a hunk has no place where it was looked for: its lines are elsewhere, or nowhere.
fn explain_miss(finder: Finder, progress: &Progress) -> HunkFailure {
    if !progress.explains_failures() {
        return Refusal::from(Reason::NotFound).into();
    }
    let source = finder.source;
    match (Finder { at_end_of_file: false, ..finder }).fits(0..source.len(), Wanted::All) {
        Ok(fits) if fits.is_empty() => miss::explain(source, &finder.attempts[0].change).into(),
        Ok(fits) => HunkFailure::Elsewhere(matches_of(&fits).excerpts(source)),
        Err(refusal) => refusal.into(),
    }
}
