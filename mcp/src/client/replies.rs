//! Makes sense of what an HTTP server sends back, where the SDK would leave a call waiting.

use futures_util::{StreamExt, stream};
use rmcp::ErrorData;
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::StreamableHttpPostResponse as Reply;
use serde_json::{Value, json};

use super::failure::HttpError;
use super::tasks;

/// Gives the reply to a POST the id of its request, whatever id it bears. A server that refuses a request unread
/// gives none.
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

/// Makes the messages in a stream of events readable. An error with no id is taken to answer `request`.
pub(super) fn mended(events: BoxedSseResponse, request: Option<RequestId>) -> BoxedSseResponse {
    let mended_events = events.flat_map(move |event| {
        let Ok(original) = &event else { return stream::iter(vec![event]) };
        let Some(messages) = original.data.as_deref().and_then(|data| replacements(data, request.as_ref())) else {
            return stream::iter(vec![event]);
        };
        let mut replaced = Vec::new();
        for message in messages {
            let mut copy = original.clone();
            copy.data = Some(message);
            replaced.push(Ok(copy));
        }
        stream::iter(replaced)
    });
    mended_events.boxed()
}

/// The messages to read in place of an event's data, or `None` if that can stay as it is.
fn replacements(data: &str, request: Option<&RequestId>) -> Option<Vec<String>> {
    let readable = tasks::replacement(data.as_bytes());
    let addressed = request.and_then(|request| addressed_error(readable.as_deref().unwrap_or(data), request));
    let text = addressed.or(readable)?;
    // One message may span lines, whereas a batch has become a line for each of its messages.
    let is_one_message = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
    Some(if is_one_message { vec![text] } else { text.lines().map(String::from).collect() })
}

/// Gives an error that has no id that of `request`. Returns `None` for any other message.
fn addressed_error(message: &str, request: &RequestId) -> Option<String> {
    // Most messages are results, and may be large, so they are not parsed for nothing.
    if !message.contains(r#""error""#) {
        return None;
    }
    let mut message: Value = serde_json::from_str(message).ok()?;
    if !message["error"].is_object() || !message["id"].is_null() {
        return None;
    }
    message["id"] = json!(request);
    Some(message.to_string())
}

/// The JSON-RPC error in a reply, if it is one.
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

/// Whether a reply is a 400 whose body blames the session and is no JSON-RPC error.
pub(super) fn is_bad_session(reply: &Result<Reply, HttpError>) -> bool {
    let Err(HttpError::UnexpectedServerResponse(text)) = reply else { return false };
    text.starts_with("HTTP 400") && blames_the_session(text)
}
