//! Repairs the slips that models make with types. A value of a type that its schema allows is left alone.

use std::collections::HashSet;

use serde_json::{Map, Number, Value};

const MAX_DEPTH: usize = 32;
/// How many references and unions are followed for one value, since a schema may refer to itself.
const MAX_SCHEMA_STEPS: usize = 64;
const MAX_WARNINGS: usize = 3;
/// Beyond this a float no longer holds every integer.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// Coerces arguments in place, and returns warnings about guesses that may be wrong.
pub(crate) fn coerce(arguments: &mut Value, schema: &Value) -> Vec<String> {
    if means_nothing(arguments) {
        *arguments = Map::new().into();
    } else if let Some(text) = arguments.as_str()
        && let Some(object @ Value::Object(_)) = parse_json(text)
    {
        *arguments = object;
    }
    let mut coercer = Coercer { root: schema, warnings: Vec::new() };
    if let Value::Object(fields) = arguments
        && let [only] = coercer.choices(schema).as_slice()
    {
        coercer.fields(fields, only, 0);
    }
    coercer.warnings
}

/// The types of JSON Schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_f64() => Self::Number,
            Value::Number(_) => Self::Integer,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }

    /// Whether a value of this type satisfies a schema's `type` of this name.
    fn satisfies(self, name: &Value) -> bool {
        matches!(
            (self, name.as_str().unwrap_or_default()),
            (Self::Null, "null")
                | (Self::Boolean, "boolean")
                | (Self::Integer, "integer" | "number")
                | (Self::Number, "number")
                | (Self::String, "string")
                | (Self::Array, "array")
                | (Self::Object, "object")
        )
    }

    /// Whether a plain schema allows some value of this type.
    fn allowed_by(self, schema: &Value) -> bool {
        if let Some(named) = schema.get("type") {
            return match named {
                Value::Array(names) => names.iter().any(|name| self.satisfies(name)),
                name => self.satisfies(name),
            };
        }
        if let Some(values) = schema["enum"].as_array() {
            return values.iter().any(|value| Self::of(value) == self);
        }
        match schema.get("const") {
            Some(value) => Self::of(value) == self,
            None => *schema != false,
        }
    }

    fn allowed_by_any(self, choices: &[&Value]) -> bool {
        choices.iter().any(|choice| self.allowed_by(choice))
    }
}

/// Walks the arguments and their schema together.
struct Coercer<'a> {
    /// The whole schema, in which references are looked up.
    root: &'a Value,
    warnings: Vec<String>,
}

impl<'a> Coercer<'a> {
    /// The plain schemas that a value may satisfy, with references and unions opened.
    fn choices(&self, schema: &'a Value) -> Vec<&'a Value> {
        const ANYTHING: &Value = &Value::Bool(true);
        let mut pending = vec![schema];
        let mut choices = Vec::new();
        for _ in 0..MAX_SCHEMA_STEPS {
            let Some(schema) = pending.pop() else { return choices };
            if schema.get("type").is_some() {
                choices.push(schema);
            } else if let Some(reference) = schema["$ref"].as_str() {
                let target = reference.strip_prefix('#').and_then(|path| self.root.pointer(path));
                pending.push(target.unwrap_or(ANYTHING));
            } else if let Some(union) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
                pending.extend(union);
            } else if let Some(first) = schema["allOf"].get(0) {
                pending.push(first);
            } else {
                choices.push(schema);
            }
        }
        vec![ANYTHING]
    }

    /// Coerces the fields of an object, and removes those that were sent to mean "absent".
    fn fields(&mut self, fields: &mut Map<String, Value>, schema: &'a Value, depth: usize) {
        // With patterns, `additionalProperties` does not cover every other name, so those fields are left alone.
        let has_patterns = schema.get("patternProperties").is_some();
        let for_other_names = if has_patterns { None } else { schema.get("additionalProperties") };
        let mut absent = HashSet::new();
        for (name, value) in fields.iter_mut() {
            let Some(field_schema) = schema["properties"].get(name).or(for_other_names) else { continue };
            let choices = self.choices(field_schema);
            if stands_for_absent(value, &choices) {
                absent.insert(name.clone());
            } else {
                self.value(name, value, &choices, depth + 1);
            }
        }
        if !absent.is_empty() {
            fields.retain(|name, _| !absent.contains(name));
        }
    }

