//! The HTTP client that both wire formats share.

use std::error::Error;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use reqwest::{Client, Response, StatusCode, Url, redirect};
use serde_json::Value;

use super::endpoint::{self, Endpoint, Format};
use super::{Model, ModelError, Reply, Request, anthropic, body, chat, retry};
use crate::Settings;
use crate::text::one_line;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 16 << 20;

pub(super) struct HttpModel {
    pub(super) endpoint: Endpoint,
    pub(super) max_tokens: Option<u32>,
    pub(super) reasoning_effort: Option<String>,
    timeout: Duration,
    max_retries: u32,
    client: OnceLock<Result<Client, String>>,
    has_answered: AtomicBool,
}

/// One failed attempt.
struct Failure {
    message: String,
    /// How many retries this kind of failure deserves.
    retries: u32,
    requested_pause: Option<Duration>,
}

impl Failure {
    fn lasting(message: String) -> Self {
        Self { message, retries: 0, requested_pause: None }
    }
}

impl HttpModel {
    pub(super) fn new(endpoint: Endpoint, settings: &Settings) -> Self {
        Self {
            endpoint,
            max_tokens: settings.max_output_tokens,
            reasoning_effort: endpoint::given(&settings.reasoning_effort).map(Into::into),
            timeout: Duration::from_secs(settings.request_timeout_seconds),
            max_retries: settings.max_retries,
            client: OnceLock::new(),
            has_answered: AtomicBool::new(false),
        }
    }

    fn build_client(&self) -> Result<Client, String> {
        // A redirect would carry `x-api-key` to another host.
        let mut builder = Client::builder()
            .redirect(redirect::Policy::none())
            .user_agent(concat!("toolyard/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.endpoint.headers.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(self.timeout);
        if is_loopback(&self.endpoint.url) {
            builder = builder.no_proxy();
            if self.endpoint.url.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build().map_err(|cause| format!("cannot be called: {}", root_cause(&cause)))
    }

    /// Any answer to a GET shows that the server is there, and costs no tokens.
    pub(super) async fn reach(&self) -> Result<String, ModelError> {
        let client = self.build_client().map_err(|cause| ModelError(self.blame(&cause)))?;
        let cause = match client.get(self.endpoint.url.clone()).timeout(CONNECT_TIMEOUT).send().await {
            Ok(_) => return Ok(self.blame("can be reached")),
            Err(cause) => root_cause(&cause),
        };
        Err(ModelError(self.blame(&format!("cannot be reached: {cause}. Check that it is running, and --base-url"))))
    }

    async fn attempt(&self, body: &Value, request: &Request<'_>) -> Result<Reply, Failure> {
        let client = self.client.get_or_init(|| self.build_client()).clone().map_err(Failure::lasting)?;
        let sent = client.post(self.endpoint.url.clone()).json(body).send().await;
        let response = sent.map_err(|cause| self.transport_failure(&cause))?;
        self.has_answered.store(true, Ordering::Relaxed);
        let (status, requested_pause) =
            (response.status(), retry::requested_pause(response.headers(), SystemTime::now()));
        let text = self.read_body(response).await?;
        let json = match body::parse(&text) {
            // A gateway sends its 200 early, and can only break off when the upstream then fails.
            Err(cause) if cause.is_eof() && status.is_success() => {
                return Err(Failure { message: "broke off its reply".into(), retries: u32::MAX, requested_pause });
            }
            parsed => parsed.unwrap_or_default(),
        };
        let failure = if status.is_success() { body::failure_within(&json) } else { Some((status, &json)) };
        if let Some((status, report)) = failure {
            return Err(Failure { requested_pause, ..self.refusal(status, report, &text) });
        }
        let reply = match self.endpoint.format {
            Format::Chat => chat::read_reply(&json, request.messages),
            Format::Anthropic => anthropic::read_reply(&json, request.messages),
        };
        reply.ok_or_else(|| {
            let quoted = self.quote(&text);
            Failure::lasting(format!("sent something other than a reply: {quoted}. Check --base-url and --provider"))
        })
    }

    async fn read_body(&self, mut response: Response) -> Result<String, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|cause| self.transport_failure(&cause))? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(Failure::lasting(format!("sent a reply of more than {} MiB", MAX_REPLY_BYTES >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&body).trim_start_matches('\u{feff}').to_owned())
    }

    fn transport_failure(&self, cause: &reqwest::Error) -> Failure {
        let (message, retries) = if cause.is_connect() {
            // A server that has never answered is more likely mistyped than restarting.
            let retries = if self.has_answered.load(Ordering::Relaxed) { u32::MAX } else { 2 };
            (format!("cannot be reached: {}. Check that it is running, and --base-url", root_cause(cause)), retries)
        } else if cause.is_timeout() {
            let seconds = self.timeout.as_secs();
            (format!("gave no reply in {seconds} s. For a slow model, raise delegation.request_timeout_seconds"), 1)
        } else {
            (format!("dropped the connection: {}", root_cause(cause)), u32::MAX)
        };
        Failure { message, retries, requested_pause: None }
    }

    fn refusal(&self, status: StatusCode, json: &Value, text: &str) -> Failure {
        let places = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]];
        let detail = self.quote(places.into_iter().find_map(Value::as_str).unwrap_or(text));
        let advice = match status.as_u16() {
            401 | 403 => format!(". Check {}", self.endpoint.provider.key_variable.unwrap_or("delegation.api_key")),
            300..=399 => ". Redirects are not followed; give the final address as --base-url".into(),
            404 | 405 => ". Check --base-url, --model and --provider".into(),
            _ => String::new(),
        };
        let transient = retry::is_transient(status) && json["error"]["code"] != "insufficient_quota";
        Failure {
            message: format!("answered {}: {}{advice}", status.as_u16(), detail.trim_end_matches('.')),
            retries: if transient { u32::MAX } else { 0 },
            requested_pause: None,
        }
    }

    /// A server's words, without the key that some of them echo.
    fn quote(&self, text: &str) -> String {
        let mut secrets = toolyard_protocol::Secrets::default();
        secrets.add("key", self.endpoint.key.as_deref().unwrap_or_default());
        let mut text = text.to_owned();
        secrets.mask_text(&mut text);
        one_line(super::or_placeholder(&text), 500)
    }

    /// Names the server without its URL's password or query.
    fn blame(&self, message: &str) -> String {
        let url = &self.endpoint.url;
        format!("the model server at {}{} {message}", url.origin().ascii_serialization(), url.path())
    }
}

#[async_trait]
impl Model for HttpModel {
    fn name(&self) -> &str {
        self.endpoint.model.as_deref().unwrap_or("default")
    }

    async fn complete(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let mut body = match self.endpoint.format {
            Format::Chat => chat::request_body(self, request),
            Format::Anthropic => anthropic::request_body(self, request),
        };
        if let Value::Object(fields) = &mut body {
            fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
        }
        let mut retries = 0;
        loop {
            let failure = match self.attempt(&body, request).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let message = self.blame(&failure.message);
            if retries >= failure.retries.min(self.max_retries) {
                let tries = if retries > 0 { format!(" (tried {} times)", retries + 1) } else { String::new() };
                return Err(ModelError(message + &tries));
            }
            let pause = failure.requested_pause.unwrap_or_else(|| retry::backoff(retries));
            if pause > retry::LONGEST_REQUESTED_PAUSE {
                return Err(ModelError(format!("{message}. It asks to be tried again in {} s", pause.as_secs())));
            }
            tracing::warn!("{message}; trying again in {:.1} s", pause.as_secs_f64());
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
