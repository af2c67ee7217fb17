//! Works out what a command would do, without running anything or touching a file.
//!
//! A [`Walker`] follows the script as bash would, with `placeholders` for what only a run could tell. Its methods are
//! spread over the files in the order that a command meets them:
//!
//! 1. `source` parses text, and `flow` follows its conditions, loops and functions.
//! 2. `expand` turns words into arguments, and `builtins` applies assignments, `cd` and the like to the `state`.
//! 3. `launchers` and `bulk` look into programs that run others, such as `sudo`, which leads back to step 1.
//! 4. `files`, `git` and `system` report the risks of one program, and `output` says what it prints.
//! 5. `targets` notes the paths on which a risk depends, so that the guard can look at them afterwards.

mod builtins;
mod bulk;
mod expand;
mod files;
mod flow;
mod git;
mod launchers;
mod options;
mod output;
mod paths;
mod placeholders;
mod source;
mod state;
mod system;
mod targets;
#[cfg(test)]
mod tests;
mod walker;

use self::walker::Walker;
pub(super) use self::walker::{Place, Verdict};
use super::class::Class;
use super::rules::Rules;
use super::syntax::WorkBudget;

/// A command longer than this is not looked into, and counts as too complex.
const MAX_BYTES: usize = 8 << 20;
/// A longer command is not even tried with a small budget, since the rules are matched against the whole of its text.
const MAX_QUICK_BYTES: usize = 16 << 10;

pub(super) fn classify(command: &str, place: Place<'_>, rules: &Rules) -> Verdict {
    classify_within(&WorkBudget::full(), command, place, rules)
}

/// Gives the verdict of [`classify`] if that takes little work, and otherwise `None`.
/// A command's length does not tell, because a few short functions that call each other can take all the work allowed.
pub(super) fn classify_if_quick(command: &str, place: Place<'_>, rules: &Rules) -> Option<Verdict> {
    if command.len() > MAX_QUICK_BYTES {
        return None;
    }
    let budget = WorkBudget::small();
    let verdict = classify_within(&budget, command, place, rules);
    if budget.is_spent() { None } else { Some(verdict) }
}

fn classify_within(budget: &WorkBudget, command: &str, place: Place<'_>, rules: &Rules) -> Verdict {
    let mut walker = Walker::new(place, rules, budget);
    walker.verdict.denied_by = rules.denial(command.trim()).map(str::to_owned);
    if command.len() > MAX_BYTES || walker.whole_command(command).is_err() {
        walker.verdict.classes.insert(Class::TooComplex);
        walker.verdict.firm_classes.insert(Class::TooComplex);
    }
    walker.settle_concerns();
    if rules.allows_exactly(command.trim()) {
        walker.verdict.classes.retain(|class| class.is_always_refused());
        walker.verdict.concerns.clear();
    }
    walker.verdict
}
