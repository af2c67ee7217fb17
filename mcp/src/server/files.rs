//! The route `/files`, which streams a request's body into a sandbox, or a sandbox's file into the answer.
//!
//! Each request is a call of `workspace_upload` or `workspace_download`, so it meets the same scope, hooks and
//! observers as any other.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, Request};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};
use toolyard_protocol::{ErrorKind, ToolError, ToolOutput};
use toolyard_registry::CallStream;

use super::invocation::{Invocation, Placement};
use super::shared::Shared;
use super::workspaces::Client;

const UPLOAD: &str = "workspace_upload";
const DOWNLOAD: &str = "workspace_download";
/// The header that has a downloaded file's permissions, in octal.
const MODE_HEADER: &str = "toolyard-mode";
const BUFFER_BYTES: usize = 256 << 10;
/// How long the rest of a refused upload is read. A client that is still sending would not see the refusal.
const DISCARD_TIME: Duration = Duration::from_secs(30);

pub(super) async fn answer(shared: &Shared, token: usize, request: Request) -> Response {
    if shared.workspace_tools.as_ref().and_then(|tools| tools.harness_entry(UPLOAD)).is_none() {
        return (StatusCode::NOT_FOUND, "Start the server with --workspaces to move files.\n").into_response();
    }
    let query = match Query::<BTreeMap<String, String>>::try_from_uri(request.uri()) {
        Ok(Query(query)) => query,
        Err(rejection) => return rejection.into_response(),
    };
    // Dispatch turns each value into the type that the tool's schema asks for.
    let arguments = query.into_iter().map(|(name, value)| (name, Value::String(value))).collect();
    let invoke =
        |tool| Invocation::new(shared, Client { token, session: None }, tool, arguments, Placement::ByArgument);
    match *request.method() {
        Method::PUT => upload(shared, invoke(UPLOAD), request.into_body()).await,
        Method::GET => download(shared, invoke(DOWNLOAD)).await,
        _ => (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, PUT")]).into_response(),
    }
}

async fn upload(shared: &Shared, invocation: Invocation, body: Body) -> Response {
    let body = Arc::new(Mutex::new(body.into_data_stream().map_err(io::Error::other).fuse()));
    let rest_of_body = || {
        let body = Arc::clone(&body);
        stream::poll_fn(move |task| body.lock().poll_next_unpin(task))
    };
    let context = invocation.caller().with_stream(CallStream::Input(Box::new(StreamReader::new(rest_of_body()))));
    let output = shared.tasks.track_future(invocation.run(context)).await;
    if output.is_error() {
        _ = timeout(DISCARD_TIME, rest_of_body().try_for_each(|_| async { Ok(()) })).await;
    }
    as_json(output)
}

async fn download(shared: &Shared, invocation: Invocation) -> Response {
    let (writer, reader) = tokio::io::duplex(BUFFER_BYTES);
    let (begun, has_begun) = oneshot::channel();
    let caller = invocation.caller();
    let cancellation = caller.cancellation().child_token();
    let stream = CallStream::Output { body: Box::new(writer), begun };
    let call = shared.tasks.spawn(invocation.run(caller.with_cancellation(cancellation.clone()).with_stream(stream)));
    let cancel_if_the_client_leaves = cancellation.drop_guard();
    let output = async move {
        let ended = call.await;
        drop(cancel_if_the_client_leaves);
        ended.unwrap_or_else(|panic| ToolError::from_source(ErrorKind::Crashed, panic).into())
    };
    let Ok(mode) = has_begun.await else { return as_json(output.await) };

    // An error in the body cuts the connection, which is all that can tell of a failure once the status has been sent.
    let verdict = stream::once(output).filter_map(|output| async move { Some(Err(io::Error::other(output.error()?))) });
    let body = Body::from_stream(ReaderStream::with_capacity(reader, BUFFER_BYTES).chain(verdict));
    let content_type = if mode.is_some() { "application/octet-stream" } else { "application/x-tar" };
    let mut response = ([(header::CONTENT_TYPE, content_type)], body).into_response();
    if let Some(Ok(mode)) = mode.map(|mode| HeaderValue::try_from(format!("{mode:o}"))) {
        response.headers_mut().insert(MODE_HEADER, mode);
    }
    response
}

fn as_json(output: ToolOutput) -> Response {
    let status = match output.error_kind() {
        None => StatusCode::OK,
        Some(ErrorKind::InvalidArguments | ErrorKind::Unsupported) => StatusCode::BAD_REQUEST,
        Some(ErrorKind::PermissionDenied | ErrorKind::Blocked | ErrorKind::OutOfScope) => StatusCode::FORBIDDEN,
        Some(ErrorKind::NotFound) => StatusCode::NOT_FOUND,
        Some(ErrorKind::Conflict) => StatusCode::CONFLICT,
        Some(ErrorKind::Lost) => StatusCode::GONE,
        Some(ErrorKind::Unavailable | ErrorKind::Cancelled) => StatusCode::SERVICE_UNAVAILABLE,
        Some(ErrorKind::TimedOut) => StatusCode::GATEWAY_TIMEOUT,
        Some(ErrorKind::Crashed) => StatusCode::INTERNAL_SERVER_ERROR,
        Some(_) => StatusCode::UNPROCESSABLE_ENTITY,
    };
    (status, Json(output.value)).into_response()
}
