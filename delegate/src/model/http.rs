//! The HTTP client that all wire formats share.

use std::error::Error;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::{Client, StatusCode, Url, redirect};
use serde_json::Value;
use toolyard_protocol::Secrets;

use super::concessions::{Concession, Concessions};
use super::endpoint::Endpoint;
use super::error::{Fault, ModelError};
use super::messages::{Model, Piece, PieceListener, Reply, Request, Stop};
use super::names::is_mistral;
use super::receive::{Body, Failure, receive};
use super::refusal::Refusal;
use super::retry::{self, Hints};
use super::wire::{RequestOptions, or_placeholder};
use crate::settings::{Settings, unless_blank};
use crate::text::one_line;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The longest that a reply may take while its server keeps sending, unless the allowed silence is longer still.
const LONGEST_REPLY: Duration = Duration::from_secs(4 * 3_600);
/// Retries a failure as often as `delegation.max_retries` allows.
const EVERY_RETRY: u32 = u32::MAX;
/// How many times in a row a request has to meet a 500 before its words are believed. A passing fault, such as a
/// "stream error" in a proxy, names a part of the request only by chance.
const ERRORS_THAT_CONVINCE: u32 = 3;

/// A model behind an HTTP endpoint. The client is built on first use, since loading certificates is slow.
pub(super) struct HttpModel {
    endpoint: Endpoint,
    max_tokens: Option<u32>,
    reasoning_effort: Option<String>,
    longest_silence: Duration,
    max_retries: u32,
    client: OnceLock<Result<Client, String>>,
    /// What requests have had to give up so far.
    concessions: Mutex<Concessions>,
    has_been_reached: AtomicBool,
    has_replied: AtomicBool,
}

impl HttpModel {
    pub(super) fn new(endpoint: Endpoint, settings: &Settings) -> Self {
        let mut concessions = Concessions::new();
        if !settings.images {
            concessions.insert(Concession::NoPictures);
        }
        if endpoint.model.as_deref().is_some_and(is_mistral) {
            concessions.insert(Concession::AlternatingRoles);
        }
        Self {
            endpoint,
            max_tokens: settings.max_output_tokens,
            reasoning_effort: unless_blank(&settings.reasoning_effort).map(Into::into),
            longest_silence: Duration::from_secs(settings.request_timeout_seconds),
            max_retries: settings.max_retries,
            client: OnceLock::new(),
            concessions: Mutex::new(concessions),
            has_been_reached: AtomicBool::new(false),
            has_replied: AtomicBool::new(false),
        }
    }

