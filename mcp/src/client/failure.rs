//! Why a connection or a request failed, in words for the user.

use std::error::Error;
use std::io;

use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use toolyard_protocol::Secrets;

use super::scan;
use super::server::Server;
use crate::text::explain;

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

#[derive(Clone)]
pub(super) enum Failure {
    /// The server wants a sign-in, or another credential.
    Unauthorized,
    /// Another era or transport would fare no better.
    Final(String),
    /// The server took our probe for the newest era late, and will now speak no other.
    OnlyStateless,
    /// The greeting failed, and another era or transport may succeed.
    Handshake(String),
}

impl Failure {
    /// Says what went wrong, in a clause whose subject is the server. Secrets are masked before it is cut.
    pub(super) fn reason(&self, server: &Server, secrets: &Secrets) -> String {
        match self {
            Self::Unauthorized if server.account.is_none() => "it does not accept the `Authorization` header".into(),
            Self::Unauthorized => format!("it needs a sign-in; run `toolyard mcp login {}`", server.name),
            Self::OnlyStateless => "it refuses this protocol revision; check the `protocol` setting".into(),
            Self::Final(reason) | Self::Handshake(reason) => scan::excerpt(&secrets.masked(reason)),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            error if error.is_authorization_required() => Self::Unauthorized,
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => Self::from(*fallback),
            ClientInitializeError::JsonRpcError(refusal) if refusal.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION => {
                Self::OnlyStateless
            }
            ClientInitializeError::TransportError { error, .. } => Self::Handshake(explain_transport(&*error.error)),
            ClientInitializeError::ConnectionClosed(_) => Self::Handshake("it hung up before it answered".into()),
            other => Self::Handshake(explain(&other)),
        }
    }
}

impl From<&ServiceError> for Failure {
    fn from(error: &ServiceError) -> Self {
        match error {
            error if error.is_authorization_required() => Self::Unauthorized,
            ServiceError::TransportSend(error) => Self::Final(explain_transport(&*error.error)),
            ServiceError::ResponseTooLarge { .. } => {
                Self::Final(format!("it is over the limit of {} MiB", DEFAULT_MAX_LINE_LENGTH >> 20))
            }
            other => Self::Final(explain(other)),
        }
    }
}

/// Returns the HTTP transport's error if the request certainly never reached a tool.
pub(super) fn turned_away(error: &ServiceError) -> Option<&HttpError> {
    let ServiceError::TransportSend(error) = error else { return None };
    let cause: &HttpError = error.error.downcast_ref()?;
    let never_arrived = match cause {
        HttpError::Client(cause) => cause.is_connect(),
        HttpError::Auth(_) | HttpError::InsufficientScope(_) => true,
        HttpError::SessionExpired | HttpError::ReinitializationFailed(_) => true,
        _ => false,
    };
    never_arrived.then_some(cause)
}

/// Describes a transport's error without the parts of an address that may be secret.
pub(super) fn explain_transport(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref() {
        // The path and the query of an address often hold a credential.
        Some(HttpError::Client(cause)) => match cause.url() {
            Some(url) => explain(cause).replace(url.as_str(), &url.origin().ascii_serialization()),
            None => explain(cause),
        },
        Some(HttpError::SessionExpired) => "it does not know our session".into(),
        Some(HttpError::InsufficientScope(refusal)) => format!(
            "the sign-in lacks a scope; add {:?} to `oauth.scope`, and sign in again",
            refusal.required_scope.as_deref().unwrap_or("it")
        ),
        _ if error.downcast_ref().is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe) => {
            "it hung up".into()
        }
        _ => explain(error),
    }
}
