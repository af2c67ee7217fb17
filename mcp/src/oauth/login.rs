//! The authorization-code flow, with a browser on this machine or on any other.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::RawQuery;
use axum::http::StatusCode;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadataResolution, AuthorizationRequest, AuthorizationSession,
    InMemoryCredentialStore, OAuthClientConfig,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;
use url::Url;

use super::account::{Account, Authority};
use super::exchange::EXCHANGE_TIME;
use super::store::storage_error;
use crate::settings::OAuthSettings;
use crate::text::explain;

const SIGN_IN_TIME: Duration = Duration::from_secs(600);
const NO_PKCE: &str = "the authorization server does not say that it supports PKCE, without which a stolen code could \
    be used. If you know that it does, set `oauth.assume_pkce = true` for this server";

/// Why a sign-in did not happen.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoginError {
    /// The settings have no such server.
    #[error("no MCP server is named `{name}`; the settings have {}", listed(known))]
    #[non_exhaustive]
    UnknownServer {
        /// The name that was asked for.
        name: String,
        /// The names there are.
        known: Vec<String>,
    },
    /// Anything else, in words for the user.
    #[error("the sign-in failed: {0}")]
    Failed(String),
}

fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn failed(cause: AuthError) -> LoginError {
    let advice = match cause {
        AuthError::RegistrationFailed(_) => {
            "; register a client by hand and set `oauth.client_id`, or, if the server takes Client ID Metadata \
             Documents, set `oauth.client_metadata_url` to the https address of yours"
        }
        _ => "",
    };
    LoginError::Failed(explain(&cause) + advice)
}

async fn in_time<T>(exchange: impl Future<Output = Result<T, AuthError>>) -> Result<T, LoginError> {
    let late = |_| LoginError::Failed("the authorization server did not answer in time".into());
    timeout(EXCHANGE_TIME, exchange).await.map_err(late)?.map_err(failed)
}

/// A sign-in that waits for the user to visit [`Login::url`].
pub struct Login {
    account: Arc<Account>,
    manager: AuthorizationManager,
    received: InMemoryCredentialStore,
    client: OAuthClientConfig,
    listener: TcpListener,
    url: Url,
}

impl Login {
    pub(crate) async fn begin(account: Arc<Account>) -> Result<Self, LoginError> {
        let port = account.settings.oauth.redirect_port;
        let taken = |cause| LoginError::Failed(format!("cannot listen on port {port} (oauth.redirect_port): {cause}"));
        let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(taken)?;
        let redirect = format!("http://{}/callback", listener.local_addr().map_err(taken)?);
        let settings = &account.settings.oauth;
        let Authority { manager, received, discovery } = in_time(account.discover()).await?;
        if omits_pkce(&discovery) && !settings.assume_pkce {
            return Err(LoginError::Failed(NO_PKCE.into()));
        }
        let Consent { manager, client, url } =
            in_time(prepare_consent(settings, manager, &discovery, &redirect)).await?;
        // The address is handed to a browser, which would open other schemes with other programs.
        if !matches!(url.scheme(), "http" | "https") {
            return Err(LoginError::Failed("the server's sign-in page is not a web address".into()));
        }
        Ok(Self { account, manager, received, client, listener, url })
    }

    /// The page where the user gives consent.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Waits for the browser to come back, and stores the tokens.
    ///
    /// A browser on another machine ends at an address that does not load; `pasted` can bring that address instead.
    pub async fn finish(self, pasted: impl Future<Output = Option<String>>) -> Result<(), LoginError> {
        let state = parameter(self.url.query().unwrap_or_default(), "state").unwrap_or_default();
        let arrival = async {
            tokio::select! {
                query = await_browser(self.listener, state.clone()) => query,
                Some(address) = pasted => query_of(&address).to_owned(),
            }
        };
        let late = |_| LoginError::Failed("nobody completed it within 10 minutes".into());
        let query = timeout(SIGN_IN_TIME, arrival).await.map_err(late)?;
        let code = code_in(&query, &state).map_err(LoginError::Failed)?;
        let issuer = parameter(&query, "iss");
        in_time(async {
            self.manager.exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref()).await?;
            let _lock = self.account.store.lock().await.map_err(storage_error)?;
            self.account.keep(self.client, &self.received).await.map(drop)
        })
        .await
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Login").field("redirect_uri", &self.client.redirect_uri).finish_non_exhaustive()
    }
}

/// Whether published metadata is silent on PKCE, where the SDK would only warn. A server of revision 2025-03-26 need
/// publish no metadata, and has to support PKCE all the same.
fn omits_pkce(discovery: &AuthorizationMetadataResolution) -> bool {
    discovery.source.is_discovered() && discovery.metadata.code_challenge_methods_supported.is_none()
}

