//! What the cloud backends share: one life for every sandbox, whichever service runs it.
//!
//! A sandbox is on record before it is made, so a crash leaves nothing that `prune` cannot find.
//! It runs on a lease that this process renews, so a crash leaves nothing running for long.
//! Files that are lost are reported; an empty disk never takes their place silently.

mod channel;
mod held;
pub(crate) mod http;
mod progress;
mod provider;
mod record;
mod service;
mod size;

pub(crate) use self::channel::{CommandState, Input, Output, RemoteCommand};
pub(crate) use self::provider::Cloud;
pub(crate) use self::record::{SandboxRecord, digest};
pub(crate) use self::service::{KEY_LABEL, LABEL, ListedSandbox, Sandbox, SandboxError, Service, idle_limit};
#[cfg(feature = "modal")]
pub(crate) use self::size::Share;
