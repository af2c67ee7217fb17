//! The `[delegation]` and `[conversations]` sections of the settings.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::providers::Choices;

const DAY_SECONDS: u64 = 86_400;

/// The `[delegation]` section: which model agents use, and what sub-agents may do.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The model's name. A server that has one model may not need it.
    pub model: Option<String>,
    /// `openai`, `anthropic`, `openrouter` or `custom`. Inferred from the URL or the model's name when absent.
    pub provider: Option<String>,
    /// The server, in place of the provider's own.
    pub base_url: Option<String>,
    /// The key, in place of the provider's usual variable.
    pub api_key: Option<String>,
    /// `chat_completions`, `responses` or `anthropic_messages`, in place of the provider's own format.
    pub api_mode: Option<String>,
    /// How hard a reasoning model thinks, in the provider's words, such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    /// The most tokens in one reply. When absent: 32,000 for Anthropic messages, otherwise the server's choice.
    pub max_output_tokens: Option<u32>,
    /// The model's context window, so that a conversation is shortened before the server has to refuse it.
    pub context_tokens: Option<u64>,
    /// Whether the model is sent pictures. Without them it gets a note in place of each.
    pub images: bool,
    /// How long the model's server may be silent before or during a reply.
    pub request_timeout_seconds: u64,
    /// How often a failed request is tried again.
    pub max_retries: u32,
    /// The most replies that one agent may ask its model for, not counting a closing summary.
    pub max_iterations: u32,
    /// The most tasks in one call, and the most children that one agent has at work.
    pub max_concurrent_children: usize,
    /// How many levels of sub-agents there may be.
    pub max_spawn_depth: usize,
    /// Whether `role = "orchestrator"` is honoured at all.
    pub orchestrator_enabled: bool,
    /// How long a child may work; 0 for no limit.
    pub child_timeout_seconds: u64,
    /// The longest summary that a parent is shown.
    pub max_summary_chars: usize,
    /// Whether a top-level agent's delegation returns at once. Turn it off for a caller that has no later turn.
    pub background: bool,
    /// How long finished results of a background batch wait for the rest before they are delivered alone.
    pub straggler_wait_seconds: u64,
    /// Whether a child's dangerous commands run without asking.
    pub subagent_auto_approve: bool,
    /// Whether a child's dangerous commands wait for `permissions_respond` rather than being denied.
    pub subagent_ask_watchers: bool,
    /// Whether a child for which no toolsets are named gets its parent's MCP tools.
    pub inherit_mcp_toolsets: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            provider: None,
            base_url: None,
            api_key: None,
            api_mode: None,
            reasoning_effort: None,
            max_output_tokens: None,
            context_tokens: None,
            images: true,
            request_timeout_seconds: 600,
            max_retries: 5,
            max_iterations: 50,
            max_concurrent_children: 3,
            max_spawn_depth: 1,
            orchestrator_enabled: true,
            child_timeout_seconds: 0,
            max_summary_chars: 24_000,
            background: true,
            straggler_wait_seconds: 60,
            subagent_auto_approve: false,
            subagent_ask_watchers: false,
            inherit_mcp_toolsets: true,
        }
    }
}

impl Settings {
    /// Finds a value that cannot work. The error names its key.
    pub fn check(&self) -> Result<(), String> {
        let ranges = [
            ("max_output_tokens", self.max_output_tokens.map_or(1, u64::from), 1..=10_000_000),
            ("context_tokens", self.context_tokens.unwrap_or(1), 1..=1_000_000_000),
            ("request_timeout_seconds", self.request_timeout_seconds, 1..=DAY_SECONDS),
            ("max_retries", self.max_retries.into(), 0..=100),
            ("max_iterations", self.max_iterations.into(), 1..=1_000_000),
            ("max_concurrent_children", self.max_concurrent_children as u64, 1..=256),
            ("max_spawn_depth", self.max_spawn_depth as u64, 1..=16),
            ("child_timeout_seconds", self.child_timeout_seconds, 0..=365 * DAY_SECONDS),
            ("max_summary_chars", self.max_summary_chars as u64, 1..=10_000_000),
            ("straggler_wait_seconds", self.straggler_wait_seconds, 0..=365 * DAY_SECONDS),
        ];
        for (key, value, range) in ranges {
            if !range.contains(&value) {
                return Err(format!("delegation.{key} is {value}; use {} to {}", range.start(), range.end()));
            }
        }
        self.choices().map(drop)
    }

    /// Reads the settings that choose the model server.
    pub(crate) fn choices(&self) -> Result<Choices, String> {
        Choices::parse(unless_blank(&self.provider), unless_blank(&self.api_mode), unless_blank(&self.base_url))
    }

    pub(crate) fn child_timeout(&self) -> Option<Duration> {
        (self.child_timeout_seconds > 0).then(|| Duration::from_secs(self.child_timeout_seconds))
    }
}

/// Returns a setting's trimmed text. A setting that is blank counts as absent.
pub(crate) fn unless_blank(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

/// Shows neither the key nor the URL, which can hold a password.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Settings");
        fields.field("model", &self.model).field("provider", &self.provider).finish_non_exhaustive()
    }
}

/// The `[conversations]` section: what is kept of agents' work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConversationSettings {
    /// Whether agents record their conversations. One that does not cannot be watched or messaged.
    pub record: bool,
    /// How long an ended conversation is kept; 0 for ever.
    pub retention_days: u32,
}

impl Default for ConversationSettings {
    fn default() -> Self {
        Self { record: true, retention_days: 30 }
    }
}

impl ConversationSettings {
    /// How long ended conversations and saved summaries are kept, unless that is for ever.
    pub(crate) fn retention(&self) -> Option<Duration> {
        (self.retention_days > 0).then(|| Duration::from_secs(u64::from(self.retention_days) * DAY_SECONDS))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_value_is_named() {
        assert_eq!(Settings::default().check(), Ok(()));
        for (key, value) in [
            ("max_concurrent_children", json!(0)),
            ("max_iterations", json!(0)),
            ("provider", json!("opnai")),
            ("api_mode", json!("grpc")),
            ("base_url", json!("localhost:8080")),
        ] {
            let settings: Settings = serde_json::from_value(json!({ key: value })).unwrap();
            assert!(settings.check().unwrap_err().starts_with(&format!("delegation.{key} ")), "{key}");
        }
    }

    #[test]
    fn the_key_is_not_printed() {
        let settings = Settings { api_key: Some("made-up-key".into()), ..Settings::default() };
        assert!(!format!("{settings:?}").contains("made-up-key"));
    }
}
