//! Tells a caller, in the result, what undo could not save.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use serde_json::Value;
use toolyard_protocol::{ToolOutput, ToolResult};

use crate::store::Reason;
use crate::undo::printable;

/// The field in which dispatch also puts its own warnings.
const FIELD: &str = "_warning";
const MAX_PATHS_NAMED: usize = 10;

/// The sentence about changes that cannot be undone, if there are any.
pub(super) fn about_losses(losses: &BTreeMap<PathBuf, Reason>) -> Option<String> {
    let named = losses.iter().take(MAX_PATHS_NAMED);
    let mut parts: Vec<String> =
        named.map(|(path, reason)| format!("{} ({})", printable(path), reason.describe())).collect();
    if losses.len() > MAX_PATHS_NAMED {
        parts.push(format!("and {} more", losses.len() - MAX_PATHS_NAMED));
    }
    (!losses.is_empty()).then(|| format!("Some changes cannot be undone: {}.", parts.join(", ")))
}

/// The sentence about a call whose changes could not be followed.
pub(super) fn about_failure(id: u64, cause: &impl Display) -> String {
    format!("Whatever call {id} changed cannot be undone: {cause}.")
}

/// Adds warnings to a result, after any of the tool's own.
pub(super) fn add_to(result: ToolResult, mut warnings: Vec<String>) -> ToolResult {
    warnings.dedup();
    if warnings.is_empty() {
        return result;
    }
    let mut output: ToolOutput = match result {
        Ok(output) => output,
        Err(error) => return Err(error.with(FIELD, warnings.join(" "))),
    };
    match &mut output.value {
        Value::Object(fields) => {
            warnings.splice(..0, fields.get(FIELD).and_then(Value::as_str).map(str::to_owned));
            fields.insert(FIELD.into(), warnings.join(" ").into());
        }
        _ => tracing::warn!("{}", warnings.join(" ")),
    }
    Ok(output)
}
