//! Landing: runs bash on the local machine, in a container, over SSH or in a cloud sandbox.
//!
//! A [`Pool`] opens environments and hands each agent a [`Shell`]. A backend only starts a script,
//! streams its bytes and kills it; shell state, timeouts and bounded output are written once, here.
//! To add one, implement [`Provider`] and either [`Backend`] or, for a [`Launcher`], [`Transport`].
//!
//! Invariants:
//! - Every command gets a fresh bash and pipes of its own, so a stuck one blocks no other.
//! - The host keeps the shell state, and it never travels in process arguments.
//! - A timeout, a cancellation, a dropped future or a shutdown ends the whole process tree.
//! - A command that may have started is never run again.
//!
//! ```
//! use toolyard_environments::{Pool, Script, Settings, Setup};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! let pool = Pool::new(Setup::new(Settings::default(), home.path(), std::env::vars().collect()))?;
//! let shell = pool.shell("default", "main").await?;
//! shell.execute(Script::new("cd / && export SHADE=teal")).await?;
//! assert_eq!(shell.execute(Script::new("echo $SHADE $PWD")).await?.output, "teal /");
//! pool.shutdown().await;
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "apptainer")]
mod apptainer;
mod backend;
mod child;
#[cfg(any(feature = "daytona", feature = "modal"))]
mod cloud;
mod credentials;
#[cfg(feature = "daytona")]
mod daytona;
#[cfg(feature = "docker")]
mod docker;
mod environment;
mod error;
#[cfg(any(feature = "apptainer", feature = "daytona", feature = "docker", feature = "modal"))]
mod holders;
#[cfg(feature = "tools")]
mod jobs;
mod launcher;
mod local;
#[cfg(feature = "modal")]
mod modal;
#[cfg(feature = "modal")]
mod ondemand;
mod output;
mod pool;
mod provider;
mod quote;
mod running;
mod script;
mod sentry;
mod settings;
mod shell;
#[cfg(feature = "ssh")]
mod ssh;
mod stamps;
mod state;
mod sync;
#[cfg(feature = "tools")]
mod tools;
mod tree;

pub use async_trait::async_trait;
pub use backend::{Backend, Capabilities, Event, Process, SpawnRequest, Stdin, StdinWriter};
pub use bytes::Bytes;
pub use child::ChildProcess;
pub use error::Error;
pub use launcher::{ChannelKind, Launcher, Transport};
pub use pool::Pool;
pub use provider::{Progress, Provider, SandboxInfo, SandboxSpec, Setup};
pub use quote::quote;
pub use running::{Ending, Output, RawOutput, Running};
pub use script::Script;
pub use settings::Settings;
pub use shell::{Outcome, Shell};
pub use tokio_util::sync::CancellationToken;

/// No lock here guards an invariant that a panic could leave half made.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Twelve random hexadecimal digits.
fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
