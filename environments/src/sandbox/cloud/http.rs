//! Requests to a service's JSON API, with a deadline and a cap on each.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::FutureExt;
use reqwest::{Client, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_MESSAGE_CHARS: usize = 500;

/// Why a request failed.
#[derive(Debug, Default)]
pub(crate) struct Failure {
    /// The HTTP status. It is absent when no answer came, and the request may then have taken effect or not.
    pub(crate) status: Option<u16>,
    /// The service's own name for the error, if it gave one.
    pub(crate) code: String,
    pub(crate) retry_after: Option<Duration>,
    /// Whether no connection was made, so that the request certainly had no effect.
    pub(crate) unreached: bool,
    message: String,
}

impl Failure {
    fn unanswered(error: reqwest::Error) -> Self {
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
        let host = error.url().and_then(Url::host_str).unwrap_or("the service");
        let silence = Self::silence(format_args!("no answer from {host}: {}", cause.unwrap_or(&error)));
        Self { unreached: error.is_connect(), ..silence }
    }

    /// Makes the failure of a request that got no answer, or only part of one.
    pub(crate) fn silence(cause: impl fmt::Display) -> Self {
        Self { message: cause.to_string(), ..Self::default() }
    }

    fn refusal(status: u16, retry_header: Option<f64>, body: &[u8]) -> Self {
        let fields: Value = serde_json::from_slice(body).unwrap_or_default();
        let texts = [&fields["error"], &fields["error"]["message"], &fields["message"], &fields["code"]];
        let text = texts.into_iter().find_map(Value::as_str).map_or_else(|| String::from_utf8_lossy(body), Into::into);
        let hint = fields["retryAfterMs"].as_f64().map(|milliseconds| milliseconds / 1000.0);
        let hint = hint.or(fields["retry_after_seconds"].as_f64()).or(retry_header);
        Self {
            status: Some(status),
            code: fields["code"].as_str().unwrap_or_default().to_owned(),
            retry_after: hint.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            message: format!("{} (HTTP {status})", text.trim().chars().take(MAX_MESSAGE_CHARS).collect::<String>()),
            unreached: false,
        }
    }

    /// Makes the failure of a request whose answer arrived and cannot be used.
    pub(crate) fn malformed(problem: impl fmt::Display) -> Self {
        Self { status: Some(200), message: format!("the answer is unusable ({problem})"), ..Self::default() }
    }

    /// Whether the service declined the request for now, so that it certainly had no effect.
    pub(crate) fn is_busy(&self) -> bool {
        self.status == Some(503) || (self.status == Some(429) && self.code != "LIMIT_EXCEEDED")
    }

    /// Whether asking again could help. Only for requests that are safe to repeat.
    pub(crate) fn is_transient(&self) -> bool {
        self.is_busy() || matches!(self.status, None | Some(500 | 502..=599))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// Which failures to try again, and for how long.
pub(crate) struct Retry {
    pub(crate) when: fn(&Failure) -> bool,
    pub(crate) first_pause: Duration,
    pub(crate) longest_pause: Duration,
    /// How long to keep trying, counted from the first failure.
    pub(crate) budget: Duration,
}

impl Retry {
    /// Makes attempts until one succeeds, or fails in a way that is not tried again.
    ///
    /// Pauses double, unless the service names one. A pause that would outlast the budget is not taken.
    pub(crate) async fn run<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut first_failure = None;
        let mut pauses = doubling_pauses(self.first_pause, self.longest_pause);
        loop {
            let failure = match attempt().await {
                Err(failure) if (self.when)(&failure) => failure,
                outcome => return outcome,
            };
            let usual_pause = pauses.next().unwrap_or(self.longest_pause);
            let pause = failure.retry_after.map_or(usual_pause, |hint| hint.max(self.first_pause));
            let spent = first_failure.get_or_insert_with(tokio::time::Instant::now).elapsed();
            if pause >= self.budget.saturating_sub(spent) {
                return Err(failure);
            }
            tracing::debug!("trying again in {pause:?}: {failure}");
            tokio::time::sleep(pause).await;
        }
    }
}

/// Returns an endless series of pauses, each twice the last until they reach `longest`.
pub(crate) fn doubling_pauses(first: Duration, longest: Duration) -> backon::ExponentialBackoff {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().build()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Returns the token that `source` gave, if a header can carry it.
pub(crate) fn parse_token(source: &str, text: &str) -> Result<String, String> {
    match text.trim() {
        token if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => Err(format!("{source} holds a space, a line break or a character that no token has. Copy it again.")),
    }
}

/// Parses the URL that `source` gave.
pub(crate) fn parse_url(source: &str, text: &str) -> Result<Url, String> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(format!("{source} is not an http or https URL: {text:?}")),
    }
}

/// Whether a service at `origin` may send us, with a token, to `url`.
#[cfg(feature = "daytona")]
pub(crate) fn keeps_secrets(origin: &Url, url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url) || origin.scheme() == "http"
}

