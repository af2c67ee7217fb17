//! Repairs the slips that models make with types. A value of a type that its schema allows is left alone.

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
    } else if let Some(object) = arguments.as_str().and_then(parse_json).filter(Value::is_object) {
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

    fn answers_to(self, name: &Value) -> bool {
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

    fn allowed_by(self, schema: &Value) -> bool {
        match (schema.get("type"), schema.get("enum").and_then(Value::as_array), schema.get("const")) {
            (Some(Value::Array(names)), ..) => names.iter().any(|name| self.answers_to(name)),
            (Some(name), ..) => self.answers_to(name),
            (None, Some(values), _) => values.iter().any(|value| Self::of(value) == self),
            (None, None, Some(value)) => Self::of(value) == self,
            (None, None, None) => *schema != false,
        }
    }

    fn allowed_by_any(self, choices: &[&Value]) -> bool {
        choices.iter().any(|choice| self.allowed_by(choice))
    }
}

struct Coercer<'a> {
    root: &'a Value,
    warnings: Vec<String>,
}

impl<'a> Coercer<'a> {
    /// The plain schemas that a value may satisfy, with references and unions opened.
    fn choices(&self, schema: &'a Value) -> Vec<&'a Value> {
        const ANYTHING: &Value = &Value::Bool(true);
        let (mut pending, mut choices) = (vec![schema], Vec::new());
        for _ in 0..MAX_SCHEMA_STEPS {
            let Some(schema) = pending.pop() else { return choices };
            if schema.get("type").is_some() {
                choices.push(schema);
            } else if let Some(reference) = schema["$ref"].as_str() {
                pending.push(reference.strip_prefix('#').and_then(|path| self.root.pointer(path)).unwrap_or(ANYTHING));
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

    fn fields(&mut self, fields: &mut Map<String, Value>, schema: &'a Value, depth: usize) {
        let others = schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none());
        fields.retain(|name, value| {
            let Some(schema) = schema["properties"].get(name).or(others) else { return true };
            let choices = self.choices(schema);
            let unlisted = |choice: &&Value| choice["enum"].as_array().is_some_and(|values| !values.contains(value));
            if means_nothing(value)
                && (!Kind::of(value).allowed_by_any(&choices) || (value == "" && choices.iter().all(unlisted)))
            {
                return false;
            }
            self.value(name, value, &choices, depth + 1);
            true
        });
    }

    fn value(&mut self, name: &str, value: &mut Value, choices: &[&'a Value], depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        if !Kind::of(value).allowed_by_any(choices) {
            self.convert(name, value, choices);
        }
        // With several shapes to choose from, a repair towards one could spoil another.
        let kind = Kind::of(value);
        let mut fitting = choices.iter().filter(|choice| kind.allowed_by(choice));
        let (Some(schema), None) = (fitting.next(), fitting.next()) else { return };
        match value {
            Value::Object(fields) => self.fields(fields, schema, depth),
            Value::Array(items) => self.items(name, items, schema, depth),
            _ => {}
        }
    }

    fn items(&mut self, name: &str, items: &mut [Value], schema: &'a Value, depth: usize) {
        let positional = schema["prefixItems"].as_array().or(schema["items"].as_array());
        let rest = self.choices(&schema["items"]);
        for (index, item) in items.iter_mut().enumerate() {
            let own = positional.and_then(|schemas| schemas.get(index)).map(|schema| self.choices(schema));
            self.value(name, item, own.as_ref().unwrap_or(&rest), depth + 1);
        }
    }

    fn convert(&mut self, name: &str, value: &mut Value, choices: &[&Value]) {
        let allowed = |reading: &Value| Kind::of(reading).allowed_by_any(choices);
        // Too large to be rewritten exactly, such a number is still an integer to the schema.
        let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0) && allowed(&0.into());
        if let Some(reading) = readings(value).into_iter().flatten().find(allowed) {
            *value = reading;
        } else if Kind::Array.allowed_by_any(choices) && !value.is_null() && !is_integer {
            if value.as_str().is_some_and(|text| text.trim_start().starts_with('[')) {
                self.warn(format!(
                    "`{name}` looks like a list but is not valid JSON, so it was taken as one item. \
                     For several, send a JSON array."
                ));
            }
            *value = Value::Array(vec![value.take()]);
        }
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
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

fn parse_scalar(text: &str) -> Option<Value> {
    let boolean = [("true", true), ("false", false)].into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word));
    boolean
        .map(|(_, value)| Value::Bool(value))
        .or_else(|| text.parse::<i64>().ok().map(Value::from))
        .or_else(|| text.parse::<u64>().ok().map(Value::from))
        .or_else(|| text.parse().ok().and_then(Number::from_f64).map(Value::Number))
}

fn parse_json(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|value: &Value| value.is_array() || value.is_object())
}

fn whole_number(value: &Value) -> Option<Value> {
    let number = value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER)?;
    Some((number as i64).into())
}

#[cfg(test)]
mod tests;
