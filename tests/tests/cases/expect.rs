//! Checks one result. Patterns and sizes see JSON as Python writes it, so that both runners agree.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use fancy_regex::Regex;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expect {
    ok: Option<bool>,
    equals: BTreeMap<String, Value>,
    contains: BTreeMap<String, Texts>,
    lacks: BTreeMap<String, Texts>,
    matches: BTreeMap<String, Texts>,
    max_chars: Option<usize>,
    pub(crate) within_s: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Expect {
    pub(crate) fn check(&self, result: &Value, took: Duration) -> Result<()> {
        let whole = text_of(result, "*");
        let require = |holds: bool, wanted: String| {
            ensure!(holds, "wanted {wanted}, got {whole:.300}");
            Ok(())
        };
        if let Some(ok) = self.ok {
            let failed = result.get("error").is_some_and(|error| !error.is_null() && error != "");
            require(ok != failed, if ok { "success" } else { "an error" }.into())?;
        }
        for (path, wanted) in &self.equals {
            let same = |found: &Value| found == wanted || (found.is_number() && found.as_f64() == wanted.as_f64());
            require(field(result, path).is_some_and(same), format!("{path} = {wanted}"))?;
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
        if let Some(most) = self.within_s {
            require(took.as_secs_f64() <= most, format!("an answer in {most} s, not {took:.1?}"))?;
        }
        Ok(())
    }
}

fn pairs(checks: &BTreeMap<String, Texts>) -> impl Iterator<Item = (&str, &str)> {
    checks.iter().flat_map(|(path, texts)| {
        let texts = match texts {
            Texts::One(text) => std::slice::from_ref(text),
            Texts::Several(texts) => texts,
        };
        texts.iter().map(move |text| (path.as_str(), text.as_str()))
    })
}

/// In Python, `$` also matches before a final newline.
fn search(pattern: &str, text: &str) -> Result<bool> {
    let pattern = Regex::new(pattern)?;
    Ok(pattern.is_match(text)? || pattern.is_match(text.strip_suffix('\n').unwrap_or(text))?)
}

fn field<'a>(result: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').filter(|_| path != "*").try_fold(result, |value, step| match value {
        Value::Array(items) => match step.strip_prefix('-') {
            Some(from_end) => items.get(items.len().checked_sub(from_end.parse().ok()?)?),
            None => items.get(step.parse::<usize>().ok()?),
        },
        _ => value.get(step),
    })
}

pub(crate) fn text_of(result: &Value, path: &str) -> String {
    match field(result, path) {
        Some(Value::String(text)) => text.clone(),
        Some(value) => spaced_json(value),
        None => "<no such field>".into(),
    }
}

fn spaced_json(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(spaced_json).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| format!("{}: {}", Value::from(&**name), spaced_json(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}
