//! What every kind of channel offers.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use toolyard_environments::Script;
use toolyard_protocol::ToolError;

/// The largest request. The stubs refuse to send more than 32 MiB, and this leaves room for an id.
pub(super) const MAX_REQUEST_BYTES: usize = (32 << 20) + 64;

type Reply = Box<dyn FnOnce(String) -> BoxFuture<'static, Result<(), ToolError>> + Send>;

/// One call from a script.
pub(crate) struct Request {
    pub(crate) json: Vec<u8>,
    /// Delivers the answer to the thread that asked.
    pub(crate) reply: Reply,
}

/// Carries a script's calls to the host and their answers back, and owns the script's private folder.
/// Dropping a channel also removes its folder, but without waiting for that.
#[async_trait]
pub(crate) trait Channel: Send {
    fn folder(&self) -> &str;

    /// Adds what the channel needs to the bash that runs the script.
    fn wrap(&self, launch: String) -> Script {
        Script::new(launch)
    }

    /// Waits for the next call. Dropping the future loses nothing.
    async fn next(&mut self) -> Result<Request, ToolError>;

    /// Removes the folder.
    async fn close(self: Box<Self>);
}