    /// Coerces the value of the field `name`, and then whatever is inside it.
    fn value(&mut self, name: &str, value: &mut Value, choices: &[&'a Value], depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        if !Kind::of(value).allowed_by_any(choices) {
            self.convert(name, value, choices);
        }
        let kind = Kind::of(value);
        let mut fitting = choices.iter().filter(|choice| kind.allowed_by(choice));
        let Some(schema) = fitting.next() else { return };
        // With several shapes to choose from, a repair towards one could spoil another.
        if fitting.next().is_some() {
            return;
        }
        match value {
            Value::Object(fields) => self.fields(fields, schema, depth),
            Value::Array(items) => self.items(name, items, schema, depth),
            _ => {}
        }
    }

    fn items(&mut self, name: &str, items: &mut [Value], schema: &'a Value, depth: usize) {
        let by_position = schema["prefixItems"].as_array().or(schema["items"].as_array());
        let for_the_rest = self.choices(&schema["items"]);
        for (index, item) in items.iter_mut().enumerate() {
            match by_position.and_then(|schemas| schemas.get(index)) {
                Some(own) => self.value(name, item, &self.choices(own), depth + 1),
                None => self.value(name, item, &for_the_rest, depth + 1),
            }
        }
    }

    /// Replaces a value of the wrong type by a reading of it that is allowed, or else by a list of one.
    fn convert(&mut self, name: &str, value: &mut Value, choices: &[&Value]) {
        let is_allowed = |reading: &Value| Kind::of(reading).allowed_by_any(choices);
        if let Some(reading) = readings(value).into_iter().flatten().find(is_allowed) {
            *value = reading;
            return;
        }
        // A whole float that is too large to be rewritten exactly is still an integer to the validator.
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let passes_as_integer = is_whole && Kind::Integer.allowed_by_any(choices);
        if value.is_null() || passes_as_integer || !Kind::Array.allowed_by_any(choices) {
            return;
        }
        if value.as_str().is_some_and(|text| text.trim_start().starts_with('[')) {
            self.warn(format!(
                "`{name}` looks like a list but is not valid JSON, so it was taken as one item. \
                 For several, send a JSON array."
            ));
        }
        *value = Value::Array(vec![value.take()]);
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// Whether a field was sent only to say that it has no value: it means nothing, and its schema has no such value.
fn stands_for_absent(value: &Value, choices: &[&Value]) -> bool {
    if !means_nothing(value) {
        return false;
    }
    let lists_only_others = |choice: &&Value| choice["enum"].as_array().is_some_and(|values| !values.contains(value));
    let is_unlisted_empty_text = value == "" && choices.iter().all(lists_only_others);
    is_unlisted_empty_text || !Kind::of(value).allowed_by_any(choices)
}

fn means_nothing(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| matches!(text.trim(), "" | "null" | "None"))
}

/// What else a value could mean with nothing lost, likeliest first.
/// A fraction is never made text: `1.10` would lose its zero.
fn readings(value: &Value) -> [Option<Value>; 2] {
    match value {
        Value::String(text) => {
            let parsed = parse_scalar(text.trim()).or_else(|| parse_json(text));
            let whole = parsed.as_ref().and_then(whole_number);
            [parsed, whole]
        }
        Value::Number(number) if number.is_f64() => [whole_number(value), None],
        Value::Number(_) | Value::Bool(_) => [Some(value.to_string().into()), None],
        Value::Null | Value::Array(_) | Value::Object(_) => [None, None],
    }
}

/// Reads text as a boolean or a number.
fn parse_scalar(text: &str) -> Option<Value> {
    if text.eq_ignore_ascii_case("true") {
        return Some(true.into());
    }
    if text.eq_ignore_ascii_case("false") {
        return Some(false.into());
    }
    if let Ok(integer) = text.parse::<i64>() {
        return Some(integer.into());
    }
    if let Ok(large_integer) = text.parse::<u64>() {
        return Some(large_integer.into());
    }
    Number::from_f64(text.parse().ok()?).map(Value::Number)
}

/// Reads text as a JSON array or object.
fn parse_json(text: &str) -> Option<Value> {
    let value: Value = serde_json::from_str(text).ok()?;
    (value.is_array() || value.is_object()).then_some(value)
}

/// The integer that a number such as `30.0` is exactly equal to.
fn whole_number(value: &Value) -> Option<Value> {
    let number = value.as_f64()?;
    let is_exact = number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER;
    is_exact.then(|| (number as i64).into())
}

#[cfg(test)]
mod tests;
