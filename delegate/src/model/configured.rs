//! Makes the client for the model that the settings name.

use std::sync::Arc;

use toolyard_registry::Host;

use super::endpoint::{self, NO_MODEL};
use super::error::ModelError;
use super::http::HttpModel;
use super::messages::Model;
use crate::settings::Settings;

/// Returns the host's model, or else a client for the one in the host's [`Settings`]. No server is contacted.
pub fn configured(host: &Host) -> Result<Arc<dyn Model>, ModelError> {
    if let Some(model) = host.service() {
        return Ok(model);
    }
    let settings: Settings = host.service().ok_or_else(|| ModelError::new(NO_MODEL))?;
    from_settings(&settings, host)
}

/// Makes a client for the model that `settings` name, and has the host mask its key.
pub(crate) fn from_settings(settings: &Settings, host: &Host) -> Result<Arc<dyn Model>, ModelError> {
    if let Some(key) = &settings.api_key {
        host.add_secret("delegation.api_key", key.trim());
    }
    settings.check().map_err(ModelError::new)?;
    let endpoint = endpoint::resolve(settings, host).map_err(ModelError::new)?;
    Ok(Arc::new(HttpModel::new(endpoint, settings)))
}

/// Checks that the model server which the user has named can be reached, and describes what was found.
///
/// Returns `None` if the user has named no server: a provider's default address is never contacted for a check.
pub async fn reach_own_server(host: &Host) -> Option<Result<String, ModelError>> {
    let settings: Settings = host.service()?;
    let endpoint = endpoint::resolve(&settings, host).ok()?;
    if !endpoint.is_chosen {
        return None;
    }
    Some(HttpModel::new(endpoint, &settings).reach().await)
}
