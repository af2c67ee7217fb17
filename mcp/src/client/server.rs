//! What is known of one outside server, whichever connection to it is open.

use std::sync::Arc;

use tokio::sync::Notify;

use super::allowance::Allowance;
use super::callers::Callers;
use crate::oauth::Account;
use crate::settings::{ServerSettings, Suspicion};

/// One outside server. Its connections share this, so that reconnecting resets no limit.
pub(super) struct Server {
    /// The server's name in the settings.
    pub name: String,
    /// What the names of its tools start with.
    pub prefix: String,
    /// The settings, with their variables expanded.
    pub settings: ServerSettings,
    pub suspicion: Suspicion,
    /// The OAuth sign-in, for a server that can have one.
    pub account: Option<Arc<Account>>,
    /// The calls that wait for its answer.
    pub callers: Callers,
    /// Limits its requests for the host's model.
    pub samples: Allowance,
    /// Limits its questions to the user.
    pub questions: Allowance,
    /// Notified when it says that its tools have changed.
    pub tools_changed: Notify,
}

impl Server {
    pub(super) fn toolset(&self) -> String {
        format!("mcp-{}", self.name)
    }

    /// Whether a list of toolsets has this server's, under either of its names.
    pub(super) fn is_named_in(&self, toolsets: &[String]) -> bool {
        toolsets.contains(&self.name) || toolsets.contains(&self.toolset())
    }
}
