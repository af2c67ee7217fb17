//! A sandbox whose workspace named a user.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::account::{Account, output_of};
use crate::{Backend, Error, Process, SandboxSpec, Settings, SpawnRequest};

/// Where the shells of a user who has no home start, unless a directory was chosen.
const HOMELESS_DIRECTORY: &str = "/tmp";

/// Makes a newly started sandbox run its scripts as the spec's user, if it names one. A failure closes the sandbox.
pub(in crate::pool) async fn with_default_user(
    sandbox: Arc<dyn Backend>,
    spec: &SandboxSpec,
    settings: &Settings,
) -> Result<Arc<dyn Backend>, Error> {
    let Some(user) = &spec.user else { return Ok(sandbox) };
    let switched = switch(&sandbox, user, spec, settings).await;
    if switched.is_err()
        && let Err(cause) = sandbox.close().await
    {
        tracing::warn!(task = spec.task, "a sandbox that has no such user did not close cleanly: {cause}");
    }
    switched
}

async fn switch(
    sandbox: &Arc<dyn Backend>,
    user: &str,
    spec: &SandboxSpec,
    settings: &Settings,
) -> Result<Arc<dyn Backend>, Error> {
    // Only a backend that can switch users may make the directory, since a refusal has to leave nothing behind.
    let can_switch = sandbox.as_user(0).is_some();
    let directory = spec.directory.as_deref().filter(|directory| can_switch && directory.starts_with('/'));
    let account = Account::look_up(&**sandbox, user, directory).await?;
    if account.is_current {
        return Ok(Arc::clone(sandbox));
    }
    let acting = account.backend_in(&**sandbox)?;
    output_of(&*acting, ":".into()).await.map_err(|failure| account.explain(failure))?;
    let has_nowhere_to_start = account.home.is_none() && settings.cwd.is_none();
    Ok(Arc::new(DefaultUser { sandbox: Arc::clone(sandbox), acting, has_nowhere_to_start }))
}

/// Starts scripts with `acting`, and owns `sandbox`, from which further users are derived.
struct DefaultUser {
    sandbox: Arc<dyn Backend>,
    acting: Arc<dyn Backend>,
    has_nowhere_to_start: bool,
}

#[async_trait]
impl Backend for DefaultUser {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        self.acting.spawn(request).await
    }

    fn spawn_deadline(&self) -> Option<Duration> {
        self.acting.spawn_deadline()
    }

    fn as_user(&self, uid: u32) -> Option<Arc<dyn Backend>> {
        self.sandbox.as_user(uid)
    }

    fn start_directory(&self) -> Option<String> {
        self.sandbox.start_directory().or_else(|| self.has_nowhere_to_start.then(|| HOMELESS_DIRECTORY.into()))
    }

    fn has_ended(&self) -> bool {
        self.sandbox.has_ended()
    }

    fn loss(&self) -> Option<Error> {
        self.sandbox.loss()
    }

    fn partial_losses(&self) -> Option<Vec<String>> {
        self.sandbox.partial_losses()
    }

    async fn close(&self) -> Result<(), Error> {
        let acting_closed = self.acting.close().await;
        self.sandbox.close().await.and(acting_closed)
    }
}
