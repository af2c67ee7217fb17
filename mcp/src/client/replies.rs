//! Makes sense of what an HTTP server sends back, where the SDK would leave a call waiting.

use futures_util::{StreamExt, stream};
use rmcp::ErrorData;
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::StreamableHttpPostResponse as Reply;
use serde_json::{Value, json};

use super::http::HttpError;
use crate::lines;

/// The reply to a POST answers its request, whatever id it bears. A server that refuses one unread gives none.
pub(super) fn addressed(reply: Reply, request: &RequestId) -> Result<Reply, HttpError> {
    Ok(match reply {
        Reply::Json(mut answer, session) => {
            match &mut answer {
                ServerJsonRpcMessage::Response(response) => response.id = request.clone(),
                ServerJsonRpcMessage::Error(refusal) => refusal.id = Some(request.clone()),
                _ => return Err(HttpError::UnexpectedServerResponse("a message that is no answer".into())),
            }
            Reply::Json(answer, session)
        }
        Reply::Sse(events, session) => Reply::Sse(mended(events, Some(request.clone())), session),
        other => other,
    })
}

/// The same events with their messages made readable. An error with no id is taken to answer `request`.
pub(super) fn mended(events: BoxedSseResponse, request: Option<RequestId>) -> BoxedSseResponse {
    let each = events.flat_map(move |event| {
        let Some((original, data)) = event.as_ref().ok().and_then(|event| Some((event, event.data.as_deref()?))) else {
            return stream::iter(vec![event]);
        };
        let replaced = lines::replacement(data.as_bytes());
        let claimed = request.as_ref().and_then(|request| claimed(replaced.as_deref().unwrap_or(data), request));
        let Some(text) = claimed.or(replaced) else { return stream::iter(vec![event]) };
        // One message may span lines, and a batch has become a line for each.
        let is_one = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        let messages = if is_one { vec![text.as_str()] } else { text.lines().collect() };
        stream::iter(Vec::from_iter(messages.into_iter().map(|message| {
            let mut event = original.clone();
            event.data = Some(message.to_owned());
            Ok(event)
        })))
    });
    each.boxed()
}

fn claimed(message: &str, request: &RequestId) -> Option<String> {
    let message = Some(message).filter(|message| message.contains(r#""error""#))?;
    let mut message: Value = serde_json::from_str(message).ok()?;
    (message["error"].is_object() && message["id"].is_null()).then(|| {
        message["id"] = json!(request);
        message.to_string()
    })
}

pub(super) fn refusal(reply: &Result<Reply, HttpError>) -> Option<&ErrorData> {
    match reply {
        Ok(Reply::Json(ServerJsonRpcMessage::Error(refusal), _)) => Some(&refusal.error),
        _ => None,
    }
}

/// Whether these could be the words of a server that has forgotten our session.
pub(super) fn blames_the_session(words: &str) -> bool {
    let words = words.to_lowercase();
    words.contains("session") || words.contains("not initialized")
}

/// Whether it is a 400 whose body blames the session and is no JSON-RPC error.
pub(super) fn is_bad_session(reply: &Result<Reply, HttpError>) -> bool {
    matches!(reply, Err(HttpError::UnexpectedServerResponse(text)) if text.starts_with("HTTP 400") && blames_the_session(text))
}
