//! Which bearer token a request came with.

use axum::http::request::Parts;
use rmcp::RoleServer;
use rmcp::service::RequestContext;

/// The position of a request's token among the server's tokens. It travels in the extensions of the HTTP request.
#[derive(Clone, Copy)]
pub(super) struct TokenIndex(pub usize);

/// The position of the token that a request came with. Over stdio there is one client, and it counts as the first.
pub(super) fn token_of(request: &RequestContext<RoleServer>) -> usize {
    let http_request = request.extensions.get::<Parts>();
    match http_request.and_then(|parts| parts.extensions.get()) {
        Some(TokenIndex(index)) => *index,
        None => 0,
    }
}
