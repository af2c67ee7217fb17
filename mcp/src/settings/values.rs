//! Lenient readers for values in a server's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A longer wait is cut to this year's worth of seconds, so that adding it to a time cannot overflow.
const LONGEST_WAIT: f64 = 86_400.0 * 365.0;

/// Reads a number of seconds, which may be a fraction or be written as text.
pub(super) fn seconds_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let Text(written) = Text::deserialize(deserializer)?;
    match written.trim().parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 => Ok(Duration::from_secs_f64(seconds.min(LONGEST_WAIT))),
        _ => Err(D::Error::custom(format!("`{written}` is not a number of seconds"))),
    }
}

/// Reads a timeout, which cannot be zero.
pub(super) fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let duration = seconds_or_zero(deserializer)?;
    if duration.is_zero() {
        return Err(D::Error::custom("a timeout must be more than 0 seconds"));
    }
    Ok(duration)
}

/// Reads a list of texts.
pub(super) fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let words = Vec::<Text>::deserialize(deserializer)?;
    Ok(words.into_iter().map(|Text(word)| word).collect())
}

/// Reads a table of texts.
pub(super) fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let table = BTreeMap::<String, Text>::deserialize(deserializer)?;
    Ok(table.into_iter().map(|(name, Text(text))| (name, text)).collect())
}

/// Text that may be written as a number or a boolean, as in `PORT = 8080` or `DEBUG = true`.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Text(String);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text"),
        }
    }
}
