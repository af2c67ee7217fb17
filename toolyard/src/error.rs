//! The error of the builder.

use toolyard_registry::{BoxError, RegisterError};
use toolyard_toolsets::UnknownToolset;

use crate::settings::SettingsError;

/// Why a runtime could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A setting is wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// A toolset that was asked for does not exist.
    #[error("{setting}: {cause}")]
    #[non_exhaustive]
    Toolset {
        /// The setting that names it.
        setting: String,
        /// What is wrong with the name.
        cause: UnknownToolset,
    },
    /// One of the host's tools was refused.
    #[error(transparent)]
    Tool(#[from] RegisterError),
    /// A part of the runtime, such as the backend or a built-in tool, could not be set up.
    #[error(transparent)]
    Setup(BoxError),
}