fn takes_metadata_documents(discovery: &AuthorizationMetadataResolution) -> bool {
    let claim = discovery.metadata.additional_fields.get("client_id_metadata_document_supported");
    claim.is_some_and(|claim| *claim == true)
}

/// The address of the consent page, and the client that it is for.
struct Consent {
    manager: AuthorizationManager,
    client: OAuthClientConfig,
    url: Url,
}

/// Chooses the client in the order that the protocol gives: one that was registered by hand, then the user's metadata
/// document, and last one that is registered now.
async fn prepare_consent(
    settings: &OAuthSettings,
    mut manager: AuthorizationManager,
    discovery: &AuthorizationMetadataResolution,
    redirect: &str,
) -> Result<Consent, AuthError> {
    let named = manager.select_initial_scopes(&[]).await;
    let scopes: Vec<&str> = match &settings.scope {
        Some(scope) => scope.split_whitespace().collect(),
        None => named.iter().map(String::as_str).collect(),
    };
    let client = match (&settings.client_id, &settings.client_metadata_url) {
        (Some(id), _) => {
            let mut client = OAuthClientConfig::new(id, redirect);
            client.client_secret = settings.client_secret.clone();
            manager.configure_client(client.clone())?;
            client
        }
        (None, Some(document)) if takes_metadata_documents(discovery) => {
            // The SDK checks the document's address only when it opens a session itself.
            let request = AuthorizationRequest::new(redirect).with_scopes(scopes).with_client_metadata_url(document);
            let session = AuthorizationSession::new(manager, request).await.map_err(|(_, cause)| cause)?;
            let client = OAuthClientConfig::new(document, redirect);
            return Ok(Consent { url: session.auth_url.parse()?, manager: session.auth_manager, client });
        }
        (None, _) => {
            manager.register_client(settings.client_name.as_deref().unwrap_or("toolyard"), redirect, &scopes).await?
        }
    };
    let url = manager.get_authorization_url(&scopes).await?.parse()?;
    Ok(Consent { manager, client, url })
}

/// Returns the query of the first visit that belongs to this sign-in. No other visit can end it.
async fn await_browser(listener: TcpListener, state: String) -> String {
    let (arrived, mut arrivals) = mpsc::channel(1);
    let page = move |RawQuery(query): RawQuery| async move {
        let query = query.unwrap_or_default();
        if parameter(&query, "state") != Some(state) {
            return (StatusCode::BAD_REQUEST, "This address does not belong to the sign-in that is waiting.");
        }
        arrived.try_send(query).ok();
        (StatusCode::OK, "toolyard has the answer. You can close this page and return to the terminal.")
    };
    let done = toolyard_registry::CancellationToken::new();
    let router = axum::Router::new().route("/callback", axum::routing::get(page));
    let serving = axum::serve(listener, router).with_graceful_shutdown(done.clone().cancelled_owned());
    let serving = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(serving.into_future()));
    let query = arrivals.recv().await.unwrap_or_default();
    done.cancel();
    timeout(Duration::from_secs(1), serving).await.ok();
    query
}

/// Takes the query out of an address that a person pasted, perhaps in quotes.
fn query_of(address: &str) -> &str {
    let address = address.trim().trim_matches(['"', '\'']);
    let query = address.split_once('?').map_or(address, |(_, query)| query);
    query.split_once('#').map_or(query, |(query, _)| query)
}

fn parameter(query: &str, name: &str) -> Option<String> {
    url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// Takes the authorization code out of the browser's query. The error is worded for the user.
fn code_in(query: &str, state: &str) -> Result<String, String> {
    if parameter(query, "state").as_deref() != Some(state) {
        return Err("that address does not belong to this sign-in; start again, and paste the whole of it".into());
    }
    parameter(query, "code").ok_or_else(|| {
        let reason = parameter(query, "error_description").or_else(|| parameter(query, "error"));
        format!("the server refused: {:?}", reason.as_deref().unwrap_or("no reason given"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_address_must_belong_to_this_sign_in() {
        let code = |address| code_in(query_of(address), "s");
        assert_eq!(code(" 'http://127.0.0.1:1/callback?code=a%2Bb&state=s#_'\r\n"), Ok("a+b".into()));
        assert!(code("http://127.0.0.1:1/callback?code=a&state=other").unwrap_err().contains("does not belong"));
        assert!(code("?error=access_denied&state=s").unwrap_err().contains("access_denied"));
    }
}
