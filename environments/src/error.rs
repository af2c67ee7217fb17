//! Why a command could not be run or followed to its end.

/// A fault of the environment. A command that runs and fails is not one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command certainly did not start. The text gives the cause and what to try.
    #[error("{0}")]
    Unavailable(String),
    /// Contact was lost, so the command may have run in whole or in part. It is never repeated.
    #[error(
        "Contact with the environment was lost ({0}). The command may have run and was not repeated; check its effects before you try again."
    )]
    Lost(String),
    /// The backend lacks this capability.
    #[error("This backend does not support {0}.")]
    Unsupported(&'static str),
    /// A raw script printed more than its caller would hold, and was stopped.
    #[error("The output passed the limit of {0} bytes.")]
    OutputTooLarge(usize),
}