    fn build_client(&self) -> Result<Client, String> {
        // A redirect would carry `x-api-key` to another host.
        let mut builder = Client::builder()
            .redirect(redirect::Policy::none())
            .user_agent(concat!("toolyard/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.endpoint.headers.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(self.longest_silence)
            .timeout(LONGEST_REPLY.max(self.longest_silence));
        if is_loopback(&self.endpoint.url) {
            builder = builder.no_proxy();
            if self.endpoint.url.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build().map_err(|cause| format!("cannot be called: {}", root_cause(&cause)))
    }

    /// Checks that the server is there. Any answer to a GET shows that, and costs no tokens.
    pub(super) async fn reach(&self) -> Result<String, ModelError> {
        let client = self.build_client().map_err(|cause| ModelError::new(self.about_server(&cause)))?;
        let cause = match client.get(self.endpoint.url.clone()).timeout(CONNECT_TIMEOUT).send().await {
            Ok(_) => return Ok(self.about_server("can be reached")),
            Err(cause) => root_cause(&cause),
        };
        Err(ModelError::new(
            self.about_server(&format!("cannot be reached: {cause}. Check that it is running, and --base-url")),
        ))
    }

    fn request_body(&self, request: &Request<'_>, concessions: &Concessions) -> Value {
        let options = RequestOptions {
            url: &self.endpoint.url,
            format: self.endpoint.format,
            model: self.endpoint.model.as_deref(),
            max_tokens: self.max_tokens,
            reasoning_effort: self.reasoning_effort.as_deref(),
            concessions,
        };
        self.endpoint.format.request_body(&options, request)
    }

    /// Sends the request once. Returns the outcome, and what the server's headers say about another try.
    async fn attempt(
        &self,
        client: &Client,
        body: &Value,
        request: &Request<'_>,
        listener: &mut PieceListener<'_>,
    ) -> (Result<Reply, Failure>, Hints) {
        let response = match client.post(self.endpoint.url.clone()).json(body).send().await {
            Ok(response) => response,
            Err(cause) => return (Err(Failure::Transport(cause)), Hints::default()),
        };
        self.has_been_reached.store(true, Ordering::Relaxed);
        let hints = Hints::read(response.headers(), SystemTime::now());
        let format = self.endpoint.format;
        let outcome = receive(response, &mut *format.assembler(), listener).await.and_then(|body| {
            let Body { json, text, was_streamed } = body;
            let reply = format.read_reply(&json, request.messages).ok_or(Failure::NotAReply(text))?;
            if !was_streamed && !reply.text.is_empty() && reply.stop != Stop::Refused {
                listener(Piece::Text(reply.text.clone()));
            }
            Ok(reply)
        });
        (outcome, hints)
    }

    /// Makes the first concession that the refusal calls for and that changes the request. Returns the new body.
    fn concede(
        &self,
        refusal: &Refusal,
        request: &Request<'_>,
        refused_body: &Value,
        concessions: &mut Concessions,
    ) -> Option<Value> {
        let mut candidates: Vec<Concession> = Concession::called_for_by(refusal).collect();
        // If even the first request overflows, the room that it asks for its reply may be what does not fit.
        if refusal.fault() == Fault::Overflow && !self.has_replied.load(Ordering::Relaxed) {
            candidates.push(Concession::ShortReplies);
        }
        for candidate in candidates {
            if !concessions.insert(candidate) {
                continue;
            }
            let body = self.request_body(request, concessions);
            if body != *refused_body {
                tracing::debug!(
                    "trying again with {candidate:?}, since the server said: {}",
                    self.quote(&refusal.detail)
                );
                return Some(body);
            }
            concessions.remove(&candidate);
        }
        None
    }

    /// Tells the user of the new concessions with which a request has succeeded.
    fn warn_of(&self, concessions: &Concessions) {
        let known = self.concessions.lock().clone();
        for warning in concessions.difference(&known).filter_map(|concession| concession.warning()) {
            tracing::warn!("{}", self.about_server(warning));
        }
    }

    /// How many retries a failure deserves.
    fn retries_for(&self, failure: &Failure, hints: Hints) -> u32 {
        match failure {
            // A server that has never answered is more likely mistyped than restarting.
            Failure::Transport(cause) if cause.is_connect() && !self.has_been_reached.load(Ordering::Relaxed) => 2,
            Failure::Transport(cause) if cause.is_timeout() && !cause.is_connect() => 1,
            Failure::Transport(_) | Failure::BrokeOff => EVERY_RETRY,
            Failure::Refused(refusal) if retry::is_worthwhile(refusal, hints) => EVERY_RETRY,
            Failure::Refused(_) | Failure::TooLong { .. } | Failure::NotAReply(_) => 0,
        }
    }

    /// Says what went wrong and what to try, in a sentence with the server as its subject.
    fn describe(&self, failure: &Failure) -> String {
        self.about_server(&match failure {
            Failure::Transport(cause) if cause.is_connect() => {
                format!("cannot be reached: {}. Check that it is running, and --base-url", root_cause(cause))
            }
            Failure::Transport(cause) if cause.is_timeout() => {
                let seconds = self.longest_silence.as_secs();
                format!("was silent for {seconds} s. For a slow model, raise delegation.request_timeout_seconds")
            }
            Failure::Transport(cause) => format!("dropped the connection: {}", root_cause(cause)),
            Failure::BrokeOff => "broke off its reply".into(),
            Failure::TooLong { limit } => format!("sent a reply of more than {} MiB", limit >> 20),
            Failure::NotAReply(text) => {
                format!("sent something other than a reply: {}. Check --base-url and --provider", self.quote(text))
            }
            Failure::Refused(refusal) => {
                let detail = self.quote(&refusal.detail);
                format!(
                    "answered {}: {}{}",
                    refusal.status.as_u16(),
                    detail.trim_end_matches('.'),
                    self.advice(refusal)
                )
            }
        })
    }

    fn advice(&self, refusal: &Refusal) -> String {
        match refusal.status.as_u16() {
            400 | 404 if refusal.mentions(&["v1 responses"]) && !self.endpoint.url.path().ends_with("/responses") => {
                ". Set api_mode = \"responses\" under [delegation]".into()
            }
            400 if refusal.mentions(&["tools array too long"]) => ". Turn tools.tool_search.enabled back on".into(),
            401 | 403 => format!(". Check {}", self.endpoint.provider.key_variable.unwrap_or("delegation.api_key")),
            300..=399 => ". Redirects are not followed; give the final address as --base-url".into(),
            404 | 405 => ". Check --base-url, --model and --provider".into(),
            _ => String::new(),
        }
    }

    /// Shortens a server's words to one line, and masks the key, which some servers echo.
    fn quote(&self, text: &str) -> String {
        let mut secrets = Secrets::default();
        secrets.add("key", self.endpoint.key.as_deref().unwrap_or_default());
        one_line(or_placeholder(&secrets.masked(text)), 500)
    }

    /// Makes a sentence with the server as its subject. The URL's password and query are left out.
    fn about_server(&self, message: &str) -> String {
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
        self.stream(request, &mut |_| {}).await
    }

    async fn stream(&self, request: &Request<'_>, listener: &mut PieceListener<'_>) -> Result<Reply, ModelError> {
        let client = self.client.get_or_init(|| self.build_client()).clone();
        let client = client.map_err(|cause| ModelError::new(self.about_server(&cause)))?;
        let mut concessions = self.concessions.lock().clone();
        let mut body = self.request_body(request, &concessions);
        let mut pauses = retry::pauses();
        let mut retries = 0;
        let mut doubtful_errors = 0;
        // A concession that was made on too little evidence holds for this request alone.
        let mut is_guessing = false;
        loop {
            let (failure, hints) = match self.attempt(&client, &body, request, listener).await {
                (Ok(reply), _) => {
                    self.has_replied.store(true, Ordering::Relaxed);
                    self.warn_of(&concessions);
                    if !is_guessing {
                        self.concessions.lock().extend(concessions);
                    }
                    return Ok(ended_at_stop_sequence(reply, request));
                }
                (Err(failure), hints) => (failure, hints),
            };
            listener(Piece::Restart);
            let is_last_try = retries >= self.retries_for(&failure, hints).min(self.max_retries);
            doubtful_errors = if may_be_passing(&failure) { doubtful_errors + 1 } else { 0 };
            let is_in_doubt = (1..ERRORS_THAT_CONVINCE).contains(&doubtful_errors);
            if let Failure::Refused(refusal) = &failure
                && (is_last_try || !is_in_doubt)
                && let Some(milder) = self.concede(refusal, request, &body, &mut concessions)
            {
                is_guessing |= is_in_doubt;
                body = milder;
                continue;
            }
            let message = self.describe(&failure);
            if is_last_try {
                let tries = if retries > 0 { format!(" (tried {} times)", retries + 1) } else { String::new() };
                return Err(ModelError::of(lasting_fault(&failure), message + &tries));
            }
            let usual_pause = pauses.next().unwrap_or_default();
            let pause = hints.pause.unwrap_or(usual_pause);
            if pause > retry::LONGEST_REQUESTED_PAUSE {
                return Err(ModelError::new(format!("{message}. It asks to be tried again in {} s", pause.as_secs())));
            }
            tracing::warn!("{message}; trying again in {:.1} s", pause.as_secs_f64());
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }
}

/// Whether a failure may be the server's own trouble as well as a refusal of the request's content.
fn may_be_passing(failure: &Failure) -> bool {
    matches!(failure, Failure::Refused(refusal) if refusal.status.is_server_error() && refusal.fault() == Fault::Content)
}

/// What may be wrong with a request whose failure has outlasted its retries.
///
/// A picture does not always get a refusal that says so. A proxy hangs up on a body that is too large while it is still
/// being sent, and a gateway answers 502 for whatever its provider refuses.
fn lasting_fault(failure: &Failure) -> Fault {
    match failure {
        Failure::Refused(refusal) if refusal.status == StatusCode::BAD_GATEWAY => Fault::Content,
        Failure::Refused(refusal) => refusal.fault(),
        Failure::Transport(cause) if !cause.is_connect() && !cause.is_timeout() => Fault::Content,
        Failure::BrokeOff => Fault::Content,
        Failure::Transport(_) | Failure::TooLong { .. } | Failure::NotAReply(_) => Fault::Other,
    }
}

/// Cuts a reply at the first stop sequence, for the models and formats that take none.
fn ended_at_stop_sequence(mut reply: Reply, request: &Request<'_>) -> Reply {
    let sequences = request.stop_sequences.iter().filter(|sequence| !sequence.is_empty());
    if let Some(end) = sequences.filter_map(|sequence| reply.text.find(sequence)).min() {
        reply.text.truncate(end);
        reply.original = None;
        if reply.stop == Stop::Length {
            reply.stop = Stop::Finished;
        }
    }
    reply
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
