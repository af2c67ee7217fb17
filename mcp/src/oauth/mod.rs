//! OAuth for outside servers: signing in, and keeping the token fresh.

mod exchange;
mod login;
mod store;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig, StoredCredentials,
};
use serde_json::json;
use url::Url;

use exchange::Exchange;
pub use login::{Login, LoginError};
use store::{Grant, Store};

use crate::client::{Surroundings, http};
use crate::{ServerSettings, SslVerify, explain, lock};

const EXCHANGE_TIME: Duration = Duration::from_secs(30);

/// Our standing with one server. The file is read for every request, so another process's renewal is seen at once.
pub(crate) struct Account {
    url: Url,
    settings: ServerSettings,
    store: Store,
    around: Surroundings,
    /// When a refresh last failed, and why.
    failure: Mutex<Option<(Instant, String)>>,
}

impl Account {
    /// There is none for a stdio server, or for one whose settings bring their own `Authorization`.
    pub(crate) fn new(server: &str, settings: &ServerSettings, around: &Surroundings) -> Option<Self> {
        if settings.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
            return None;
        }
        let url = http::url(settings).ok()?;
        let store = Store::new(around.host.upgrade()?.home(), server, url.as_str());
        let account =
            Self { url, settings: settings.clone(), store, around: around.clone(), failure: Mutex::default() };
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

    /// The token for a request that began then, renewed first if it is about to expire.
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

    /// A token to use in place of this one, or none if only a new sign-in would help.
    /// All who bring the same stale token share one refresh, and all whose request began before it failed share that.
    pub(crate) async fn renew(self: &Arc<Self>, stale: String, began: Instant) -> Result<Option<String>, AuthError> {
        let account = Arc::clone(self);
        // A refresh token may work only once, so its successor is saved even if the caller has gone.
        let renewal = tokio::time::timeout(EXCHANGE_TIME, async move { account.renew_alone(&stale, began).await });
        match self.around.tasks.spawn(renewal).await {
            Ok(Ok(outcome)) => outcome,
            _ => Err(AuthError::TokenRefreshFailed("the authorization server did not answer in time".into())),
        }
    }

    async fn renew_alone(&self, stale: &str, began: Instant) -> Result<Option<String>, AuthError> {
        let _lock = self.store.lock().await.map_err(storage_error)?;
        let Some(grant) = self.load() else { return Ok(None) };
        if grant.access_token != stale {
            return Ok(Some(grant.access_token));
        }
        if grant.refresh_token.is_none() {
            return Ok(None);
        }
        if let Some((_, reason)) = lock(&self.failure).clone().filter(|(failed, _)| *failed >= began) {
            return Err(AuthError::TokenRefreshFailed(reason));
        }
        self.refresh(grant).await.inspect_err(|cause| {
            let reason =
                if let AuthError::TokenRefreshFailed(reason) = cause { reason.clone() } else { cause.to_string() };
            *lock(&self.failure) = Some((Instant::now(), reason));
        })
    }

    async fn refresh(&self, grant: Grant) -> Result<Option<String>, AuthError> {
        let (mut manager, received) = self.manager().await?;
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

    /// Discovers the authorization server. Tokens that the manager receives go to the second value.
    async fn manager(&self) -> Result<(AuthorizationManager, InMemoryCredentialStore), AuthError> {
        let has_own_tls = self.settings.ssl_verify != SslVerify::Enabled(true) || self.settings.client_cert.is_some();
        let client = has_own_tls.then(|| http::client(&self.settings)).transpose().map_err(AuthError::InternalError)?;
        // The SDK allows private addresses only with a client of its own.
        let mut manager = if self.settings.oauth.allow_private_addresses {
            let mut manager = AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
            client.map(|client| manager.with_client(client)).transpose()?;
            manager
        } else {
            let exchange = client.map_or_else(|| Exchange::filtered(&self.url), |own| Ok(Exchange::unfiltered(own)));
            let exchange = exchange.map_err(|cause| AuthError::InternalError(explain(&cause)))?;
            AuthorizationManager::new_with_oauth_http_client(self.url.clone(), Arc::new(exchange)).await?
        };
        let received = InMemoryCredentialStore::new();
        manager.set_credential_store(received.clone());
        manager.set_metadata(manager.resolve_metadata().await?.metadata);
        Ok((manager, received))
    }

    /// Saves what was received, and returns the access token.
    async fn keep(&self, client: OAuthClientConfig, received: &InMemoryCredentialStore) -> Result<String, AuthError> {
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

    fn load(&self) -> Option<Grant> {
        self.store.load().inspect(|grant| self.mask(grant))
    }

    fn mask(&self, grant: &Grant) {
        let Some(host) = self.around.host.upgrade() else { return };
        for secret in [Some(&grant.access_token), grant.refresh_token.as_ref(), grant.client_secret.as_ref()] {
            let Some(secret) = secret else { continue };
            let mut masked = secret.clone();
            host.secrets().mask_text(&mut masked);
            if masked == *secret {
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

fn storage_error(cause: impl std::fmt::Display) -> AuthError {
    AuthError::CredentialStoreError(format!("the mcp-tokens folder cannot be used: {cause}"))
}
