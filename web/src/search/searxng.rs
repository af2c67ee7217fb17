//! SearXNG: `GET /search?q=...&format=json&pageno=N`.

use async_trait::async_trait;
use reqwest::StatusCode;
use reqwest::header::ACCEPT;
use serde::Deserialize;
use toolyard_registry::BoxError;
use url::Url;

use super::provider::{Hit, SearchProvider};
use super::service::{Page, Row, ServiceError, ask, gather};
use crate::http::Http;

/// An instance's limiter turns away every request that does not accept HTML, even one that asks for JSON.
const ACCEPTED: &str = "application/json, text/html;q=0.1";

pub(super) struct Searxng {
    pub(super) http: Http,
    pub(super) endpoint: Url,
}

#[derive(Deserialize)]
struct Reply {
    results: Vec<Row>,
    /// The name of each engine that failed, with what went wrong.
    #[serde(default)]
    unresponsive_engines: Vec<Vec<serde_json::Value>>,
}

#[async_trait]
impl SearchProvider for Searxng {
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError> {
        Ok(gather(limit, |number| self.page(query, number)).await?)
    }
}

impl Searxng {
    async fn page(&self, query: &str, number: usize) -> Result<Page, ServiceError> {
        let parameters = [("q", query), ("format", "json"), ("pageno", &(number + 1).to_string())];
        let client = self.http.client().await.map_err(ServiceError::unavailable)?;
        let request = client.get(self.endpoint.clone()).header(ACCEPT, ACCEPTED).query(&parameters);
        let Reply { results, unresponsive_engines } = ask(&self.http, "SearXNG", request, advice).await?;
        // An instance whose engines all failed still answers 200.
        if results.is_empty() && !unresponsive_engines.is_empty() {
            let engines = serde_json::Value::from(unresponsive_engines);
            let message = format!("SearXNG found nothing, and these engines failed: {engines}. Reword, or try later.");
            return Err(ServiceError::unavailable(message));
        }
        Ok(Page { rows: results, is_last: false })
    }
}

fn advice(status: StatusCode) -> &'static str {
    match status {
        StatusCode::FORBIDDEN => "The instance must list json under search.formats in its settings.yml.",
        StatusCode::UNAUTHORIZED => "Put the user name and password in its configured address.",
        StatusCode::TOO_MANY_REQUESTS => "Its limiter allows few JSON requests; put this machine on its pass list.",
        StatusCode::NOT_FOUND => "Check its configured address.",
        _ if status.is_redirection() => {
            "Remove any word that starts with `!!` from the query, or configure the address that it redirects to."
        }
        _ => "Try again later.",
    }
}
