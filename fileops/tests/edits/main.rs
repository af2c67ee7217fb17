//! The matching chain and V4A, as pure functions.
#![cfg(test)]

mod chain;
mod margins;
mod patches;
mod places;
mod properties;
mod refusals;

use toolyard_fileops::fuzzy::{Occurrences, Refusal, replace};
use toolyard_fileops::v4a::{self, Applied, HunkError, Operation};

#[track_caller]
fn edited(file: &str, old: &str, new: &str) -> String {
    replace(file, old, new, Occurrences::One).unwrap().text
}

#[track_caller]
fn refused(file: &str, old: &str, new: &str) -> Refusal {
    replace(file, old, new, Occurrences::One).unwrap_err()
}

#[track_caller]
fn patched(file: &str, hunks: &str) -> Result<String, HunkError> {
    applied(file, hunks).map(|applied| applied.text)
}

/// Applies the hunks of one update.
#[track_caller]
fn applied(file: &str, hunks: &str) -> Result<Applied, HunkError> {
    match &v4a::parse(&format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch")).unwrap()[..] {
        [Operation::Update { hunks, .. }] => v4a::apply(file, hunks),
        other => panic!("not one update: {other:?}"),
    }
}
