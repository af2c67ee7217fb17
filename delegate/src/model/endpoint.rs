//! Works out from settings and variables where requests go, in which format and with which key.

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use toolyard_registry::Host;

use crate::Settings;

const NO_MODEL: &str = "no model is configured: pass --model NAME (and --base-url URL for a server of your own), \
                        or set `model` under [delegation] in config.toml";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Chat,
    Anthropic,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Provider {
    name: &'static str,
    format: Format,
    own_url: Option<&'static str>,
    url_variable: Option<&'static str>,
    pub(super) key_variable: Option<&'static str>,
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
const PROVIDERS: [&Provider; 4] = [OPENAI, ANTHROPIC, OPENROUTER, CUSTOM];

impl Provider {
    pub(super) fn hosts(&self, url: &Url) -> bool {
        self.own_url.and_then(|own| Url::parse(own).ok()).is_some_and(|own| own.host() == url.host())
    }
}

pub(super) struct Endpoint {
    /// Whether the user gave the address, rather than leaving it to the provider's default.
    pub(super) is_chosen: bool,
    pub(super) url: Url,
    pub(super) format: Format,
    pub(super) provider: &'static Provider,
    pub(super) model: Option<String>,
    pub(super) key: Option<String>,
    pub(super) headers: HeaderMap,
}

struct Choices {
    provider: Option<&'static Provider>,
    format: Option<Format>,
    base_url: Option<Url>,
}

pub(crate) fn check_choices(settings: &Settings) -> Result<(), String> {
    choices(settings).map(drop)
}

/// A setting that is blank counts as absent.
pub(super) fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn choices(settings: &Settings) -> Result<Choices, String> {
    let provider = given(&settings.provider).map(|name| {
        let known = PROVIDERS.into_iter().find(|provider| provider.name.eq_ignore_ascii_case(name));
        known.ok_or_else(|| format!("delegation.provider is `{name}`; use openai, anthropic, openrouter or custom"))
    });
    let format = given(&settings.api_mode).map(|name| match name {
        "chat_completions" => Ok(Format::Chat),
        "anthropic_messages" => Ok(Format::Anthropic),
        _ => Err(format!("delegation.api_mode is `{name}`; use chat_completions or anthropic_messages")),
    });
    let base_url = given(&settings.base_url).map(|url| parse_url("delegation.base_url (--base-url)", url));
    Ok(Choices { provider: provider.transpose()?, format: format.transpose()?, base_url: base_url.transpose()? })
}

fn parse_url(source: &str, text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| format!("{source} is not an http or https URL; write it like http://localhost:8080/v1"))
}

pub(super) fn resolve(settings: &Settings, host: &Host) -> Result<Endpoint, String> {
    let (choices, model) = (choices(settings)?, given(&settings.model));
    if model.is_none() && choices.base_url.is_none() {
        return Err(NO_MODEL.into());
    }
    let provider = choices.provider.unwrap_or_else(|| infer_provider(&choices, model));
    let format = choices.format.unwrap_or(provider.format);
    let is_chosen =
        choices.base_url.is_some() || provider.url_variable.is_some_and(|name| host.variable(name).is_some());
    let base_url = choices.base_url.map_or_else(|| usual_url(provider, host), Ok)?;
    let (headers, key) = credentials(settings, host, provider, format)?;
    if let Some(variable) = provider.key_variable.filter(|_| provider.hosts(&base_url)) {
        if key.is_none() {
            let name = provider.name;
            return Err(format!("{name} needs a key: set {variable}, or pass --base-url for a server of your own"));
        }
        if model.is_none() {
            return Err(format!("{} needs the name of a model: pass --model NAME", provider.name));
        }
    }
    let url = request_url(base_url, format);
    Ok(Endpoint { is_chosen, url, format, provider, model: model.map(Into::into), key, headers })
}

fn infer_provider(choices: &Choices, model: Option<&str>) -> &'static Provider {
    let url = choices.base_url.as_ref();
    if let Some(owner) = url.and_then(|url| PROVIDERS.into_iter().find(|provider| provider.hosts(url))) {
        return owner;
    }
    let anthropic = match (choices.format, url) {
        (Some(format), _) => format == Format::Anthropic,
        (None, Some(url)) => ["/anthropic", "/messages"].iter().any(|end| bare_path(url).ends_with(end)),
        (None, None) => model.is_some_and(|name| name.starts_with("claude")),
    };
    if anthropic { ANTHROPIC } else { OPENAI }
}

fn usual_url(provider: &Provider, host: &Host) -> Result<Url, String> {
    match (provider.url_variable.and_then(|name| Some((name, host.variable(name)?))), provider.own_url) {
        (Some((name, url)), _) => parse_url(name, url.trim()),
        (None, Some(url)) => parse_url(provider.name, url),
        (None, None) => Err(format!("the provider `{}` needs --base-url", provider.name)),
    }
}

