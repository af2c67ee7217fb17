//! The authorization-code flow, with a browser on this machine or on any other.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::RawQuery;
use axum::http::StatusCode;
use rmcp::transport::auth::{AuthError, AuthorizationManager, InMemoryCredentialStore, OAuthClientConfig};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;
use url::Url;

use super::account::Account;
use super::exchange::EXCHANGE_TIME;
use super::store::storage_error;
use crate::text::explain;

const SIGN_IN_TIME: Duration = Duration::from_secs(600);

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
        AuthError::RegistrationFailed(_) => "; register a client by hand and set `oauth.client_id`",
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
        let (mut manager, received) = in_time(account.manager()).await?;
        let (client, url) = in_time(prepare_consent(&account, &mut manager, &redirect)).await?;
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

/// Registers a client unless the settings name one, and makes the address of the consent page.
async fn prepare_consent(
    account: &Account,
    manager: &mut AuthorizationManager,
    redirect: &str,
) -> Result<(OAuthClientConfig, Url), AuthError> {
    let settings = &account.settings.oauth;
    let named = manager.select_initial_scopes(&[]).await;
    let scopes: Vec<&str> = match &settings.scope {
        Some(scope) => scope.split_whitespace().collect(),
        None => named.iter().map(String::as_str).collect(),
    };
    let client = if let Some(id) = &settings.client_id {
        let mut client = OAuthClientConfig::new(id, redirect);
        client.client_secret = settings.client_secret.clone();
        manager.configure_client(client.clone())?;
        client
    } else {
        manager.register_client(settings.client_name.as_deref().unwrap_or("toolyard"), redirect, &scopes).await?
    };
    Ok((client, manager.get_authorization_url(&scopes).await?.parse()?))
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
