//! The kit that the container backends are built from, for backends of your own.
//!
//! Implement [`Container`] for one sandbox of your engine, and return [`attach`] from [`Provider::start`]. The kit
//! then shares the sandbox between toolyard processes, starts it again if it dies, reports files that were lost, and
//! releases it when the last holder leaves. [`Gate`] tells `list` and `prune` whether a sandbox is in use, and
//! [`slug`] makes a safe name of a task. `examples/folder_sandbox.rs` is a whole backend.
//!
//! [`Provider::start`]: crate::Provider::start

#[cfg(any(feature = "daytona", feature = "modal"))]
pub(crate) mod cloud;
pub(crate) mod container;
pub(crate) mod greeting;
pub(crate) mod locks;
pub(crate) mod naming;
pub(crate) mod opening;
#[cfg(any(feature = "apptainer", feature = "docker"))]
pub(crate) mod user;

pub use self::container::{Container, Outage, RestartLoss, Tenancy, attach};
pub use self::locks::{Gate, Hold};
pub use self::naming::slug;
pub use self::opening::Opening;
