//! Sets up the command guard.

use std::sync::Arc;

use toolyard_dispatch::guard::Guard;
use toolyard_registry::{BoxError, CommandGuard, Host};

use crate::Settings;

/// A guard that the embedding program supplied stays in place.
pub(crate) fn install(host: &Arc<Host>, settings: &Settings) -> Result<(), BoxError> {
    if host.service::<Arc<dyn CommandGuard>>().is_none() {
        host.provide::<Arc<dyn CommandGuard>>(Arc::new(Guard::new(&settings.approvals, &settings.command_allowlist)?));
    }
    Ok(())
}
