//! Checks one result. Patterns and sizes see JSON as Python writes it, so that both runners agree.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use fancy_regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use toolyard_tests::PATIENCE;

/// The path that stands for the whole result.
const WHOLE: &str = "*";

/// What a step expects of its result. The maps are keyed by dotted field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expect {
    ok: Option<bool>,
    equals: BTreeMap<String, Value>,
    contains: BTreeMap<String, Texts>,
    lacks: BTreeMap<String, Texts>,
    matches: BTreeMap<String, Texts>,
    max_chars: Option<usize>,
    within_s: f64,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Expect {
    /// How long to wait for the result before calling it a hang.
    pub(crate) fn patience(&self) -> Duration {
        Duration::from_secs_f64(self.within_s).max(PATIENCE)
    }

    pub(crate) fn check(&self, result: &Value) -> Result<()> {
        let whole = text_of(result, WHOLE);
        let require = |holds: bool, wanted: String| {
            ensure!(holds, "wanted {wanted}, got {whole:.600}");
            Ok(())
        };
        let failed = result.get("error").is_some_and(|error| !error.is_null() && error != "");
        match self.ok {
            Some(true) => require(!failed, "success".into())?,
            Some(false) => require(failed, "an error".into())?,
            None => {}
        }
        for (path, wanted) in &self.equals {
            let is_equal = field(result, path).is_some_and(|found| is_same_value(found, wanted));
            require(is_equal, format!("{path} = {wanted}"))?;
        }
        for (path, part) in pairs(&self.contains) {
            require(text_of(result, path).contains(part), format!("{part:?} in {path}"))?;
        }
        for (path, part) in pairs(&self.lacks) {
            require(!text_of(result, path).contains(part), format!("no {part:?} in {path}"))?;
        }
        for (path, pattern) in pairs(&self.matches) {
            require(search(pattern, &text_of(result, path))?, format!("{path} to match {pattern:?}"))?;
        }
        if let Some(most) = self.max_chars {
            let size = whole.chars().count();
            require(size <= most, format!("at most {most} characters, not {size}"))?;
        }
        Ok(())
    }
}

/// Compares as Python does, where 1 equals 1.0.
fn is_same_value(found: &Value, wanted: &Value) -> bool {
    found == wanted || (found.is_number() && found.as_f64() == wanted.as_f64())
}

/// Each field of a check with each of its texts.
fn pairs(checks: &BTreeMap<String, Texts>) -> impl Iterator<Item = (&str, &str)> {
    checks.iter().flat_map(|(path, texts)| {
        let texts = match texts {
            Texts::One(text) => std::slice::from_ref(text),
            Texts::Several(texts) => texts,
        };
        texts.iter().map(move |text| (path.as_str(), text.as_str()))
    })
}

/// Searches as Python does, where `$` also matches before a final newline.
fn search(pattern: &str, text: &str) -> Result<bool> {
    let pattern = Regex::new(pattern)?;
    let without_final_newline = text.strip_suffix('\n').unwrap_or(text);
    Ok(pattern.is_match(text)? || pattern.is_match(without_final_newline)?)
}

fn field<'a>(result: &'a Value, path: &str) -> Option<&'a Value> {
    if path == WHOLE {
        return Some(result);
    }
    path.split('.').try_fold(result, |value, step| match value {
        Value::Array(items) => item_at(items, step),
        _ => value.get(step),
    })
}

/// Indexes as Python does, where -1 is the last item.
fn item_at<'a>(items: &'a [Value], index: &str) -> Option<&'a Value> {
    let index: isize = index.parse().ok()?;
    let position = if index < 0 { items.len().checked_add_signed(index)? } else { index.unsigned_abs() };
    items.get(position)
}

/// A field as text: a string as it is, and anything else as JSON.
pub(crate) fn text_of(result: &Value, path: &str) -> String {
    match field(result, path) {
        Some(Value::String(text)) => text.clone(),
        Some(value) => spaced_json(value),
        None => "<no such field>".into(),
    }
}

/// Writes JSON as Python does, with a space after each comma and colon.
fn spaced_json(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(spaced_json).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) => {
            let spaced_field =
                |(name, value): (&String, _)| format!("{}: {}", Value::from(&**name), spaced_json(value));
            let fields: Vec<String> = fields.iter().map(spaced_field).collect();
            format!("{{{}}}", fields.join(", "))
        }
        _ => value.to_string(),
    }
}
