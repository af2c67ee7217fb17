//! How an outside server stands.

use std::fmt;

use crate::settings::Transport;

/// How one outside server stands.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStatus {
    /// The server's name in the settings.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// Whether it is connected.
    pub state: ServerState,
    /// Why the server is not connected.
    pub detail: Option<String>,
    /// The protocol revision that was agreed.
    pub protocol: Option<String>,
    /// How many tools it has registered.
    pub tools: usize,
    /// Suspicious descriptions, and tools that were left out.
    pub warnings: Vec<String>,
}

/// Whether a server is connected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerState {
    /// The settings turn it off.
    Disabled,
    /// Nothing has needed it yet.
    NotStarted,
    /// The first attempt is under way.
    Connecting,
    /// Its tools can be called.
    Connected,
    /// The server wants an OAuth sign-in.
    NeedsSignIn,
    /// The last attempt failed, or the connection was lost.
    Failed,
    /// The runtime has ended.
    Stopped,
}

impl fmt::Display for ServerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Disabled => "disabled",
            Self::NotStarted => "not started",
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::NeedsSignIn => "needs sign-in",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        })
    }
}
