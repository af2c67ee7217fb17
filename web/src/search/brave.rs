//! The Brave Search API: `GET /res/v1/web/search`, with the key in `X-Subscription-Token`.

use async_trait::async_trait;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, HeaderValue};
use serde::Deserialize;
use toolyard_protocol::ErrorKind;
use toolyard_registry::BoxError;
use url::Url;

use super::provider::{Hit, SearchProvider};
use super::service::{Page, Row, ServiceError, ask, gather};
use crate::http::Http;

const MAX_PAGE_SIZE: usize = 20;
const MAX_QUERY_CHARS: usize = 400;
const MAX_QUERY_WORDS: usize = 50;

pub(super) struct Brave {
    http: Http,
    endpoint: Url,
    key: HeaderValue,
}

#[derive(Deserialize)]
struct Reply {
    query: Query,
    /// Absent when nothing was found.
    web: Option<Web>,
}

#[derive(Deserialize)]
struct Query {
    more_results_available: Option<bool>,
}

#[derive(Deserialize)]
struct Web {
    results: Vec<Row>,
}

#[async_trait]
impl SearchProvider for Brave {
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError> {
        if query.chars().count() > MAX_QUERY_CHARS || query.split_whitespace().count() > MAX_QUERY_WORDS {
            let limits = format!("{MAX_QUERY_CHARS} characters and {MAX_QUERY_WORDS} words");
            let message = format!("Brave takes at most {limits}. Shorten the query.");
            return Err(ServiceError::new(ErrorKind::InvalidArguments, message).into());
        }
        Ok(gather(limit, |number| self.page(query, limit.min(MAX_PAGE_SIZE), number)).await?)
    }
}

impl Brave {
    pub(super) fn new(http: Http, endpoint: Url, key: &str) -> Result<Self, String> {
        let mut key = HeaderValue::from_str(key).map_err(|_| "the Brave key holds a control character")?;
        key.set_sensitive(true);
        Ok(Self { http, endpoint, key })
    }

    async fn page(&self, query: &str, size: usize, number: usize) -> Result<Page, ServiceError> {
        let client = self.http.client().await.map_err(ServiceError::unavailable)?;
        let request = client
            .get(self.endpoint.clone())
            .header(ACCEPT, "application/json")
            .header("X-Subscription-Token", &self.key)
            .query(&[("q", query), ("text_decorations", "false")])
            // `offset` counts pages, not results.
            .query(&[("count", size), ("offset", number)]);
        let reply: Reply = ask(&self.http, "Brave", request, advice).await?;
        let rows = reply.web.map(|web| web.results).unwrap_or_default();
        Ok(Page { rows, is_last: reply.query.more_results_available != Some(true) })
    }
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "Configure the address that it redirects to.",
        401 | 403 | 422 => "Check BRAVE_SEARCH_API_KEY or web.brave_api_key.",
        402 | 429 => "The plan's rate or quota is used up; wait before searching again.",
        _ => "Try again later.",
    }
}
