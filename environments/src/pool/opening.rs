//! Opens environments: guards a connected backend against a crash, and logs in.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::pool::environment::{Environment, Lease};
use crate::reaper::Reapers;
use crate::shell::login::log_in;
use crate::{Backend, Capabilities, Error, SandboxSpec, Setup};

/// Opens the environments of one pool, and holds what they share.
pub(crate) struct Opener {
    capabilities: Capabilities,
    setup: Arc<Setup>,
    reapers: Reapers,
}

impl Opener {
    pub(crate) fn new(capabilities: Capabilities, setup: Arc<Setup>) -> Self {
        Self { capabilities, reapers: Reapers::new(capabilities, &setup.settings), setup }
    }

    /// Makes an environment of a backend, which is closed if that fails. The environment refuses new commands once
    /// `retired` is cancelled. Run this in a task of its own: a future that is dropped halfway closes nothing.
    pub(crate) async fn open(
        &self,
        backend: Arc<dyn Backend>,
        spec: &SandboxSpec,
        retired: &CancellationToken,
    ) -> Result<Lease, Error> {
        let reaper = self.reapers.reaper_for(&backend, &spec.task);
        let environment = Environment::new(spec, &self.setup, backend, self.capabilities, reaper, retired);
        let lease = Lease::new(Arc::new(environment));
        // Each of these opens a connection of its own, so they run side by side.
        let guarded = async {
            lease.closing.run_until_cancelled(lease.reaper.guard_against_crash()).await;
            Ok(())
        };
        match tokio::try_join!(guarded, log_in(&lease)) {
            Ok(((), login)) => lease.set_login(login),
            Err(cause) => {
                lease.environment().close().await;
                return Err(cause);
            }
        }
        Ok(lease)
    }
}
