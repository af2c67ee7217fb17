//! A sign-in on disk: one private file for each server, shared by every process with the same home.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rmcp::transport::auth::AuthError;
use serde::{Deserialize, Serialize};
use toolyard_protocol::{FileLock, JsonFile};

use crate::text::{fingerprint, plain};

pub(super) const VERSION: u32 = 1;
/// How long before its expiry a token is renewed. A short-lived one is renewed halfway through its life.
const EARLY_SECONDS: u64 = 30;
/// Another holder keeps the lock for at most one exchange with the authorization server.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// The tokens of a sign-in, and what is needed to renew them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Grant {
    pub version: u32,
    /// Tokens go to this address and no other.
    pub url: String,
    /// The refresh token goes to this authorization server and no other.
    pub issuer: Option<String>,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub redirect_uri: String,
    pub scopes: Vec<String>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// Seconds since 1970.
    pub received_at: u64,
    pub expires_in: Option<u64>,
}

impl Grant {
    pub(super) fn is_expiring(&self) -> bool {
        let Some(life) = self.expires_in else { return false };
        let usable_life = life - EARLY_SECONDS.min(life / 2);
        now() >= self.received_at.saturating_add(usable_life)
    }
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

pub(super) struct Store {
    file: JsonFile,
    url: String,
}

impl Store {
    pub(super) fn new(home: &Path, server: &str, url: &str) -> Self {
        let name = format!("{:.64}-{}.json", plain(server), fingerprint(url, 8));
        Self { file: JsonFile::new(home.join("mcp-tokens").join(name), VERSION.into()), url: url.into() }
    }

    /// Reads the sign-in. A file that cannot be used counts as none, and the next sign-in replaces it.
    pub(super) fn load(&self) -> Option<Grant> {
        let grant: Grant = self.file.read().ok()??;
        (grant.version == VERSION && grant.url == self.url).then_some(grant)
    }

    pub(super) fn save(&self, grant: &Grant) -> io::Result<()> {
        self.file.write(grant)
    }

    /// Excludes every other holder, in this process or another, until the lock is dropped.
    pub(super) async fn lock(&self) -> io::Result<FileLock> {
        let file = self.file.clone();
        tokio::task::spawn_blocking(move || file.lock(LOCK_PATIENCE)).await?
    }
}

pub(super) fn storage_error(cause: impl std::fmt::Display) -> AuthError {
    AuthError::CredentialStoreError(format!("the mcp-tokens folder cannot be used: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const URL: &str = "https://mcp.example.com/mcp";

    fn with_file(content: &str) -> (tempfile::TempDir, Store) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::new(home.path(), "../odd name", URL);
        drop(store.file.lock(Duration::ZERO).unwrap());
        std::fs::write(store.file.path(), content).unwrap();
        (home, store)
    }

    #[test]
    fn a_version_1_file_opens_and_is_saved_privately() {
        let (home, store) = with_file(include_str!("../../samples/token-v1.json"));
        let grant = store.load().unwrap();
        assert_eq!((grant.access_token.as_str(), grant.is_expiring()), ("sample-access", true));
        store.save(&grant).unwrap();
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&home.path().join("mcp-tokens")), mode(store.file.path())), (0o700, 0o600));
        assert!(store.load() == Some(grant));
    }

    #[test]
    fn a_damaged_newer_or_foreign_file_is_no_sign_in() {
        let sample = include_str!("../../samples/token-v1.json");
        for content in ["{", &sample.replace("\"version\": 1", "\"version\": 2"), &sample.replace(URL, "https://b/")] {
            let (_home, store) = with_file(content);
            assert!(store.load().is_none(), "{content}");
        }
    }
}