/// Appends path segments, each of which stays one segment whatever it holds.
pub(crate) fn join(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Returns a client, built on first use, that follows no redirect and repeats no request by itself.
pub(crate) fn client<'a>(cell: &'a OnceLock<Client>, origin: &Url) -> Result<&'a Client, Failure> {
    if let Some(client) = cell.get() {
        return Ok(client);
    }
    let builder = Client::builder()
        .user_agent(concat!("toolyard/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    let builder = if is_loopback(origin) { builder.no_proxy() } else { builder };
    let client = builder.build().map_err(Failure::unanswered)?;
    Ok(cell.get_or_init(|| client))
}

/// Sends a request whose answer is a stream that lasts.
pub(crate) async fn open(request: RequestBuilder) -> Result<Response, Failure> {
    let answer = async {
        let response = request.send().await.map_err(Failure::unanswered)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let hint = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure::refusal(status, hint, &body(response).await.unwrap_or_default()))
    };
    let silence = || Failure::silence(format_args!("no answer in {} s", REQUEST_TIMEOUT.as_secs()));
    // Without the box, the compiler would go through the whole type of this future again for every caller.
    tokio::time::timeout(REQUEST_TIMEOUT, answer.boxed()).await.unwrap_or_else(|_| Err(silence()))
}

/// Sends a request and decodes its answer. An empty answer counts as `null`.
pub(crate) async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Failure> {
    let response = open(request.timeout(REQUEST_TIMEOUT)).await?;
    let body = body(response).boxed().await?;
    serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(Failure::malformed)
}

async fn body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Failure::unanswered)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(Failure::malformed(format_args!("it is longer than {} MiB", MAX_REPLY_BYTES >> 20)));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        parse_url("the test", text).unwrap()
    }

    #[test]
    fn a_refusal_is_read_from_any_of_its_shapes() {
        let shapes = [r#"{"error":"no"}"#, r#"{"error":{"message":"no"}}"#, r#"{"message":"no","code":"X"}"#, "no\n"];
        for body in shapes {
            assert_eq!(Failure::refusal(400, None, body.as_bytes()).to_string(), "no (HTTP 400)");
        }
        let hint = |body: &str| Failure::refusal(429, Some(9.0), body.as_bytes()).retry_after;
        assert_eq!(hint(r#"{"retry_after_seconds":2}"#), Some(Duration::from_secs(2)));
        assert_eq!(hint("{}"), Some(Duration::from_secs(9)));
        assert_eq!(hint(r#"{"retry_after_seconds":-1e300}"#), None);
    }

    #[test]
    fn a_token_is_trimmed_and_a_garbled_one_is_refused_without_being_shown() {
        assert_eq!(parse_token("KEY", " abc-1\r\n").unwrap(), "abc-1");
        for garbled in ["abc\ndef", "Bearer abc", "\u{201c}abc\u{201d}", " "] {
            assert!(parse_token("KEY", garbled).is_err_and(|error| error.contains("KEY") && !error.contains("abc")));
        }
    }

    #[test]
    fn an_id_cannot_leave_its_path_segment() {
        let joined = join(&url("http://127.0.0.1/api/"), &["sandboxes", "a/../b?c#d"]);
        assert_eq!(joined.as_str(), "http://127.0.0.1/api/sandboxes/a%2F..%2Fb%3Fc%23d");
    }

    #[tokio::test(start_paused = true)]
    async fn retries_back_off_and_end_with_the_budget() {
        let second = Duration::from_secs(1);
        let retry =
            Retry { when: Failure::is_busy, first_pause: second, longest_pause: 4 * second, budget: 12 * second };
        for (status, body, expected) in [
            (503, "", vec![0, 1, 3, 7, 11]),
            (429, r#"{"retry_after_seconds":5}"#, vec![0, 5, 10]),
            (429, r#"{"code":"LIMIT_EXCEEDED"}"#, vec![0]),
            (500, "", vec![0]),
        ] {
            let started = tokio::time::Instant::now();
            let mut attempts = Vec::new();
            let outcome = retry.run(|| {
                attempts.push(started.elapsed().as_secs());
                async { Err::<(), _>(Failure::refusal(status, None, body.as_bytes())) }
            });
            assert_eq!(outcome.await.unwrap_err().status, Some(status));
            assert_eq!(attempts, expected);
        }
    }
}
