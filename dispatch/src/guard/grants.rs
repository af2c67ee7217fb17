//! What people have allowed, for a run or for good, and for whom.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolyard_registry::CallContext;

use super::store::Store;

/// One thing that an answer allows. This is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Grant {
    /// Every command of the class with this key.
    Class(String),
    /// Deleting a path, or anything below it, on one machine.
    Deletion { machine: String, path: PathBuf },
    /// Connecting to `HOST:PORT`.
    Host(String),
}

/// The contents of `approvals.json`: the classes that are allowed for every caller.
#[derive(Default, Serialize, Deserialize)]
struct AllowedClasses {
    allowed: BTreeSet<String>,
}

/// The contents of `grants.json`: all the other answers of "always".
#[derive(Default, Serialize, Deserialize)]
struct StoredGrants {
    grants: BTreeSet<StoredGrant>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct StoredGrant {
    /// The fingerprint of the HTTP client's token. There is none for a caller who needs no token.
    client: Option<String>,
    allows: Grant,
}

fn allowed_classes(home: &Path) -> Store<AllowedClasses> {
    Store::new(home.join("approvals.json"))
}

fn stored_grants(home: &Path) -> Store<StoredGrants> {
    Store::new(home.join("grants.json"))
}

/// Names the HTTP client that a call is made for among those of this run. All other callers are one, and have no name.
pub(super) fn client_in_run(context: &CallContext) -> Option<&str> {
    let agent = context.agent();
    context.client().map(|_| agent.ancestors().last().unwrap_or(agent).id())
}

fn owner_of(context: &CallContext) -> Option<String> {
    context.client().map(|owner| owner.to_string())
}

/// All that one caller is allowed on one machine.
#[derive(Debug, Default)]
pub(super) struct Granted {
    machine: String,
    grants: BTreeSet<Grant>,
}

impl Granted {
    pub(super) fn has(&self, grant: &Grant) -> bool {
        self.grants.contains(grant)
    }

    pub(super) fn covers_deletion(&self, path: &Path) -> bool {
        let grant_for = |path: &Path| Grant::Deletion { machine: self.machine.clone(), path: path.to_owned() };
        !self.grants.is_empty() && path.ancestors().any(|ancestor| self.has(&grant_for(ancestor)))
    }
}

/// The answers that outlast their question.
#[derive(Debug, Default)]
pub(super) struct Grants {
    /// By [`client_in_run`].
    for_run: Mutex<HashMap<Option<String>, RunGrants>>,
    /// Held while the files are read, so that a thousand calls at once take one thread and not hundreds.
    reading: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct RunGrants {
    /// Says whether the HTTP client is still there.
    client: Option<Weak<str>>,
    grants: BTreeSet<Grant>,
}

impl Grants {
    /// What the caller is allowed. A file that cannot be read allows nothing.
    pub(super) async fn of(&self, context: &CallContext, machine: &str) -> Granted {
        let client = client_in_run(context).map(str::to_owned);
        let mut grants = self.for_run.lock().get(&client).map(|run| run.grants.clone()).unwrap_or_default();

        let _turn = self.reading.lock().await;
        let home = context.host().home();
        grants.extend(allowed_classes(home).read_or_ignore().await.allowed.into_iter().map(Grant::Class));
        let owner = owner_of(context);
        let stored = stored_grants(home).read_or_ignore().await.grants;
        grants.extend(stored.into_iter().filter(|stored| stored.client == owner).map(|stored| stored.allows));
        Granted { machine: machine.to_owned(), grants }
    }

    pub(super) fn allow_for_run(&self, context: &CallContext, grants: &[Grant]) {
        let mut for_run = self.for_run.lock();
        for_run.retain(|_, run| run.client.as_ref().is_none_or(|client| client.strong_count() > 0));
        let begin = || RunGrants { client: context.client().map(Arc::downgrade), grants: BTreeSet::new() };
        let run = for_run.entry(client_in_run(context).map(str::to_owned)).or_insert_with(begin);
        run.grants.extend(grants.iter().cloned());
    }

    pub(super) async fn allow_for_good(&self, context: &CallContext, grants: &[Grant]) -> io::Result<()> {
        let client = owner_of(context);
        let mut keys = Vec::new();
        let mut others = Vec::new();
        for grant in grants.iter().cloned() {
            match grant {
                Grant::Class(key) if client.is_none() => keys.push(key),
                allows => others.push(StoredGrant { client: client.clone(), allows }),
            }
        }
        let home = context.host().home();
        if !keys.is_empty() {
            allowed_classes(home).change(|stored| stored.allowed.extend(keys)).await?;
        }
        if !others.is_empty() {
            stored_grants(home).change(|stored| stored.grants.extend(others)).await?;
        }
        Ok(())
    }
}
