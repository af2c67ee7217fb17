//! Says what is wrong with a setting in the user's terms.

use serde::Deserialize;
use serde_json::{Value, json};
use serde_path_to_error::Segment;
use toolyard_toolsets::suggestion;

use super::sections::Settings;
use super::shape::{Shape, schema_of};

/// Sections of Hermes that set up the agent and not its tools.
const SECTIONS_OF_THE_HOST: [&str; 9] =
    ["agent", "browser", "compression", "cron", "display", "gateway", "memory", "skills", "tts"];

/// Reads the settings from a tree of values, or says which one is wrong.
pub(super) fn deserialize(tree: &Value) -> Result<Settings, String> {
    serde_path_to_error::deserialize(tree).map_err(|error| {
        let key = error.path().to_string();
        let explanation = keys_along(error.path()).and_then(|path| explain_name(&key, &path, tree));
        explanation.unwrap_or_else(|| format!("`{key}`: {}", in_plain_words(&error.inner().to_string())))
    })
}

/// A tree that holds one value, under a path of keys.
pub(super) fn tree_with(path: &[&str], value: Value) -> Value {
    path.iter().rev().fold(value, |inner, key| json!({ *key: inner }))
}

/// Whether the setting under a path of keys can have this value.
pub(super) fn accepts(path: &[&str], value: Value) -> bool {
    Settings::deserialize(tree_with(path, value)).is_ok()
}

/// Refuses a list that stands in place of a section. Serde would take its items for the section's values, in order.
pub(super) fn refuse_lists_as_sections(tree: &Value) -> Result<(), String> {
    let top_level = tree.as_object().into_iter().flatten();
    let lists: Vec<&String> = top_level.filter(|(_, value)| value.is_array()).map(|(name, _)| name).collect();
    if lists.is_empty() {
        return Ok(());
    }
    let schema = schema_of::<Settings>();
    let is_section = |name: &str| Shape::new(&schema).under(name).is_some_and(|shape| !shape.keys().is_empty());
    match lists.into_iter().find(|name| is_section(name)) {
        Some(name) => Err(format!("`{name}` is a section and not a list; start it with the line [{name}]")),
        None => Ok(()),
    }
}

/// Words a TOML syntax error. It gives the place and does not quote the line, which may hold a credential.
pub(super) fn syntax(text: &str, cause: &toml::de::Error) -> String {
    let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|character| *character != '\n').count() + 1;
    format!("not valid TOML at line {line}, column {column}: {}", cause.message())
}

/// The keys that lead to an error, or `None` if the error is inside a list.
fn keys_along(path: &serde_path_to_error::Path) -> Option<Vec<&str>> {
    let mut keys = Vec::new();
    for segment in path {
        let Segment::Map { key } = segment else { return None };
        keys.push(key.as_str());
    }
    Some(keys)
}

/// Explains an error that is a wrong name: a key that does not exist, or a word that is not one of the choices.
/// `key` is the path with dots. Returns `None` for any other error.
fn explain_name(key: &str, path: &[&str], tree: &Value) -> Option<String> {
    let schema = schema_of::<Settings>();
    let top = Shape::new(&schema);
    let (name, parents) = path.split_last()?;
    let section = parents.iter().try_fold(top, |shape, parent| shape.under(parent))?;

    if let Some(setting) = section.under(name) {
        let written = path.iter().fold(tree, |value, step| &value[step]);
        return explain_choice(key, written.as_str()?, &setting.choices());
    }
    // The schema does not list a key's other spellings, such as `type` for `transport`.
    let is_other_spelling = accepts(path, Value::Null);
    if is_other_spelling || section.keys().is_empty() {
        return None;
    }
    let misplaced = if parents.is_empty() { advice_at_the_top(name, top) } else { advice_in_a_section(name, top) };
    let advice = misplaced.unwrap_or_else(|| near_or_all(name, &section.keys()));
    Some(format!("`{key}` is not a setting.{advice}"))
}

fn explain_choice(key: &str, written: &str, choices: &[&str]) -> Option<String> {
    if choices.is_empty() {
        return None;
    }
    let hint = match (key, written) {
        ("approvals.mode", "smart" | "manual") => " That mode of Hermes is `ask` here.".into(),
        _ => suggestion(written, choices.iter().copied()),
    };
    Some(format!("`{key}` cannot be `{written}`.{hint} The choices are: {}.", choices.join(", ")))
}

/// Advice about an unknown key above the first section, if it is known from somewhere else.
fn advice_at_the_top(name: &str, top: Shape<'_>) -> Option<String> {
    if let Some(feature) = feature_of_section(name) {
        return Some(format!(" This toolyard was built without the feature `{feature}`."));
    }
    if SECTIONS_OF_THE_HOST.contains(&name) {
        return Some(" In Hermes it sets up the agent, which is the host's part here; remove it.".into());
    }
    let has_the_key = |section: &&str| top.under(section).is_some_and(|shape| shape.keys().contains(&name));
    let homes: Vec<String> = top.keys().into_iter().filter(has_the_key).map(|section| format!("[{section}]")).collect();
    if homes.is_empty() {
        return None;
    }
    Some(format!(" It belongs under {}.", homes.join(" or ")))
}

/// Advice about an unknown key in a section, if it is one of the keys that TOML only sees above the first section.
fn advice_in_a_section(name: &str, top: Shape<'_>) -> Option<String> {
    top.under(name)?;
    Some(" It belongs at the top of the file, above the first section.".into())
}

fn near_or_all(name: &str, keys: &[&str]) -> String {
    let near = suggestion(name, keys.iter().copied());
    if near.is_empty() { format!(" The settings there are: {}.", keys.join(", ")) } else { near }
}

/// The Cargo feature that a section needs, if a build can lack it.
fn feature_of_section(section: &str) -> Option<&'static str> {
    match section {
        "code_execution" => Some("codeexec"),
        "conversations" | "delegation" => Some("delegate"),
        "mcp" | "mcp_servers" => Some("mcp"),
        "web" => Some("web"),
        _ => None,
    }
}

/// Replaces the name of a Rust type in serde's message. A message of any other form is returned as it is.
fn in_plain_words(message: &str) -> String {
    let Some((found, wanted)) = message.rsplit_once(", expected ") else { return message.into() };
    let wanted = match wanted {
        "u16" => "a whole number from 0 to 65535",
        "u8" | "u32" | "u64" | "usize" => "a whole number, 0 or more",
        _ if wanted.starts_with("a nonzero u") => "a whole number, 1 or more",
        "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => r#"a list, such as ["a", "b"]"#,
        _ if wanted == "a map" || wanted.starts_with("struct ") => "a table",
        _ => wanted,
    };
    format!("{found}, expected {wanted}")
}
