//! The HTTP+SSE transport of revision 2024-11-05: one stream from the server, and a POST for each message to it.

use std::sync::Arc;

use futures_util::StreamExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::StreamableHttpClient;
use url::Url;

use super::failure::HttpError;
use super::http::{Headers, Http};
use super::replies;

pub(super) struct Sse {
    http: Http,
    headers: Headers,
    endpoint: Arc<str>,
    events: BoxedSseResponse,
}

impl Sse {
    pub(super) async fn open(http: Http, url: &Url, headers: Headers) -> Result<Self, HttpError> {
        let mut events = http.get_stream(url.as_str().into(), None, None, None, headers.clone()).await?;
        let named = loop {
            let event = events.next().await.ok_or(HttpError::UnexpectedEndOfStream)??;
            if event.event.as_deref() == Some("endpoint") {
                break event.data.unwrap_or_default();
            }
        };
        // Our headers and token go to the endpoint, so it must be the same server.
        let endpoint = url.join(named.trim()).ok().filter(|endpoint| endpoint.origin() == url.origin());
        let elsewhere = HttpError::UnexpectedServerResponse("its message endpoint is on another origin".into());
        Ok(Self { http, headers, endpoint: endpoint.ok_or(elsewhere)?.as_str().into(), events })
    }
}

impl Transport<RoleClient> for Sse {
    type Error = HttpError;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let http = self.http.clone();
        let endpoint = Arc::clone(&self.endpoint);
        let headers = self.headers.clone();
        async move {
            let reply = http.post_message(endpoint, message, None, None, headers).await;
            // No answer will follow on the stream.
            if let Some(refusal) = replies::refusal(&reply) {
                return Err(HttpError::UnexpectedServerResponse(refusal.message.clone()));
            }
            match reply {
                // Some servers acknowledge with a 200 and a word, and the answer is on the stream anyway.
                Ok(_) | Err(HttpError::UnexpectedContentType(_)) => Ok(()),
                Err(cause) => Err(cause),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if !matches!(event.event.as_deref(), None | Some("message")) {
                continue;
            }
            let Some(data) = event.data else { continue };
            match serde_json::from_str(&data) {
                Ok(message) => return Some(message),
                Err(cause) => tracing::warn!("an MCP server sent an event that is no message: {cause}"),
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
