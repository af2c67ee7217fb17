//! Bytes that travel beside a call's JSON, because there are too many of them to hold.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

/// The body of a request, or the place for that of its answer.
#[doc(hidden)]
pub enum CallStream {
    /// Bytes for the tool to read. An input that was cut short has to end in an error.
    Input(Box<dyn AsyncRead + Send + Unpin>),
    /// Where the tool writes a file or an archive.
    Output {
        /// Takes the bytes.
        body: Box<dyn AsyncWrite + Send + Unpin>,
        /// Hears that the bytes are about to come, with the permissions if they are a file's.
        begun: oneshot::Sender<Option<u32>>,
    },
}
