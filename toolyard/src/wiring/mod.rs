//! Makes the built-in tools of a runtime. `built_in` has their order.

mod built_in;
pub(crate) mod confinement;
#[cfg(feature = "delegate")]
mod delegate;
#[cfg(feature = "mcp")]
pub(crate) mod harness;
#[cfg(feature = "history")]
pub(crate) mod history;
#[cfg(feature = "mcp")]
mod instructions;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
mod parts;
mod project;
pub(crate) mod provider_tools;
#[cfg(all(feature = "mcp", feature = "delegate"))]
mod sampling;

pub(crate) use self::built_in::{BUILT_IN_CRATES, Engines, install_built_in};
#[cfg(feature = "cli")]
pub(crate) use self::instructions::describe_place;
pub(crate) use self::parts::Parts;
