//! Works out from settings and variables where requests go, in which format and with which key.

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use toolyard_registry::Host;

use super::providers::{ANTHROPIC, Choices, Format, OPENAI, PROVIDERS, Provider, parse_url};
use crate::settings::{Settings, unless_blank};

/// Holds a token that Anthropic's API takes as a bearer token, and not as `x-api-key`.
const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

pub(super) const NO_MODEL: &str = "no model is configured: pass --model NAME (and --base-url URL for a server of your \
    own), or set `model` under [delegation] in config.toml";

/// Everything that is needed to send a request to a model server.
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

/// The key for a model server, and the setting or variable that it came from.
struct Key<'a> {
    source: &'static str,
    value: &'a str,
}

/// Finds the endpoint that the settings and the host's variables name, and has the host mask its key.
pub(super) fn resolve(settings: &Settings, host: &Host) -> Result<Endpoint, String> {
    let choices = settings.choices()?;
    let model = unless_blank(&settings.model);
    if model.is_none() && choices.base_url.is_none() {
        return Err(NO_MODEL.into());
    }
    let provider = choices.provider.unwrap_or_else(|| infer_provider(&choices, model));
    let chosen_url = match choices.base_url {
        Some(url) => Some(url),
        None => url_from_variable(provider, host)?,
    };
    let is_chosen = chosen_url.is_some();
    let base_url = match chosen_url {
        Some(url) => url,
        None => default_url(provider)?,
    };
    let format = choices.format.unwrap_or_else(|| infer_format(provider, &base_url));

    let key = find_key(settings, host, provider);
    if let Some(key) = &key {
        host.add_secret(key.source, key.value);
    }
    let headers = headers(format, key.as_ref())?;
    // A server of the user's own may need neither a key nor the name of a model.
    if let Some(variable) = provider.key_variable
        && provider.hosts(&base_url)
    {
        let name = provider.name;
        if key.is_none() {
            return Err(format!("{name} needs a key: set {variable}, or pass --base-url for a server of your own"));
        }
        if model.is_none() {
            return Err(format!("{name} needs the name of a model: pass --model NAME"));
        }
    }
    Ok(Endpoint {
        is_chosen,
        url: request_url(base_url, format),
        format,
        provider,
        model: model.map(Into::into),
        key: key.map(|key| key.value.to_owned()),
        headers,
    })
}

fn infer_provider(choices: &Choices, model: Option<&str>) -> &'static Provider {
    let url = choices.base_url.as_ref();
    if let Some(owner) = url.and_then(|url| PROVIDERS.into_iter().find(|provider| provider.hosts(url))) {
        return owner;
    }
    let is_anthropic = match (choices.format, url) {
        (Some(format), _) => format == Format::Anthropic,
        (None, Some(url)) => ["/anthropic", "/messages"].iter().any(|end| bare_path(url).ends_with(end)),
        (None, None) => model.is_some_and(|name| name.starts_with("claude")),
    };
    if is_anthropic { ANTHROPIC } else { OPENAI }
}

/// OpenAI's current models take tools only through its Responses API, which most servers of its format lack.
fn infer_format(provider: &Provider, url: &Url) -> Format {
    let path = bare_path(url);
    let is_responses = path.ends_with("/responses") || (OPENAI.hosts(url) && !path.ends_with("/chat/completions"));
    if provider.format == Format::Chat && is_responses { Format::Responses } else { provider.format }
}

fn url_from_variable(provider: &Provider, host: &Host) -> Result<Option<Url>, String> {
    let Some(name) = provider.url_variable else { return Ok(None) };
    host.variable(name).map(|url| parse_url(name, url.trim())).transpose()
}

fn default_url(provider: &Provider) -> Result<Url, String> {
    let url = provider.own_url.ok_or_else(|| format!("the provider `{}` needs --base-url", provider.name))?;
    parse_url(provider.name, url)
}

/// Looks for the key in the settings, and then in the provider's usual variables.
fn find_key<'a>(settings: &'a Settings, host: &'a Host, provider: &Provider) -> Option<Key<'a>> {
    if let Some(value) = unless_blank(&settings.api_key) {
        return Some(Key { source: "delegation.api_key", value });
    }
    let bearer_variable = (provider == ANTHROPIC).then_some(BEARER_VARIABLE);
    let mut variables = provider.key_variable.into_iter().chain(bearer_variable);
    variables.find_map(|source| Some(Key { source, value: host.variable(source)?.trim() }))
}

fn headers(format: Format, key: Option<&Key<'_>>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    if format == Format::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    let Some(key) = key else { return Ok(headers) };
    let (name, value) = if format == Format::Anthropic && key.source != BEARER_VARIABLE {
        (HeaderName::from_static("x-api-key"), key.value.to_owned())
    } else {
        (AUTHORIZATION, format!("Bearer {}", key.value))
    };
    let mut value = HeaderValue::from_str(&value).map_err(|_| format!("{} holds a control character", key.source))?;
    value.set_sensitive(true);
    headers.insert(name, value);
    Ok(headers)
}

fn bare_path(url: &Url) -> &str {
    url.path().trim_end_matches('/')
}

/// Completes the address that requests are posted to. People give the bare server, the API's root or the whole URL.
fn request_url(mut base: Url, format: Format) -> Url {
    let path = bare_path(&base);
    let rest = match format {
        Format::Chat if path.ends_with("/chat/completions") => "",
        Format::Chat if path.is_empty() => "/v1/chat/completions",
        Format::Chat => "/chat/completions",
        Format::Responses if path.ends_with("/responses") => "",
        Format::Responses if path.is_empty() => "/v1/responses",
        Format::Responses => "/responses",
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
            (json!({"model": "gpt"}), "https://api.openai.com/v1/responses", Some("o")),
            (
                json!({"model": "m", "base_url": "https://eu.api.openai.com"}),
                "https://eu.api.openai.com/v1/responses",
                Some("o"),
            ),
            (
                json!({"base_url": "https://myapi.openai.com.example/v1"}),
                "https://myapi.openai.com.example/v1/chat/completions",
                Some("o"),
            ),
            (
                json!({"model": "m", "api_mode": "chat_completions"}),
                "https://api.openai.com/v1/chat/completions",
                Some("o"),
            ),
            (json!({"base_url": "http://h/v1", "api_mode": "responses"}), "http://h/v1/responses", Some("o")),
            (json!({"base_url": "http://h/v1/responses"}), "http://h/v1/responses", Some("o")),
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
