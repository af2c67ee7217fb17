//! What all the outside servers of one runtime share.

use std::sync::{Arc, Weak};

use tokio_util::task::TaskTracker;
use toolyard_protocol::Secrets;
use toolyard_registry::{CancellationToken, Host};

/// The host of a runtime's outside servers, and the owner of the tasks that work for them.
#[derive(Clone)]
pub(crate) struct Surroundings {
    /// The host owns the servers, so they must not keep it alive.
    pub host: Weak<Host>,
    /// Shutdown waits for these tasks.
    pub tasks: TaskTracker,
    /// Cancelled when the servers are to end.
    pub stop: CancellationToken,
}

impl Surroundings {
    pub(crate) fn new(host: &Arc<Host>) -> Self {
        Self { host: Arc::downgrade(host), tasks: TaskTracker::new(), stop: CancellationToken::new() }
    }

    /// The host's secrets. Once the host is gone there are none, and nobody is left to be shown a text.
    pub(crate) fn secrets(&self) -> Arc<Secrets> {
        self.host.upgrade().map(|host| host.secrets()).unwrap_or_default()
    }
}
