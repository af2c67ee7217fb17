//! The providers of models that are known by name, and the settings that choose among them.

use reqwest::Url;

/// The format of requests and replies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Chat,
    Responses,
    Anthropic,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Provider {
    pub(super) name: &'static str,
    pub(super) format: Format,
    /// The provider's own server.
    pub(super) own_url: Option<&'static str>,
    /// The variable with which the provider's SDK is pointed at another server.
    pub(super) url_variable: Option<&'static str>,
    pub(super) key_variable: Option<&'static str>,
}

/// What the settings say about the server. Whatever they leave out is inferred later.
pub(crate) struct Choices {
    pub(super) provider: Option<&'static Provider>,
    pub(super) format: Option<Format>,
    pub(super) base_url: Option<Url>,
}

impl Choices {
    /// Reads the three settings. The error names the one that is wrong.
    pub(crate) fn parse(
        provider: Option<&str>,
        api_mode: Option<&str>,
        base_url: Option<&str>,
    ) -> Result<Self, String> {
        Ok(Self {
            provider: provider.map(parse_provider).transpose()?,
            format: api_mode.map(parse_format).transpose()?,
            base_url: base_url.map(|url| parse_url("delegation.base_url (--base-url)", url)).transpose()?,
        })
    }
}

fn parse_provider(name: &str) -> Result<&'static Provider, String> {
    let known = PROVIDERS.into_iter().find(|provider| provider.name.eq_ignore_ascii_case(name));
    known.ok_or_else(|| format!("delegation.provider is `{name}`; use openai, anthropic, openrouter or custom"))
}

fn parse_format(name: &str) -> Result<Format, String> {
    match name {
        "chat_completions" => Ok(Format::Chat),
        "responses" => Ok(Format::Responses),
        "anthropic_messages" => Ok(Format::Anthropic),
        _ => Err(format!("delegation.api_mode is `{name}`; use chat_completions, responses or anthropic_messages")),
    }
}

/// Parses the address of a server. `source` names the setting or variable that it came from.
pub(super) fn parse_url(source: &str, text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| format!("{source} is not an http or https URL; write it like http://localhost:8080/v1"))
}

pub(super) const OPENAI: &Provider = &Provider {
    name: "openai",
    format: Format::Chat,
    own_url: Some("https://api.openai.com/v1"),
    url_variable: Some("OPENAI_BASE_URL"),
    key_variable: Some("OPENAI_API_KEY"),
};

pub(super) const ANTHROPIC: &Provider = &Provider {
    name: "anthropic",
    format: Format::Anthropic,
    own_url: Some("https://api.anthropic.com"),
    url_variable: Some("ANTHROPIC_BASE_URL"),
    key_variable: Some("ANTHROPIC_API_KEY"),
};

const OPENROUTER: &Provider = &Provider {
    name: "openrouter",
    format: Format::Chat,
    own_url: Some("https://openrouter.ai/api/v1"),
    url_variable: None,
    key_variable: Some("OPENROUTER_API_KEY"),
};

const CUSTOM: &Provider =
    &Provider { name: "custom", format: Format::Chat, own_url: None, url_variable: None, key_variable: None };

pub(super) const PROVIDERS: [&Provider; 4] = [OPENAI, ANTHROPIC, OPENROUTER, CUSTOM];

impl Provider {
    /// Whether the address is on the provider's own server, or on a regional one such as `eu.api.openai.com`.
    pub(super) fn hosts(&self, url: &Url) -> bool {
        let Some(own_url) = self.own_url.and_then(|own| Url::parse(own).ok()) else { return false };
        let (Some(own_host), Some(host)) = (own_url.host_str(), url.host_str()) else { return false };
        host == own_host || host.ends_with(&format!(".{own_host}"))
    }
}
