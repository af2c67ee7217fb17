//! How values are written in the database's columns.

use toolyard_registry::Decision;

/// The platform of every conversation in this store.
pub(super) const PLATFORM: &str = "toolyard";

/// The name under which a decision is stored.
pub(super) fn decision_name(decision: Decision) -> &'static str {
    match decision {
        Decision::Once => "allow-once",
        Decision::Session => "allow-session",
        Decision::Always => "allow-always",
        Decision::Deny => "deny",
        _ => "unanswered",
    }
}

/// The decision that was stored under a name. An unknown name allows nothing.
pub(super) fn decision_named(name: &str) -> Decision {
    let answers = [Decision::Once, Decision::Session, Decision::Always, Decision::Deny];
    answers.into_iter().find(|answer| decision_name(*answer) == name).unwrap_or(Decision::Unanswered)
}

/// Converts a count to SQLite's signed integer, saturating.
pub(super) fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
