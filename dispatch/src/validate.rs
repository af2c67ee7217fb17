//! Checks arguments against a tool's schema, and says which one is wrong.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock, Weak};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::{Map, Value};
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{Entry, Origin};

const MAX_PROBLEMS: usize = 5;
const QUOTED_CHARS: usize = 60;
/// Among shorter names, one letter's difference is often another word.
const MIN_LENGTH_FOR_A_TYPO: usize = 5;

/// Each tool's schema, compiled on its first call. There is none for a schema that does not compile.
#[derive(Default)]
pub(crate) struct Validators(RwLock<HashMap<String, Compiled>>);

struct Compiled {
    entry: Weak<Entry>,
    validator: Option<Arc<Validator>>,
}

impl Validators {
    pub(crate) fn check(&self, entry: &Arc<Entry>, arguments: &Value) -> Result<(), ToolError> {
        let Value::Object(fields) = arguments else {
            return Err(refusal(entry, &[not_an_object(arguments)]));
        };
        let mut problems = Vec::from_iter(misspelling(entry, fields));
        if let Some(validator) = self.validator(entry).filter(|validator| !validator.is_valid(arguments)) {
            problems.extend(validator.iter_errors(arguments).take(MAX_PROBLEMS).map(|error| explain(&error)));
        }
        if problems.is_empty() { Ok(()) } else { Err(refusal(entry, &problems)) }
    }

    fn validator(&self, entry: &Arc<Entry>) -> Option<Arc<Validator>> {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(entry.name())
            && known.entry.as_ptr() == Arc::as_ptr(entry)
        {
            return known.validator.clone();
        }
        let validator = jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .build(&entry.schema().parameters)
            .inspect_err(|cause| {
                tracing::warn!("the tool's schema is unusable, so its arguments go unchecked: {cause}")
            })
            .ok()
            .map(Arc::new);
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, known| known.entry.strong_count() > 0);
        all.insert(entry.name().into(), Compiled { entry: Arc::downgrade(entry), validator: validator.clone() });
        validator
    }
}

fn not_an_object(arguments: &Value) -> String {
    match arguments.as_str().map(serde_json::from_str::<Value>) {
        Some(Err(cause)) => format!("they must be a JSON object, and are not valid JSON ({cause})"),
        _ => format!("they must be a JSON object, not {}", quote(arguments)),
    }
}

/// The tool's arguments, if it takes no others. An outside server is the judge of its own.
fn every_argument(entry: &Entry) -> Option<&Map<String, Value>> {
    let parameters = &entry.schema().parameters;
    let widening = ["patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
    let open = parameters.get("additionalProperties").is_some_and(|others| *others != false)
        || widening.iter().any(|keyword| parameters.get(keyword).is_some());
    parameters["properties"].as_object().filter(|_| !open && *entry.origin() == Origin::Local)
}

/// Tells a caller who sent `cwd` that it had no effect. One that is null or false asked for nothing.
pub(crate) fn ignored_arguments(entry: &Entry, arguments: &Value) -> Option<String> {
    let known = every_argument(entry)?;
    let asks = |value: &Value| !matches!(value, Value::Null | Value::Bool(false));
    let ignored = arguments.as_object()?.iter().filter(|(name, value)| !known.contains_key(*name) && asks(value));
    let ignored: Vec<_> = ignored.take(MAX_PROBLEMS).map(|(name, _)| format!("`{name:.QUOTED_CHARS$}`")).collect();
    (!ignored.is_empty()).then(|| format!("Not an argument, and ignored: {}.{}", ignored.join(", "), takes(entry)))
}

/// An unknown argument is refused if it is a slip for one that is missing: to drop `work_dir` would run a command
/// in the wrong place.
fn misspelling(entry: &Entry, fields: &Map<String, Value>) -> Option<String> {
    let known = every_argument(entry)?;
    let mut unknown = fields.iter().filter(|(name, value)| !known.contains_key(*name) && !value.is_null());
    unknown.find_map(|(given, _)| {
        let meant = known.keys().find(|name| !fields.contains_key(*name) && is_slip(given, name))?;
        Some(format!("`{given}` is not an argument (did you mean `{meant}`?)"))
    })
}

fn is_slip(given: &str, meant: &str) -> bool {
    let [given, meant] = [given, meant].map(|name| name.replace(['_', '-'], "").to_lowercase());
    let one_letter_off = || given.len().abs_diff(meant.len()) <= 1 && strsim::damerau_levenshtein(&given, &meant) == 1;
    given == meant || (meant.len() >= MIN_LENGTH_FOR_A_TYPO && one_letter_off())
}

fn explain(error: &ValidationError<'_>) -> String {
    let steps = error.instance_path().as_str().split('/').skip(1);
    let mut path: Vec<_> = steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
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

fn quote(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(QUOTED_CHARS) {
        // Part of a long value could be part of a secret, which masking would not recognise.
        Some(_) => format!("a value of {} characters", text.chars().count()),
        None => text,
    }
}

fn takes(entry: &Entry) -> String {
    let known = entry.schema().parameters["properties"].as_object().into_iter().flat_map(Map::keys);
    let known = known.map(String::as_str).collect::<Vec<_>>().join(", ");
    if known.is_empty() { String::new() } else { format!(" It takes: {known}.") }
}

fn refusal(entry: &Entry, problems: &[String]) -> ToolError {
    tool_error(format!("Invalid arguments for {}: {}.{}", entry.name(), problems.join("; "), takes(entry)))
}
