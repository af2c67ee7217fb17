//! What the two built-in providers share: one request, and gathering hits page by page.

use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toolyard_registry::BoxError;

use crate::Hit;
use crate::http::{Http, root_cause};

/// Brave serves no more than this.
const MAX_PAGES: usize = 10;

/// A result as either service writes it. Any field can be missing or null.
#[derive(Deserialize)]
pub(super) struct Row {
    title: Option<String>,
    url: Option<String>,
    description: Option<String>,
    content: Option<String>,
}

pub(super) struct Page {
    pub(super) rows: Vec<Row>,
    pub(super) is_last: bool,
}

/// Asks for pages, numbered from 0, until there are enough hits or a page adds none.
pub(super) async fn gather<F>(limit: usize, fetch: impl Fn(usize) -> F) -> Result<Vec<Hit>, BoxError>
where
    F: Future<Output = Result<Page, String>>,
{
    let mut hits: Vec<Hit> = Vec::new();
    for number in 0..MAX_PAGES {
        let page = match fetch(number).await {
            Ok(page) => page,
            Err(cause) if hits.is_empty() => return Err(cause.into()),
            Err(cause) => {
                tracing::warn!("a search returns only its first {} hits: {cause}", hits.len());
                break;
            }
        };
        let before = hits.len();
        for Row { title, url, description, content } in page.rows {
            if let Some(url) = url.filter(|url| hits.len() < limit && hits.iter().all(|hit| hit.url != *url)) {
                hits.push(Hit::new(title.unwrap_or_default(), url, description.or(content).unwrap_or_default()));
            }
        }
        if page.is_last || hits.len() == before || hits.len() == limit {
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
) -> Result<T, String> {
    let sent = request.header(ACCEPT, "application/json").send().await;
    let response = sent.map_err(|cause| format!("No answer from {service}: {}", root_cause(&cause.without_url())))?;
    let status = response.status();
    if !status.is_success() {
        let advice =
            if status.is_redirection() { "Configure the address that it redirects to." } else { advice(status) };
        return Err(format!("{service} answered HTTP {status}. {advice}"));
    }
    serde_json::from_slice(&http.body(response).await?)
        .map_err(|cause| format!("The answer from {service} is not a list of results ({cause}). Check its address."))
}
