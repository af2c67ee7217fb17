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

// What only the tools call is unused without them. Saying so once here keeps the feature out of the core's files.
#![cfg_attr(not(feature = "tools"), allow(dead_code))]

mod backend;
mod backends;
pub mod exec;
mod jobs;
mod pool;
mod reaper;
pub mod sandbox;
mod settings;
mod shell;
#[cfg(feature = "tools")]
mod tools;
pub mod transfer;

pub use async_trait::async_trait;
pub use backend::capabilities::{Capabilities, Capability};
pub use backend::child::ChildProcess;
#[cfg(feature = "tools")]
#[doc(hidden)]
pub use backend::confinement::Confinement;
pub use backend::error::{Error, ErrorKind, Fault};
pub use backend::finding::{Finding, Verdict};
pub use backend::interface::{Backend, Event, Process, StdinWriter};
pub use backend::launcher::Launcher;
pub use backend::provider::{Provider, Retention, SandboxInfo, SandboxOutline, SandboxSpec, Setup};
pub use backend::request::{Role, SpawnRequest, Stdin};
pub use backend::transport::{ChannelKind, Transport};
pub use backends::catalog::Backends;
pub use bytes::Bytes;
pub use jobs::{Job, JobEnd, Jobs, NewOutput};
#[doc(hidden)]
pub use jobs::{JobNews, JobSummary, OtherJobs};
pub use pool::Pool;
#[doc(hidden)]
pub use pool::copier::ProjectCopier;
pub use pool::environment::CloseDelay;
#[doc(hidden)]
pub use reaper::stamps::descends_from_a_command;
pub use sandbox::opening::Progress;
pub use settings::Settings;
pub use shell::compact::compact_script;
pub use shell::ending::{Ending, Output, RawOutput};
pub use shell::handle::Shell;
pub use shell::outcome::Outcome;
pub use shell::quote::quote;
pub use shell::running::Running;
pub use shell::script::Script;
pub use tokio_util::sync::CancellationToken;
#[cfg(feature = "tools")]
pub use tools::harness::{HostPaths, harness_tools};
#[cfg(feature = "tools")]
pub use tools::{provider_tools, tools};

/// Twelve random hexadecimal digits.
fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
