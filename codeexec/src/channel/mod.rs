//! A script's private folder, and the way its calls reach the host.

mod files;
mod folder;
mod interface;
mod lines;
mod socket;
mod stream;

use toolyard_environments::{Capability, Shell};
use toolyard_protocol::ToolError;

pub(crate) use self::interface::{Channel, Request};
use crate::launch::{File, Launch};

/// Puts the files in a new private folder, and opens the best channel that the backend allows.
pub(crate) async fn open(shell: &Shell, launch: &Launch, files: &[File]) -> Result<Box<dyn Channel>, ToolError> {
    let folder = folder::new_path(shell);
    let capabilities = shell.capabilities();
    if capabilities.has(Capability::HostSockets) {
        return Ok(Box::new(socket::Socket::open(shell, folder, files)?));
    }
    if capabilities.has(Capability::Stdin) {
        return Ok(Box::new(stream::Stream::open(shell, folder, files, launch).await?));
    }
    Ok(Box::new(files::Files::open(shell, folder, files).await?))
}
