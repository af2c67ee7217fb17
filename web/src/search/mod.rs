//! The `web_search` tool, and the trait behind it.

mod brave;
mod paging;
mod searxng;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toolyard_protocol::{ToolResult, tool_error, tool_result};
use toolyard_registry::{BoxError, CallContext, Effect, Entry, Host, Probe, Tool};
use url::Url;

use self::brave::Brave;
use self::searxng::Searxng;
use crate::http::Http;
use crate::{SearchBackend, Settings};

const DEFAULT_HITS: usize = 5;
const MAX_HITS: usize = 100;
const BRAVE_KEY: &str = "BRAVE_SEARCH_API_KEY";

/// A search service. To use your own, provide an `Arc<dyn SearchProvider>` to the host before its tools load.
#[async_trait]
pub trait SearchProvider: Send + Sync {
    /// The best hits, best first. Any beyond `limit` are dropped. The model reads the error's message.
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError>;
}

/// One search result.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hit {
    /// The page's title.
    pub title: String,
    /// Its address.
    pub url: String,
    /// An excerpt or summary.
    pub description: String,
}

impl Hit {
    /// Makes a hit.
    pub fn new(title: impl Into<String>, url: impl Into<String>, description: impl Into<String>) -> Self {
        Self { title: title.into(), url: url.into(), description: description.into() }
    }
}

pub(crate) fn entry(host: &Host, settings: &Settings) -> Entry {
    let configured = configured_provider(host, settings);
    let provider = host.service::<Arc<dyn SearchProvider>>().map_or(configured, Ok);
    let obstacle = provider.as_ref().err().cloned();
    let entry = Entry::new(WebSearch { provider, time_limit: settings.time_limit() }).with_effect(Effect::Fetches);
    match obstacle {
        Some(obstacle) => entry.with_probe(Probe::new(move || std::future::ready(Err(obstacle.clone())))),
        None => entry,
    }
}

fn configured_provider(host: &Host, settings: &Settings) -> Result<Arc<dyn SearchProvider>, String> {
    let read = |variable, setting: &Option<String>| {
        let value = host.variable(variable).or(setting.as_deref())?.trim();
        (!value.is_empty()).then(|| value.to_owned())
    };
    let (instance, key) = (read("SEARXNG_URL", &settings.searxng_url), read(BRAVE_KEY, &settings.brave_api_key));
    if let Some(key) = &key {
        host.add_secret(BRAVE_KEY, key);
    }
    let http = Http::new(settings);
    match (settings.backend, instance, key) {
        (None | Some(SearchBackend::Searxng), Some(instance), _) => {
            let endpoint = endpoint(&instance, "/search", "SEARXNG_URL or web.searxng_url")?;
            host.add_secret("SEARXNG_PASSWORD", endpoint.password().unwrap_or_default());
            Ok(Arc::new(Searxng { http, endpoint }))
        }
        (None | Some(SearchBackend::Brave), _, Some(key)) => {
            let endpoint = endpoint(&settings.brave_url, "/res/v1/web/search", "web.brave_url")?;
            Ok(Arc::new(Brave::new(http, endpoint, &key)?))
        }
        (Some(SearchBackend::Searxng), ..) => Err("web.backend is searxng; set SEARXNG_URL or web.searxng_url".into()),
        (Some(SearchBackend::Brave), ..) => Err(format!("web.backend is brave; set {BRAVE_KEY} or web.brave_api_key")),
        (None, ..) => Err(format!("no search provider is configured; set SEARXNG_URL or {BRAVE_KEY}")),
    }
}

/// Adds `path` to a service's address, unless it is there already.
fn endpoint(base: &str, path: &str, setting: &str) -> Result<Url, String> {
    let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| format!("{setting} must be a URL that starts with http:// or https://"))?;
    let prefix = url.path().trim_end_matches('/');
    url.set_path(&format!("{}{path}", prefix.strip_suffix(path).unwrap_or(prefix)));
    Ok(url)
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// What to look for. Operators such as site:example.com and "exact phrase" go to the search service as written.
    query: String,
    /// The most results to return, from 1 to 100. The default is 5.
    limit: Option<usize>,
}

struct WebSearch {
    provider: Result<Arc<dyn SearchProvider>, String>,
    time_limit: Duration,
}

#[async_trait]
impl Tool for WebSearch {
    type Args = Args;
    const NAME: &str = "web_search";
    const TOOLSET: &str = "web";

    fn description(&self) -> String {
        "Searches the web. `data.web` lists the results, best first, each with its title, url and description.".into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let limit = args.limit.unwrap_or(DEFAULT_HITS).clamp(1, MAX_HITS);
        let hits = context.cancellation().run_until_cancelled(self.search(args.query.trim(), limit)).await;
        let hits = hits.unwrap_or_else(|| Err("The call was cancelled.".into()));
        let hits = hits.map_err(|cause| tool_error(cause).with("success", false))?;
        let web = hits.into_iter().zip(1..=limit).map(|(hit, position)| {
            json!({"title": hit.title, "url": hit.url, "description": hit.description, "position": position})
        });
        Ok(tool_result(json!({"success": true, "data": {"web": web.collect::<Vec<_>>()}})))
    }
}

impl WebSearch {
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError> {
        if query.is_empty() {
            return Err("The query is empty. Say what to look for.".into());
        }
        let provider = self.provider.clone()?;
        let too_slow = |_| format!("The search took more than {} s (web.timeout).", self.time_limit.as_secs());
        tokio::time::timeout(self.time_limit, provider.search(query, limit)).await.map_err(too_slow)?
    }
}
