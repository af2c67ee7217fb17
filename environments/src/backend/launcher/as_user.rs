//! A second user's channels, over the transport of the first.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{ChannelKind, Error, Process, Transport};

/// Opens every channel as one user. The transport belongs to the launcher that this was derived from.
pub(super) struct AsUser {
    pub(super) transport: Arc<dyn Transport>,
    pub(super) uid: u32,
}

#[async_trait]
impl Transport for AsUser {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        self.transport.open_as(self.uid, command, kind).await
    }

    async fn open_if_running(&self, command: &[&str]) -> Result<Box<dyn Process>, Error> {
        self.transport.open_as_if_running(self.uid, command).await
    }

    fn start_directory(&self) -> Option<String> {
        self.transport.start_directory()
    }

    fn has_ended(&self) -> bool {
        self.transport.has_ended()
    }

    fn loss(&self) -> Option<Error> {
        self.transport.loss()
    }

    fn partial_losses(&self) -> Option<Vec<String>> {
        self.transport.partial_losses()
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}
