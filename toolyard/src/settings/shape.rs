//! Which keys and choices exist. They are read from the JSON Schema that is derived from the settings' types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

/// The schema of a settings type, with no references in it.
pub(super) fn schema_of<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// What may be written at one place in the settings.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    schema: &'a Value,
}

impl<'a> Shape<'a> {
    /// The shape of the whole of a schema that [`schema_of`] made.
    pub(super) fn new(schema: &'a Value) -> Self {
        Self { schema }
    }

    /// The shape of the value under a key, or `None` if no such key can be here.
    pub(super) fn under(self, key: &str) -> Option<Self> {
        for form in self.forms() {
            if let Some(schema) = form["properties"].get(key) {
                return Some(Self { schema });
            }
            // A table of names that the user chooses, such as `[mcp_servers]`.
            if let schema @ Value::Object(_) = &form["additionalProperties"] {
                return Some(Self { schema });
            }
        }
        None
    }

    /// The keys of a section. Anything else has none.
    pub(super) fn keys(self) -> Vec<&'a str> {
        let sections = self.forms().into_iter().filter_map(|form| form["properties"].as_object());
        sections.flat_map(|section| section.keys()).map(String::as_str).collect()
    }

    /// The words that a setting may be, if it is a choice between words.
    pub(super) fn choices(self) -> Vec<&'a str> {
        let mut choices = Vec::new();
        for form in self.forms() {
            let listed = form["enum"].as_array().into_iter().flatten();
            choices.extend(listed.filter_map(Value::as_str));
            choices.extend(form["const"].as_str());
        }
        choices
    }

    /// The schema and each of its alternatives. An optional value has some, and so has a choice.
    fn forms(self) -> Vec<&'a Value> {
        let mut forms = vec![self.schema];
        for keyword in ["anyOf", "oneOf"] {
            for schema in self.schema[keyword].as_array().into_iter().flatten() {
                forms.extend(Self { schema }.forms());
            }
        }
        forms
    }
}
