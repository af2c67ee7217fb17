//! SearXNG: `GET /search?q=...&format=json&pageno=N`.

use async_trait::async_trait;
use reqwest::StatusCode;
use serde::Deserialize;
use toolyard_registry::BoxError;
use url::Url;

use super::paging::{Page, Row, ask, gather};
use crate::http::Http;
use crate::{Hit, SearchProvider};

pub(super) struct Searxng {
    pub(super) http: Http,
    pub(super) endpoint: Url,
}

#[derive(Deserialize)]
struct Reply {
    results: Vec<Row>,
    /// Each is an engine's name and what went wrong.
    #[serde(default)]
    unresponsive_engines: Vec<Vec<serde_json::Value>>,
}

#[async_trait]
impl SearchProvider for Searxng {
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError> {
        gather(limit, |number| self.page(query, number)).await
    }
}

impl Searxng {
    async fn page(&self, query: &str, number: usize) -> Result<Page, String> {
        let parameters = [("q", query), ("format", "json"), ("pageno", &(number + 1).to_string())];
        let request = self.http.client()?.get(self.endpoint.clone()).query(&parameters);
        let Reply { results, unresponsive_engines } = ask(&self.http, "SearXNG", request, advice).await?;
        // An instance whose engines all failed still answers 200.
        if results.is_empty() && !unresponsive_engines.is_empty() {
            let engines = serde_json::Value::from(unresponsive_engines);
            return Err(format!("SearXNG found nothing, and these engines failed: {engines}. Reword, or try later."));
        }
        Ok(Page { rows: results, is_last: false })
    }
}

fn advice(status: StatusCode) -> &'static str {
    match status {
        StatusCode::FORBIDDEN => "The instance must list json under search.formats in its settings.yml.",
        StatusCode::UNAUTHORIZED => "Put the user name and password in its configured address.",
        StatusCode::TOO_MANY_REQUESTS => "Its limiter turned the request away; wait, or exempt this machine.",
        StatusCode::NOT_FOUND => "Check its configured address.",
        _ => "Try again later.",
    }
}