fn credentials(
    settings: &Settings,
    host: &Host,
    provider: &Provider,
    format: Format,
) -> Result<(HeaderMap, Option<String>), String> {
    const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
    let mut headers = HeaderMap::new();
    if format == Format::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    let variable = |name: &'static str| Some((name, host.variable(name)?.trim()));
    let found = given(&settings.api_key)
        .map(|key| ("delegation.api_key", key))
        .or_else(|| provider.key_variable.and_then(variable))
        .or_else(|| variable(BEARER_VARIABLE).filter(|_| provider == ANTHROPIC));
    let Some((source, key)) = found else { return Ok((headers, None)) };
    host.add_secret(source, key);
    let (name, value) = match format {
        Format::Anthropic if source != BEARER_VARIABLE => (HeaderName::from_static("x-api-key"), key.to_owned()),
        Format::Anthropic | Format::Chat => (AUTHORIZATION, format!("Bearer {key}")),
    };
    let mut value = HeaderValue::from_str(&value).map_err(|_| format!("{source} holds a control character"))?;
    value.set_sensitive(true);
    headers.insert(name, value);
    Ok((headers, Some(key.to_owned())))
}

fn bare_path(url: &Url) -> &str {
    url.path().trim_end_matches('/')
}

/// People give the bare server, the API's root or the whole URL.
fn request_url(mut base: Url, format: Format) -> Url {
    let path = bare_path(&base);
    let rest = match format {
        Format::Chat if path.ends_with("/chat/completions") => "",
        Format::Chat if path.is_empty() => "/v1/chat/completions",
        Format::Chat => "/chat/completions",
        Format::Anthropic if path.ends_with("/messages") => "",
        Format::Anthropic if path.ends_with("/v1") => "/messages",
        Format::Anthropic => "/v1/messages",
    };
    base.set_path(&format!("{path}{rest}"));
    base
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resolved(settings: Value, variables: &[(&str, &str)]) -> Result<(String, Option<String>), String> {
        let host = Host::new("unused", variables.iter().map(|&(name, value)| (name.into(), value.into())).collect());
        resolve(&serde_json::from_value(settings).unwrap(), &host).map(|endpoint| (endpoint.url.into(), endpoint.key))
    }

    #[test]
    fn each_provider_gets_its_own_key() {
        let keys = [("OPENAI_API_KEY", "o"), ("ANTHROPIC_API_KEY", "a\n"), ("OPENROUTER_API_KEY", "r")];
        for (settings, url, key) in [
            (json!({"model": "gpt"}), "https://api.openai.com/v1/chat/completions", Some("o")),
            (json!({"model": "claude-x"}), "https://api.anthropic.com/v1/messages", Some("a")),
            (
                json!({"model": "m", "base_url": "https://openrouter.ai/api/v1/"}),
                "https://openrouter.ai/api/v1/chat/completions",
                Some("r"),
            ),
            (json!({"base_url": "http://h/v1", "provider": "anthropic"}), "http://h/v1/messages", Some("a")),
            (json!({"base_url": "http://h/anthropic"}), "http://h/anthropic/v1/messages", Some("a")),
            (json!({"base_url": "http://h", "provider": "custom"}), "http://h/v1/chat/completions", None),
            (json!({"base_url": "http://h/x?v=1", "api_key": "k"}), "http://h/x/chat/completions?v=1", Some("k")),
        ] {
            assert_eq!(resolved(settings, &keys), Ok((url.into(), key.map(Into::into))));
        }
    }

    #[test]
    fn only_a_providers_own_server_needs_a_key() {
        assert!(resolved(json!({"model": "gpt"}), &[]).unwrap_err().contains("OPENAI_API_KEY"));
        assert!(resolved(json!({"model": "claude"}), &[]).unwrap_err().contains("ANTHROPIC_API_KEY"));
        let local = resolved(json!({"model": "m"}), &[("OPENAI_BASE_URL", "http://localhost:1/v1")]);
        assert_eq!(local, Ok(("http://localhost:1/v1/chat/completions".into(), None)));
    }

    #[test]
    fn a_default_address_is_not_a_chosen_one() {
        for (variable, chosen) in [("OPENAI_API_KEY", false), ("OPENAI_BASE_URL", true)] {
            let host = Host::new("unused", [(variable.into(), "http://h/v1".into())].into());
            let settings = serde_json::from_value(json!({"model": "m"})).unwrap();
            assert_eq!(resolve(&settings, &host).unwrap().is_chosen, chosen);
        }
    }

    #[test]
    fn a_key_alone_configures_no_model() {
        assert_eq!(resolved(json!({"model": " "}), &[("OPENAI_API_KEY", "o")]), Err(NO_MODEL.into()));
    }
}
