//! A sign-in on disk: one private file for each server, shared by every process with the same home.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::client::names;
use crate::fingerprint;

pub(super) const VERSION: u32 = 1;
const EARLY_SECONDS: u64 = 30;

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
        let due = |life: u64| self.received_at.saturating_add(life - EARLY_SECONDS.min(life / 2));
        self.expires_in.is_some_and(|life| now() >= due(life))
    }
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

pub(super) struct Store {
    folder: PathBuf,
    path: PathBuf,
    url: String,
}

impl Store {
    pub(super) fn new(home: &Path, server: &str, url: &str) -> Self {
        let folder = home.join("mcp-tokens");
        let path = folder.join(format!("{:.64}-{}.json", names::plain(server), fingerprint(url, 8)));
        Self { folder, path, url: url.into() }
    }

    /// A file that cannot be used counts as no sign-in, and the next one replaces it.
    pub(super) fn load(&self) -> Option<Grant> {
        let grant = serde_json::from_slice::<Grant>(&std::fs::read(&self.path).ok()?).ok();
        grant.filter(|grant| grant.version == VERSION && grant.url == self.url)
    }

    pub(super) fn save(&self, grant: &Grant) -> io::Result<()> {
        self.make_folder()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&serde_json::to_vec_pretty(grant)?)?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        Ok(())
    }

    /// Excludes every other holder, in this process or another, until the file is dropped.
    pub(super) async fn lock(&self) -> io::Result<File> {
        self.make_folder()?;
        let file = File::options().create(true).append(true).mode(0o600).open(self.path.with_extension("lock"))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
        }
    }

    fn make_folder(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const URL: &str = "https://mcp.example.com/mcp";

    fn with_file(content: &str) -> (tempfile::TempDir, Store) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::new(home.path(), "../odd name", URL);
        store.make_folder().unwrap();
        std::fs::write(&store.path, content).unwrap();
        (home, store)
    }

    #[test]
    fn a_version_1_file_opens_and_is_saved_privately() {
        let (home, store) = with_file(include_str!("../../samples/token-v1.json"));
        let grant = store.load().unwrap();
        assert_eq!((grant.access_token.as_str(), grant.is_expiring()), ("sample-access", true));
        store.save(&grant).unwrap();
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&home.path().join("mcp-tokens")), mode(&store.path)), (0o700, 0o600));
        assert!(store.load() == Some(grant));
    }

    #[test]
    fn a_damaged_newer_or_foreign_file_is_no_sign_in() {
        let sample = include_str!("../../samples/token-v1.json");
        for content in ["{", &sample.replace("\"version\": 1", "\"version\": 2"), &sample.replace(URL, "https://b/")] {
            assert!(with_file(content).1.load().is_none(), "{content}");
        }
    }
}
