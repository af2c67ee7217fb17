//! When the tools that are not core fold behind tool search.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolyard_registry::Definition;

const THRESHOLD_TOKENS_IF_CONTEXT_UNKNOWN: f64 = 20_000.0;
const BYTES_PER_TOKEN: f64 = 4.0;

/// When tools that are not core fold behind tool search.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase", try_from = "Value")]
#[non_exhaustive]
pub enum SearchMode {
    /// When their definitions pass the threshold.
    #[default]
    Auto,
    /// Always.
    On,
    /// Never.
    Off,
}

impl TryFrom<Value> for SearchMode {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_str(), value.as_bool()) {
            (Some("auto"), _) => Ok(Self::Auto),
            (Some("on"), _) | (_, Some(true)) => Ok(Self::On),
            (Some("off"), _) | (_, Some(false)) => Ok(Self::Off),
            _ => Err(format!("invalid value: {value}, expected one of `auto`, `on`, `off`")),
        }
    }
}

/// The `[tools.tool_search]` settings.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SearchSettings {
    /// When to fold.
    #[schemars(with = "Value")]
    pub enabled: SearchMode,
    /// The share of the context, in percent, that definitions of tools that are not core may take.
    pub threshold_pct: f64,
    /// The model's context window. Without it the threshold is 20,000 tokens.
    pub context_tokens: Option<u64>,
    /// How many matches a search returns unless told.
    pub search_default_limit: usize,
    /// The most matches a search returns.
    pub max_search_limit: usize,
}

impl Default for SearchSettings {
    fn default() -> Self {
        Self {
            enabled: SearchMode::Auto,
            threshold_pct: 10.0,
            context_tokens: None,
            search_default_limit: 5,
            max_search_limit: 20,
        }
    }
}

impl SearchSettings {
    /// Sets when tools fold.
    #[must_use]
    pub fn with_mode(self, enabled: SearchMode) -> Self {
        Self { enabled, ..self }
    }

    /// Folds tools when their definitions take more than a percentage of a context window of this size.
    #[must_use]
    pub fn with_threshold(self, threshold_pct: f64, context_tokens: u64) -> Self {
        Self { threshold_pct, context_tokens: Some(context_tokens), ..self }
    }

    /// Sets how many matches a search returns unless told, and the most that it returns.
    #[must_use]
    pub fn with_limits(self, search_default_limit: usize, max_search_limit: usize) -> Self {
        Self { search_default_limit, max_search_limit, ..self }
    }

    /// Whether these tools, none of which is core, are to be replaced by tool search.
    pub(crate) fn folds(&self, foldable: &[&Definition]) -> bool {
        if foldable.is_empty() {
            return false;
        }
        match self.enabled {
            SearchMode::Auto => foldable.iter().map(|tool| tokens_of(tool)).sum::<f64>() > self.threshold_tokens(),
            SearchMode::On => true,
            SearchMode::Off => false,
        }
    }

    fn threshold_tokens(&self) -> f64 {
        match self.context_tokens {
            Some(tokens) => tokens as f64 * self.threshold_pct / 100.0,
            None => THRESHOLD_TOKENS_IF_CONTEXT_UNKNOWN,
        }
    }
}

/// Roughly what a definition costs in a prompt.
fn tokens_of(tool: &Definition) -> f64 {
    let bytes = tool.name.len() + tool.schema.description.len() + tool.schema.parameters.to_string().len();
    bytes as f64 / BYTES_PER_TOKEN
}
