//! HTTP requests to a server, with its TLS settings and our OAuth token.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, PingRequest, RequestId};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use url::Url;

use super::replies;
use crate::oauth::Account;
use crate::{ServerSettings, SslVerify, explain};

const MAX_REDIRECTS: usize = 5;

pub(super) type Headers = HashMap<HeaderName, HeaderValue>;
pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

pub(crate) fn url(settings: &ServerSettings) -> Result<Url, String> {
    let url = Url::parse(settings.url.as_deref().ok_or("it has no `url`")?).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or("its `url` is not an http or https address".into())
}

pub(super) fn headers(settings: &ServerSettings) -> Result<Headers, String> {
    let header = |(name, value): (&String, &String)| {
        let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) =
            parsed.ok_or_else(|| format!("the header `{name}` has characters that HTTP forbids"))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    settings.headers.iter().map(header).collect()
}

pub(crate) fn client(settings: &ServerSettings) -> Result<reqwest::Client, String> {
    let read = |path: &String| std::fs::read(path).map_err(|cause| format!("cannot read {path}: {cause}"));
    let url = url(settings)?;
    // Any other redirect would lose the message, or hand our headers to a stranger.
    let redirects = Policy::custom(|hop| {
        let at_home = hop.previous().first().is_some_and(|first| first.origin() == hop.url().origin());
        let keeps_body = matches!(hop.status().as_u16(), 307 | 308);
        if at_home && keeps_body && hop.previous().len() <= MAX_REDIRECTS { hop.follow() } else { hop.stop() }
    });
    // A kept connection that the server has closed would leave us unsure whether a call ran.
    let mut builder = reqwest::Client::builder().redirect(redirects).pool_max_idle_per_host(0);
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder = match &settings.ssl_verify {
        SslVerify::Authorities(path) => {
            let authorities = reqwest::Certificate::from_pem_bundle(&read(path)?).ok().filter(|all| !all.is_empty());
            builder.tls_certs_only(authorities.ok_or_else(|| format!("{path} holds no PEM certificate"))?)
        }
        // Loading the system's authorities is slow, and fails on a machine that has none.
        SslVerify::Enabled(true) if url.scheme() == "http" && settings.client_cert.is_none() => {
            builder.tls_certs_only([])
        }
        SslVerify::Enabled(verify) => builder.tls_danger_accept_invalid_certs(!verify),
    };
    if let Some(certificate) = &settings.client_cert {
        let key = settings.client_key.as_ref().map(read).transpose()?.unwrap_or_default();
        let identity = reqwest::Identity::from_pem(&[read(certificate)?, key].join(&b'\n'));
        builder = builder.identity(identity.map_err(|_| format!("{certificate} needs a PEM certificate and its key"))?);
    }
    builder.build().map_err(|cause| explain(&cause))
}

#[derive(Clone)]
pub(super) struct Http {
    pub client: reqwest::Client,
    /// Absent when the settings have an `Authorization` header of their own.
    pub account: Option<Arc<Account>>,
}

impl Http {
    /// A request that was answered with 401 did not run, so it is sent once more with a renewed token.
    async fn authorized<T, F>(&self, send: impl Fn(Option<String>) -> F) -> Result<T, HttpError>
    where
        F: Future<Output = Result<T, HttpError>>,
    {
        let Some(account) = &self.account else { return send(None).await.map_err(recognize_401) };
        let began = Instant::now();
        let token = account.token(began).await;
        match (send(token.clone()).await.map_err(recognize_401), token) {
            (Err(refusal @ HttpError::AuthRequired(_)), Some(stale)) => match account.renew(stale, began).await? {
                Some(fresh) => send(Some(fresh)).await.map_err(recognize_401),
                None => Err(refusal),
            },
            (outcome, _) => outcome,
        }
    }
}

/// Not every server puts a challenge in its 401.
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
            let (uri, session, headers) = (&uri, &session, &headers);
            self.authorized(move |token| {
                self.client.post_message(uri.clone(), message.clone(), session.clone(), token, headers.clone())
            })
        };
        let ClientJsonRpcMessage::Request(request) = &message else { return post(message).await };
        let id = request.id.clone();
        let reply = post(message).await;
        // Many servers answer a forgotten session with 400, not 404.
        let mut is_forgotten = session.is_some() && replies::is_bad_session(&reply);
        // The SDK hides the status of a JSON-RPC error, and a tool that has run may speak of sessions too.
        // A ping that is refused in the same words tells them apart.
        let refusal = replies::refusal(&reply).filter(|refusal| replies::blames_the_session(&refusal.message)).cloned();
        if session.is_some() && refusal.is_some() {
            let ping = ClientRequest::PingRequest(PingRequest::default());
            let ping = ClientJsonRpcMessage::request(ping, RequestId::String(format!("after-{id}").into()));
            is_forgotten = replies::refusal(&post(ping).await) == refusal.as_ref();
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
