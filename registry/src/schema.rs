//! A tool's description and parameters, and their derivation from a type.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// What a model is told about a tool.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Schema {
    /// What the tool does and when to use it.
    pub description: String,
    /// A JSON Schema for the arguments object.
    pub parameters: Value,
}

impl Schema {
    /// Takes a ready JSON Schema.
    pub fn new(description: impl Into<String>, parameters: Value) -> Self {
        Self { description: description.into(), parameters }
    }

    /// Derives the parameters from a type, in the plain form that every model provider accepts:
    /// no references, no nullable types, and `enum` for a choice of strings.
    pub fn of<Args: JsonSchema>(description: impl Into<String>) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut parameters = settings.into_generator().into_root_schema_for::<Args>().to_value();
        simplify(&mut parameters);
        if let Value::Object(root) = &mut parameters {
            root.shift_remove("description");
            root.insert("type".into(), "object".into());
            root.entry("properties").or_insert(json!({}));
        }
        Self::new(description, parameters)
    }
}

/// Rewrites a derived schema, and those inside it, in the plain form that [`Schema::of`] promises.
fn simplify(schema: &mut Value) {
    let Value::Object(node) = schema else { return };
    for (keyword, inner) in node.iter_mut() {
        match (keyword.as_str(), inner) {
            ("properties" | "$defs", Value::Object(named)) => named.values_mut().for_each(simplify),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(list)) => list.iter_mut().for_each(simplify),
            ("items" | "additionalProperties", inner) => simplify(inner),
            _ => {}
        }
    }
    drop_null(node);
    fold_constants(node);
    node.shift_remove("title");
    if node.get("type").is_some_and(|kind| kind == "integer" || kind == "number") {
        node.shift_remove("format");
    }
    if let Some(Value::String(description)) = node.get_mut("description") {
        *description = unwrap_lines(description);
    }
}

/// Puts each paragraph of a doc comment on one line.
fn unwrap_lines(comment: &str) -> String {
    let paragraphs: Vec<String> = comment.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect();
    paragraphs.join("\n")
}

/// Removes null from the values that a schema allows. An optional argument is one that may be left out, and dispatch
/// treats null as left out.
fn drop_null(node: &mut Map<String, Value>) {
    if node.get("default").is_some_and(Value::is_null) {
        node.shift_remove("default");
    }
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(kinds)) = node.get_mut("type") {
        kinds.retain(|kind| kind != "null");
        if let [only] = kinds.as_slice() {
            node["type"] = only.clone();
        }
    }
    if let Some(Value::Array(choices)) = node.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = choices.as_mut_slice() {
            let only = std::mem::take(only);
            node.shift_remove("anyOf");
            for (keyword, value) in only {
                node.entry(keyword).or_insert(value);
            }
        }
    }
}

/// Turns a `oneOf` of string constants, which is how a documented Rust enum is derived, into one `enum`.
fn fold_constants(node: &mut Map<String, Value>) {
    let Some(Value::Array(choices)) = node.get("oneOf") else { return };
    let mut values = Vec::new();
    for choice in choices {
        if choice["type"] != "string" {
            return;
        }
        if let Some(value) = choice.get("const") {
            values.push(value.clone());
        } else if let Some(several) = choice["enum"].as_array() {
            values.extend(several.iter().cloned());
        } else {
            return;
        }
    }
    node.shift_remove("oneOf");
    node.insert("type".into(), "string".into());
    node.insert("enum".into(), values.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(JsonSchema)]
    #[schemars(rename_all = "lowercase")]
    #[expect(dead_code, reason = "only its schema is used")]
    enum Mode {
        /// Quickly.
        Fast,
        Slow,
    }

    /// Not for the model.
    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Args {
        /// A wrapped
        /// sentence.
        title: String,
        limit: Option<u32>,
        /// How.
        mode: Option<Mode>,
    }

    #[test]
    fn a_derived_schema_is_plain() {
        let properties = json!({
            "title": {"type": "string", "description": "A wrapped sentence."},
            "limit": {"type": "integer", "minimum": 0},
            "mode": {"type": "string", "enum": ["slow", "fast"], "description": "How."},
        });
        let wanted = json!({"type": "object", "properties": properties, "required": ["title"]});
        assert_eq!(Schema::of::<Args>("").parameters, wanted);
    }
}
