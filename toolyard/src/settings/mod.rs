//! Settings, and the places they come from.
//!
//! `sections` has the settings themselves, and `layers` reads them from a file, variables and flags. When one is wrong,
//! `explain` words the error with the help of `shape`, which knows the keys that exist.

mod error;
mod explain;
mod layers;
mod sections;
mod shape;
#[cfg(test)]
mod tests;
mod variables;

pub use self::error::SettingsError;
#[cfg(feature = "cli")]
pub(crate) use self::layers::Layers;
pub use self::sections::{OutputSettings, Settings, ToolsSettings};
pub(crate) use self::variables::{default_home, process_variables};
#[cfg(feature = "cli")]
pub(crate) use self::variables::{expand_home, variable};
