//! The routes `/health` and `/metrics`.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::metrics::CONTENT_TYPE;
use super::shared::Shared;
use super::workspaces::Workspaces;

/// Says whether the server takes calls. It asks no backend, since restarting the server would not mend one.
pub(super) fn health(shared: &Shared) -> Response {
    if shared.draining.is_cancelled() || shared.stop().is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "draining"}))).into_response();
    }
    Json(json!({"status": "ok"})).into_response()
}

pub(super) fn metrics(shared: &Shared) -> Response {
    let workspaces = shared.workspaces.as_ref().map_or(0, Workspaces::count);
    let opened = shared.context.host().workspaces();
    let text = shared.metrics.as_ref().map(|metrics| metrics.render(workspaces, &opened));
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], text.unwrap_or_default()).into_response()
}
