//! Finds the store and the settings with which a host's agents are recorded.

use std::sync::Arc;

use toolyard_registry::Host;

use super::sqlite::SqliteStore;
use super::store::ConversationStore;
use crate::settings::ConversationSettings;

/// Returns the host's store. A host that has none gets the SQLite one in its home folder, which opens on first use.
pub fn store(host: &Host) -> Arc<dyn ConversationStore> {
    let settings = settings_of(host);
    host.service_or_insert_with(|| built_in_store(host, &settings))
}

/// Makes the SQLite store for the host's home folder. Nothing is opened yet.
pub(crate) fn built_in_store(host: &Host, settings: &ConversationSettings) -> Arc<dyn ConversationStore> {
    Arc::new(SqliteStore::new(host.home().join("conversations"), settings.retention()))
}

/// Returns the host's settings. A host that was built by hand need not offer any, and then has the defaults.
pub(crate) fn settings_of(host: &Host) -> ConversationSettings {
    host.service().unwrap_or_default()
}
