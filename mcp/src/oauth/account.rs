//! The sign-in to one server: its tokens, and their renewal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadataResolution, CredentialStore, InMemoryCredentialStore,
    OAuthClientConfig, StoredCredentials,
};
use serde_json::json;
use url::Url;

use super::exchange::{EXCHANGE_TIME, Exchange};
use super::store::{self, Grant, Store, storage_error};
use crate::http_client;
use crate::settings::{ServerSettings, SslVerify};
use crate::surroundings::Surroundings;
use crate::text::explain;

/// The sign-in to one server. Its file is read for every request, so another process's renewal is seen at once.
pub(crate) struct Account {
    url: Url,
    pub(super) settings: ServerSettings,
    pub(super) store: Store,
    surroundings: Surroundings,
    last_failure: Mutex<Option<FailedRefresh>>,
}

/// An authorization server that has been discovered.
pub(super) struct Authority {
    pub(super) manager: AuthorizationManager,
    /// Where the manager puts new tokens.
    pub(super) received: InMemoryCredentialStore,
    /// What the authorization server says of itself.
    pub(super) discovery: AuthorizationMetadataResolution,
}

#[derive(Clone)]
struct FailedRefresh {
    at: Instant,
    reason: String,
}

impl Account {
    /// Returns `None` for a stdio server, and for one whose settings bring their own `Authorization`.
    pub(crate) fn new(server: &str, settings: &ServerSettings, surroundings: &Surroundings) -> Option<Self> {
        if settings.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
            return None;
        }
        let url = http_client::url(settings).ok()?;
        let host = surroundings.host.upgrade()?;
        let account = Self {
            store: Store::new(host.home(), server, url.as_str()),
            url,
            settings: settings.clone(),
            surroundings: surroundings.clone(),
            last_failure: Mutex::default(),
        };
        // Loading has the tokens masked from the start, also in the results of other tools.
        account.load();
        Some(account)
    }

    pub(crate) fn is_signed_in(&self) -> bool {
        self.load().is_some()
    }

    /// Waits for a sign-in or a renewal, by any process.
    pub(crate) async fn changed(&self, poll: Duration) {
        let before = self.store.load();
        while self.store.load() == before {
            tokio::time::sleep(poll).await;
        }
    }

    /// Returns the token for a request that started at `began`, renewed first if it is about to expire.
    pub(crate) async fn token(self: &Arc<Self>, began: Instant) -> Option<String> {
        let grant = self.load()?;
        if grant.is_expiring() {
            match self.renew(grant.access_token.clone(), began).await {
                Ok(Some(fresh)) => return Some(fresh),
                Ok(None) => {}
                Err(cause) => tracing::warn!("an OAuth token could not be renewed: {cause}"),
            }
        }
        Some(grant.access_token)
    }

    /// Returns a token to use in place of `stale`, or `None` if only a new sign-in would help.
    ///
    /// Callers who bring the same stale token share one refresh. If that fails, every request that `began` before the
    /// failure shares it, and a later one tries again.
    pub(crate) async fn renew(self: &Arc<Self>, stale: String, began: Instant) -> Result<Option<String>, AuthError> {
        let account = Arc::clone(self);
        // A refresh token may work only once, so its successor is saved even if the caller has gone.
        let renewal = tokio::time::timeout(EXCHANGE_TIME, async move { account.renew_alone(&stale, began).await });
        match self.surroundings.tasks.spawn(renewal).await {
            Ok(Ok(outcome)) => outcome,
            _ => Err(AuthError::TokenRefreshFailed("the authorization server did not answer in time".into())),
        }
    }

    /// Renews under the file's lock, which keeps other calls and other processes from spending the same refresh token.
    async fn renew_alone(&self, stale: &str, began: Instant) -> Result<Option<String>, AuthError> {
        let _lock = self.store.lock().await.map_err(storage_error)?;
        let Some(grant) = self.load() else { return Ok(None) };
        if grant.access_token != stale {
            return Ok(Some(grant.access_token));
        }
        if grant.refresh_token.is_none() {
            return Ok(None);
        }
        let last_failure = self.last_failure.lock().clone();
        if let Some(failure) = last_failure
            && failure.at >= began
        {
            return Err(AuthError::TokenRefreshFailed(failure.reason));
        }
        let outcome = self.refresh(grant).await;
        if let Err(cause) = &outcome {
            let reason = match cause {
                AuthError::TokenRefreshFailed(reason) => reason.clone(),
                other => other.to_string(),
            };
            *self.last_failure.lock() = Some(FailedRefresh { at: Instant::now(), reason });
        }
        outcome
    }

    async fn refresh(&self, grant: Grant) -> Result<Option<String>, AuthError> {
        let Authority { mut manager, received, .. } = self.discover().await?;
        let mut client = OAuthClientConfig::new(&grant.client_id, &grant.redirect_uri);
        client.client_secret = self.settings.oauth.client_secret.clone().or(grant.client_secret.clone());
        manager.configure_client(client.clone())?;
        received.save(credentials(&grant)?).await?;
        match manager.refresh_token().await {
            Ok(_) => self.keep(client, &received).await.map(Some),
            Err(AuthError::TokenRefreshRejected(_)) => {
                self.store.save(&Grant { refresh_token: None, ..grant }).map_err(storage_error)?;
                Ok(None)
            }
            Err(AuthError::AuthorizationRequired) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// Finds the authorization server, and prepares the SDK for it.
    pub(super) async fn discover(&self) -> Result<Authority, AuthError> {
        let has_own_tls = self.settings.ssl_verify != SslVerify::Enabled(true) || self.settings.client_cert.is_some();
        let client = if has_own_tls {
            Some(http_client::build(&self.settings).map_err(AuthError::InternalError)?)
        } else {
            None
        };
        // The SDK allows private addresses only with a client of its own.
        let mut manager = if self.settings.oauth.allow_private_addresses {
            let mut manager = AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
            if let Some(client) = client {
                manager.with_client(client)?;
            }
            manager
        } else {
            let exchange = match client {
                Some(client) => Exchange::unfiltered(client),
                None => Exchange::filtered(&self.url).map_err(|cause| AuthError::InternalError(explain(&cause)))?,
            };
            AuthorizationManager::new_with_oauth_http_client(self.url.clone(), Arc::new(exchange)).await?
        };
        let received = InMemoryCredentialStore::new();
        manager.set_credential_store(received.clone());
        let discovery = manager.resolve_metadata().await?;
        manager.set_metadata(discovery.metadata.clone());
        Ok(Authority { manager, received, discovery })
    }

    /// Saves what was received, and returns the access token.
    pub(super) async fn keep(
        &self,
        client: OAuthClientConfig,
        received: &InMemoryCredentialStore,
    ) -> Result<String, AuthError> {
        let received = received.load().await?.ok_or(AuthError::AuthorizationRequired)?;
        let tokens = json!(received.token_response);
        let text = |field: &str| tokens[field].as_str().map(str::to_owned);
        let grant = Grant {
            version: store::VERSION,
            url: self.url.to_string(),
            issuer: received.issuer,
            client_id: client.client_id,
            // A secret that the settings have stays only there.
            client_secret: client.client_secret.filter(|_| self.settings.oauth.client_secret.is_none()),
            redirect_uri: client.redirect_uri,
            scopes: received.granted_scopes,
            access_token: text("access_token").ok_or(AuthError::AuthorizationRequired)?,
            refresh_token: text("refresh_token"),
            received_at: store::now(),
            expires_in: tokens["expires_in"].as_u64(),
        };
        self.mask(&grant);
        self.store.save(&grant).map_err(storage_error)?;
        Ok(grant.access_token)
    }

    /// Reads the stored sign-in, and has its tokens masked.
    fn load(&self) -> Option<Grant> {
        let grant = self.store.load()?;
        self.mask(&grant);
        Some(grant)
    }

    fn mask(&self, grant: &Grant) {
        let Some(host) = self.surroundings.host.upgrade() else { return };
        let secrets = [Some(&grant.access_token), grant.refresh_token.as_ref(), grant.client_secret.as_ref()];
        for secret in secrets.into_iter().flatten() {
            // This runs for every request, and adding a secret copies the host's list.
            let is_masked = host.secrets().masked(secret) != *secret;
            if !is_masked {
                host.add_secret("MCP_OAUTH_TOKEN", secret);
            }
        }
    }
}

fn credentials(grant: &Grant) -> Result<StoredCredentials, AuthError> {
    let tokens =
        json!({"token_type": "bearer", "access_token": grant.access_token, "refresh_token": grant.refresh_token});
    let tokens = serde_json::from_value(tokens).map_err(storage_error)?;
    let credentials = StoredCredentials::new(grant.client_id.clone(), Some(tokens), grant.scopes.clone(), None);
    Ok(credentials.with_issuer(grant.issuer.clone()))
}
