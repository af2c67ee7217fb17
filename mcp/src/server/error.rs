//! Why serving fails.

/// Why the server could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The address is malformed, taken or not this machine's.
    #[error("cannot listen on `{address}`: {cause}; give a free PORT or HOST:PORT, or port 0 for any")]
    #[non_exhaustive]
    Listen {
        /// The address as it was given.
        address: String,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A token could not travel in an `Authorization` header.
    #[error("a bearer token must be one or more visible ASCII characters, with no spaces")]
    InvalidToken,
    /// The client did not open the conversation as the protocol asks.
    #[error("the client does not speak MCP: {0}")]
    Handshake(String),
    /// Reading or writing failed.
    #[error("the connection failed: {0}")]
    Io(#[from] std::io::Error),
}
