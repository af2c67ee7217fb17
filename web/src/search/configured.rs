//! Chooses a built-in search provider by the settings and the environment variables.

use std::sync::Arc;

use toolyard_registry::Host;
use url::Url;

use super::brave::Brave;
use super::provider::SearchProvider;
use super::searxng::Searxng;
use crate::http::Http;
use crate::settings::{SearchBackend, Settings};

const BRAVE_KEY: &str = "BRAVE_SEARCH_API_KEY";

/// A built-in provider, and the address that it sends its requests to.
pub(super) struct Configured {
    pub(super) provider: Arc<dyn SearchProvider>,
    pub(super) endpoint: Url,
}

/// Makes the provider, and has the host mask its key or password. The error says what to set.
pub(super) fn provider(host: &Host, settings: &Settings) -> Result<Configured, String> {
    let searxng_url = variable_or_setting(host, "SEARXNG_URL", settings.searxng_url.as_deref());
    let brave_key = variable_or_setting(host, BRAVE_KEY, settings.brave_api_key.as_deref());
    if let Some(key) = brave_key {
        host.add_secret(BRAVE_KEY, key);
    }
    let backend = match settings.backend {
        Some(backend) => backend,
        None if searxng_url.is_some() => SearchBackend::Searxng,
        None if brave_key.is_some() => SearchBackend::Brave,
        None => return Err(format!("no search provider is configured; set SEARXNG_URL or {BRAVE_KEY}")),
    };
    let http = Http::new(settings);
    match backend {
        SearchBackend::Searxng => {
            let url = searxng_url.ok_or("web.backend is searxng; set SEARXNG_URL or web.searxng_url")?;
            let endpoint = endpoint(url, "/search", "SEARXNG_URL or web.searxng_url")?;
            host.add_secret("SEARXNG_PASSWORD", endpoint.password().unwrap_or_default());
            Ok(Configured { provider: Arc::new(Searxng { http, endpoint: endpoint.clone() }), endpoint })
        }
        SearchBackend::Brave => {
            let key = brave_key.ok_or_else(|| format!("web.backend is brave; set {BRAVE_KEY} or web.brave_api_key"))?;
            let endpoint = endpoint(&settings.brave_url, "/res/v1/web/search", "web.brave_url")?;
            Ok(Configured { provider: Arc::new(Brave::new(http, endpoint.clone(), key)?), endpoint })
        }
    }
}

/// The value of an environment variable, or else of the setting that it overrides. A blank value counts as none.
fn variable_or_setting<'a>(host: &'a Host, variable: &str, setting: Option<&'a str>) -> Option<&'a str> {
    let value = host.variable(variable).or(setting)?.trim();
    (!value.is_empty()).then_some(value)
}

/// Adds `path` to a service's address, unless it is there already. `setting` names the address in an error.
fn endpoint(base: &str, path: &str, setting: &str) -> Result<Url, String> {
    let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| format!("{setting} must be a URL that starts with http:// or https://"))?;
    let prefix = url.path().trim_end_matches('/');
    let prefix = prefix.strip_suffix(path).unwrap_or(prefix);
    url.set_path(&format!("{prefix}{path}"));
    Ok(url)
}
