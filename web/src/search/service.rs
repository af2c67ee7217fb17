//! What the two built-in providers share: sending one request, and gathering hits page by page.

use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toolyard_protocol::ErrorKind;

use super::provider::Hit;
use crate::http::{Http, root_cause};

/// The most pages that one search asks for. Brave serves no more.
const MAX_PAGES: usize = 10;

/// Why a built-in provider has no hits to give.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct ServiceError {
    pub(super) kind: ErrorKind,
    message: String,
}

impl ServiceError {
    pub(super) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message }
    }

    pub(super) fn unavailable(message: String) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }
}

/// A result as either service writes it. Any field can be missing or null.
#[derive(Deserialize)]
pub(super) struct Row {
    title: Option<String>,
    url: Option<String>,
    /// The summary, as Brave calls it.
    description: Option<String>,
    /// The summary, as SearXNG calls it.
    content: Option<String>,
}

impl Row {
    /// Returns `None` for a row that leads to no page, such as an instant answer.
    fn into_hit(self) -> Option<Hit> {
        let description = self.description.or(self.content).unwrap_or_default();
        Some(Hit::new(self.title.unwrap_or_default(), self.url?, description))
    }
}

/// One page of a service's results.
pub(super) struct Page {
    pub(super) rows: Vec<Row>,
    pub(super) is_last: bool,
}

/// Asks for pages, numbered from 0, until there are enough hits or a page adds none.
pub(super) async fn gather<F>(limit: usize, fetch_page: impl Fn(usize) -> F) -> Result<Vec<Hit>, ServiceError>
where
    F: Future<Output = Result<Page, ServiceError>>,
{
    let mut hits: Vec<Hit> = Vec::new();
    for number in 0..MAX_PAGES {
        let page = match fetch_page(number).await {
            Ok(page) => page,
            Err(cause) if hits.is_empty() => return Err(cause),
            Err(cause) => {
                tracing::warn!("a search returns only its first {} hits: {cause}", hits.len());
                break;
            }
        };
        let hits_before = hits.len();
        for hit in page.rows.into_iter().filter_map(Row::into_hit) {
            if hits.len() < limit && hits.iter().all(|earlier| earlier.url != hit.url) {
                hits.push(hit);
            }
        }
        if page.is_last || hits.len() == hits_before || hits.len() == limit {
            break;
        }
    }
    Ok(hits)
}

/// Sends a request and reads its JSON. `advice` says what to do about a status that is not a success.
pub(super) async fn ask<T: DeserializeOwned>(
    http: &Http,
    service: &str,
    request: RequestBuilder,
    advice: fn(StatusCode) -> &'static str,
) -> Result<T, ServiceError> {
    let response = request.send().await.map_err(|cause| {
        ServiceError::unavailable(format!("No answer from {service}: {}", root_cause(&cause.without_url())))
    })?;
    let status = response.status();
    if !status.is_success() {
        let kind = match status {
            StatusCode::PAYMENT_REQUIRED | StatusCode::TOO_MANY_REQUESTS => ErrorKind::LimitReached,
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::PermissionDenied,
            _ => ErrorKind::Unavailable,
        };
        return Err(ServiceError::new(kind, format!("{service} answered HTTP {status}. {}", advice(status))));
    }
    let body = http.body(response).await.map_err(ServiceError::unavailable)?;
    serde_json::from_slice(&body).map_err(|cause| {
        let message = format!("The answer from {service} is not a list of results ({cause}). Check its address.");
        ServiceError::unavailable(message)
    })
}
