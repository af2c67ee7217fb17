//! Sets up sub-agents and the conversation store.

use std::sync::Arc;

use toolyard_registry::{BoxError, Host};

use crate::Settings;

pub(crate) fn install(_host: &Arc<Host>, _settings: &Settings) -> Result<(), BoxError> {
    Ok(())
}
