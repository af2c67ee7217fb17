//! Checks arguments against a tool's schema, and says which one is wrong.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use parking_lot::RwLock;
use serde_json::{Map, Value};
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{Entry, Origin};

const MAX_PROBLEMS: usize = 5;
const QUOTED_CHARS: usize = 60;
/// Among shorter names, one letter's difference is often another word.
const MIN_LENGTH_FOR_A_TYPO: usize = 5;

/// Each tool's schema, compiled on the tool's first call.
#[derive(Default)]
pub(crate) struct Validators {
    by_tool: RwLock<HashMap<String, Compiled>>,
}

struct Compiled {
    /// The entry that the schema came from. A tool that is registered again may have another schema.
    entry: Weak<Entry>,
    /// There is none for a schema that does not compile.
    validator: Option<Arc<Validator>>,
}

impl Validators {
    /// Refuses arguments that the tool's schema rejects, or that misspell one of its parameters.
    pub(crate) fn check(&self, entry: &Arc<Entry>, arguments: &Value) -> Result<(), ToolError> {
        let Value::Object(fields) = arguments else {
            return Err(refusal(entry, &[not_an_object(arguments)]));
        };
        let mut problems = Vec::from_iter(misspelling(entry, fields));
        if let Some(validator) = self.validator(entry)
            && !validator.is_valid(arguments)
        {
            problems.extend(validator.iter_errors(arguments).take(MAX_PROBLEMS).map(|error| explain(&error)));
        }
        if problems.is_empty() { Ok(()) } else { Err(refusal(entry, &problems)) }
    }

    fn validator(&self, entry: &Arc<Entry>) -> Option<Arc<Validator>> {
        if let Some(known) = self.by_tool.read().get(entry.name())
            && known.entry.as_ptr() == Arc::as_ptr(entry)
        {
            return known.validator.clone();
        }
        let validator = compile(&entry.schema().parameters);
        let mut by_tool = self.by_tool.write();
        by_tool.retain(|_, known| known.entry.strong_count() > 0);
        by_tool.insert(entry.name().into(), Compiled { entry: Arc::downgrade(entry), validator: validator.clone() });
        validator
    }
}

fn compile(schema: &Value) -> Option<Arc<Validator>> {
    match jsonschema::options().offline().should_validate_formats(false).build(schema) {
        Ok(validator) => Some(Arc::new(validator)),
        Err(cause) => {
            tracing::warn!("the tool's schema is unusable, so its arguments go unchecked: {cause}");
            None
        }
    }
}

fn not_an_object(arguments: &Value) -> String {
    match arguments.as_str().map(serde_json::from_str::<Value>) {
        Some(Err(cause)) => format!("they must be a JSON object, and are not valid JSON ({cause})"),
        _ => format!("they must be a JSON object, not {}", quote(arguments)),
    }
}

/// The tool's parameters, if it is certain to take no others. An outside server is the judge of its own.
fn closed_parameters(entry: &Entry) -> Option<&Map<String, Value>> {
    const WIDENING_KEYWORDS: [&str; 5] = ["patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
    let schema = &entry.schema().parameters;
    let allows_others = schema.get("additionalProperties").is_some_and(|others| *others != false);
    let may_have_others = WIDENING_KEYWORDS.iter().any(|keyword| schema.get(keyword).is_some());
    if allows_others || may_have_others || *entry.origin() != Origin::Local {
        return None;
    }
    schema["properties"].as_object()
}

/// Words a warning about arguments that the tool does not have, so that a caller who sent `cwd` learns that it had no
/// effect. An argument that is null or false asked for nothing, and gets no warning.
pub(crate) fn ignored_arguments(entry: &Entry, arguments: &Value) -> Option<String> {
    let known = closed_parameters(entry)?;
    let mut ignored = Vec::new();
    for (name, value) in arguments.as_object()? {
        let asks_for_something = !matches!(value, Value::Null | Value::Bool(false));
        if asks_for_something && !known.contains_key(name) && ignored.len() < MAX_PROBLEMS {
            ignored.push(format!("`{name:.QUOTED_CHARS$}`"));
        }
    }
    if ignored.is_empty() {
        return None;
    }
    Some(format!("Not an argument, and ignored: {}.{}", ignored.join(", "), parameter_list(entry)))
}

/// Words a problem about an unknown argument that is a slip for one that is missing. Such a call is refused, since to
/// drop `work_dir` would run a command in the wrong place.
fn misspelling(entry: &Entry, fields: &Map<String, Value>) -> Option<String> {
    let known = closed_parameters(entry)?;
    for (given, value) in fields {
        if known.contains_key(given) || value.is_null() {
            continue;
        }
        let mut missing = known.keys().filter(|name| !fields.contains_key(*name));
        if let Some(meant) = missing.find(|name| is_slip(given, name)) {
            return Some(format!("`{given}` is not an argument (did you mean `{meant}`?)"));
        }
    }
    None
}

/// Whether two names differ only in case, in separators or by one letter.
fn is_slip(given: &str, meant: &str) -> bool {
    let folded = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let given = folded(given);
    let meant = folded(meant);
    if given == meant {
        return true;
    }
    let could_be_a_typo = meant.len() >= MIN_LENGTH_FOR_A_TYPO && given.len().abs_diff(meant.len()) <= 1;
    could_be_a_typo && strsim::damerau_levenshtein(&given, &meant) == 1
}

/// Words one problem, with the dotted path of the argument that has it.
fn explain(error: &ValidationError<'_>) -> String {
    let pointer_steps = error.instance_path().as_str().split('/').skip(1);
    let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
    let mut path: Vec<String> = pointer_steps.map(unescape).collect();
    let problem = match error.kind() {
        ValidationErrorKind::Required { property } => {
            path.push(property.as_str().unwrap_or_default().into());
            return format!("`{}` is required", path.join("."));
        }
        ValidationErrorKind::Enum { options } => format!("{} is not one of {options}", quote(error.instance())),
        _ => error.masked_with(quote(error.instance())).to_string(),
    };
    if path.is_empty() { problem } else { format!("`{}`: {problem}", path.join(".")) }
}

/// Shows a short value, and only measures a long one: part of it could be part of a secret, which masking would not
/// recognise.
fn quote(value: &Value) -> String {
    let text = value.to_string();
    let length = text.chars().count();
    if length > QUOTED_CHARS { format!("a value of {length} characters") } else { text }
}

/// A sentence that lists the tool's parameters, with a space before it, or nothing if it has none.
fn parameter_list(entry: &Entry) -> String {
    let parameters = entry.schema().parameters["properties"].as_object();
    let names: Vec<&str> = parameters.into_iter().flat_map(Map::keys).map(String::as_str).collect();
    if names.is_empty() { String::new() } else { format!(" It takes: {}.", names.join(", ")) }
}

fn refusal(entry: &Entry, problems: &[String]) -> ToolError {
    let message = format!("Invalid arguments for {}: {}.{}", entry.name(), problems.join("; "), parameter_list(entry));
    tool_error(message).with_kind(ErrorKind::InvalidArguments)
}
