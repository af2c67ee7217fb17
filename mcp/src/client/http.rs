//! HTTP requests to a server, with its TLS settings and our OAuth token.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, PingRequest, RequestId, ServerJsonRpcMessage};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{AuthRequiredError, StreamableHttpClient, StreamableHttpPostResponse};

use super::failure::HttpError;
use super::{replies, tasks};
use crate::oauth::Account;
use crate::settings::ServerSettings;

pub(super) type Headers = HashMap<HeaderName, HeaderValue>;

/// The headers in a server's settings, marked as sensitive so that no log shows them.
pub(super) fn headers(settings: &ServerSettings) -> Result<Headers, String> {
    let mut headers = Headers::new();
    for (name, value) in &settings.headers {
        let (Ok(parsed_name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim())) else {
            return Err(format!("the header `{name}` has characters that HTTP forbids"));
        };
        value.set_sensitive(true);
        headers.insert(parsed_name, value);
    }
    Ok(headers)
}

/// The client that the SDK's HTTP transport sends through.
#[derive(Clone)]
pub(super) struct Http {
    client: reqwest::Client,
    /// The OAuth sign-in. There is none when the settings have an `Authorization` header of their own.
    account: Option<Arc<Account>>,
    /// Whether the server has answered `initialize` with plain JSON, and not with a stream of events.
    answers_in_json: Arc<AtomicBool>,
}

impl Http {
    pub(super) fn new(client: reqwest::Client, account: Option<Arc<Account>>) -> Self {
        Self { client, account, answers_in_json: Arc::default() }
    }

    /// Asks for a list of tools without the SDK, which would drop from a JSON body what [`tasks`] has to see.
    ///
    /// Returns `None` for any reply but a plain success. The SDK then asks again, and deals with it.
    async fn list_tools(
        &self,
        uri: &str,
        message: &ClientJsonRpcMessage,
        session: Option<&str>,
        headers: &Headers,
    ) -> Option<ServerJsonRpcMessage> {
        let mut request = self.client.post(uri).header(ACCEPT, "text/event-stream, application/json");
        for (name, value) in headers {
            request = request.header(name, value);
        }
        if let Some(session) = session {
            request = request.header("mcp-session-id", session);
        }
        if let Some(account) = &self.account
            && let Some(token) = account.token(Instant::now()).await
        {
            request = request.bearer_auth(token);
        }
        let mut response = request.json(message).send().await.ok()?.error_for_status().ok()?;
        if !response.headers().get(CONTENT_TYPE)?.as_bytes().starts_with(b"application/json") {
            return None;
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok()? {
            body.extend_from_slice(&chunk);
            if body.len() > DEFAULT_MAX_LINE_LENGTH {
                return None;
            }
        }
        let readable = tasks::replacement(&body).map_or(body, String::into_bytes);
        serde_json::from_slice(&readable).ok().filter(|answer| matches!(answer, ServerJsonRpcMessage::Response(_)))
    }

    /// Sends a request with our token. One that gets a 401 did not run, so it is sent once more with a renewed token.
    async fn authorized<T, F>(&self, send: impl Fn(Option<String>) -> F) -> Result<T, HttpError>
    where
        F: Future<Output = Result<T, HttpError>>,
    {
        let Some(account) = &self.account else { return send(None).await.map_err(recognize_401) };
        let began = Instant::now();
        let token = account.token(began).await;
        let outcome = send(token.clone()).await.map_err(recognize_401);
        match (outcome, token) {
            (Err(refusal @ HttpError::AuthRequired(_)), Some(stale)) => match account.renew(stale, began).await? {
                Some(fresh) => send(Some(fresh)).await.map_err(recognize_401),
                None => Err(refusal),
            },
            (outcome, _) => outcome,
        }
    }
}

/// Turns every form of a 401 into `AuthRequired`. The SDK does so only if the server sent a challenge with it.
fn recognize_401(error: HttpError) -> HttpError {
    let unauthorized = match &error {
        HttpError::HttpStatus(failure) => failure.status == 401,
        HttpError::Client(failure) => failure.status().is_some_and(|status| status == 401),
        HttpError::UnexpectedServerResponse(text) => text.starts_with("HTTP 401"),
        _ => false,
    };
    if unauthorized { HttpError::AuthRequired(AuthRequiredError::new("Bearer".into())) } else { error }
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let post = |message: ClientJsonRpcMessage| {
            // The closure below owns the message, and only borrows the rest.
            let uri = &uri;
            let session = &session;
            let headers = &headers;
            self.authorized(move |token| {
                self.client.post_message(uri.clone(), message.clone(), session.clone(), token, headers.clone())
            })
        };
        let ClientJsonRpcMessage::Request(request) = &message else { return post(message).await };
        let id = request.id.clone();
        let is_greeting = matches!(request.request, ClientRequest::InitializeRequest(_));
        if matches!(request.request, ClientRequest::ListToolsRequest(_))
            && self.answers_in_json.load(Ordering::Relaxed)
            && let Some(answer) = self.list_tools(&uri, &message, session.as_deref(), &headers).await
        {
            return replies::addressed(StreamableHttpPostResponse::Json(answer, None), &id);
        }
        let reply = post(message).await;
        if is_greeting {
            self.answers_in_json.store(matches!(reply, Ok(StreamableHttpPostResponse::Json(..))), Ordering::Relaxed);
        }
        // Many servers answer a forgotten session with 400, not 404.
        let mut is_forgotten = session.is_some() && replies::is_bad_session(&reply);
        // The SDK hides the status of a JSON-RPC error, and a tool that has run may speak of sessions too.
        // A ping that is refused in the same words tells them apart.
        if session.is_some()
            && let Some(refusal) = replies::refusal(&reply).cloned()
            && replies::blames_the_session(&refusal.message)
        {
            let ping = ClientRequest::PingRequest(PingRequest::default());
            let ping = ClientJsonRpcMessage::request(ping, RequestId::String(format!("after-{id}").into()));
            let ping_reply = post(ping).await;
            is_forgotten = replies::refusal(&ping_reply) == Some(&refusal);
        }
        // On this error the SDK opens a new session, and sends the request once more.
        if is_forgotten { Err(HttpError::SessionExpired) } else { replies::addressed(reply?, &id) }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.authorized(|token| self.client.delete_session(uri.clone(), session.clone(), token, headers.clone())).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let get =
            |token| self.client.get_stream(uri.clone(), session.clone(), last_event.clone(), token, headers.clone());
        Ok(replies::mended(self.authorized(get).await?, None))
    }
}
