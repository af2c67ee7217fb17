//! What a backend implements when it reaches its sandbox through long-lived connections.

use async_trait::async_trait;

use super::user::as_user;
use crate::{Error, Process};

/// What a channel's command is attached to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChannelKind {
    /// Three pipes that carry exact bytes.
    Pipes,
    /// A terminal of 120 columns and 40 rows.
    Pty,
}

/// A way to start a command at the far end and stay connected to it. One such connection is a *channel*.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Starts `command`, a few short words with no newline or backslash, and returns it with a streaming stdin.
    /// Reconnects, or restarts the sandbox, if that is needed first. Dropping the process and its stdin
    /// must close the channel. The exit code matters only on a terminal.
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error>;

    /// Starts `command` on pipes as [`Transport::open`] does, but fails where that would restart the sandbox. The crash
    /// watchdog reconnects this way, since nobody asked for a sandbox that was stopped to come back.
    async fn open_if_running(&self, command: &[&str]) -> Result<Box<dyn Process>, Error> {
        self.open(command, ChannelKind::Pipes).await
    }

    /// Starts `command` as the user with this number, as [`Transport::open`] does otherwise. Unless overridden, this
    /// switches users at the far end, which works only where commands start as root.
    async fn open_as(&self, uid: u32, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        self.open(&as_user(&uid.to_string(), command), kind).await
    }

    /// Starts `command` as [`Transport::open_as`] does, but fails where [`Transport::open_if_running`] would.
    async fn open_as_if_running(&self, uid: u32, command: &[&str]) -> Result<Box<dyn Process>, Error> {
        self.open_if_running(&as_user(&uid.to_string(), command)).await
    }

    /// Where shells start, if the transport overrules the `cwd` setting.
    fn start_directory(&self) -> Option<String> {
        None
    }

    /// Whether the sandbox is gone with its files. See [`Backend::has_ended`](crate::Backend::has_ended).
    fn has_ended(&self) -> bool {
        false
    }

    /// The error that tells of files lost with the sandbox. See [`Backend::loss`](crate::Backend::loss).
    fn loss(&self) -> Option<Error> {
        None
    }

    /// The losses that the sandbox has outlived. See [`Backend::partial_losses`](crate::Backend::partial_losses).
    fn partial_losses(&self) -> Option<Vec<String>> {
        None
    }

    /// Lets go of the sandbox. Every command has been ended by now.
    async fn close(&self) -> Result<(), Error>;
}
