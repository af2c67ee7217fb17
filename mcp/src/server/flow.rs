//! Back-pressure over stdio: decides when the next message from the client may be read.
//!
//! The SDK would read requests as fast as they come and keep every answer until the client takes it. So reading pauses
//! while much output is unsent, or while very many requests are unanswered. The client's writes then block.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ContentBlock, ServerJsonRpcMessage, ServerResult};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

/// Reading pauses while this much output waits for the client.
const MAX_UNSENT_BYTES: usize = 8 << 20;
/// Reading pauses while this many requests are being handled.
const MAX_UNANSWERED: usize = 1_024;
/// With more requests than this being handled, each further one is read only after [`PACE`]. That gives the earlier
/// ones time to answer, and so to show whether the client reads.
const BURST: usize = 64;
const PACE: Duration = Duration::from_millis(1);
/// What a waiting message costs in memory besides its text.
const MESSAGE_OVERHEAD_BYTES: usize = 1_024;

pub(super) struct Flow {
    unsent_bytes: watch::Sender<usize>,
    request_slots: Arc<Semaphore>,
}

/// Counts a request as unanswered until it is dropped.
#[derive(Clone)]
pub(super) struct Unanswered {
    _slot: Option<Arc<OwnedSemaphorePermit>>,
}

/// Counts a message as unsent until it is dropped.
pub(super) struct Unsent {
    total: watch::Sender<usize>,
    bytes: usize,
}

impl Flow {
    pub(super) fn new() -> Self {
        Self { unsent_bytes: watch::Sender::new(0), request_slots: Arc::new(Semaphore::new(MAX_UNANSWERED)) }
    }

    /// Waits until one more message may be read. Dropping the future loses nothing.
    pub(super) async fn room_to_read(&self) -> Unanswered {
        if MAX_UNANSWERED - self.request_slots.available_permits() > BURST {
            tokio::time::sleep(PACE).await;
        }
        let slot = Arc::clone(&self.request_slots).acquire_owned().await.ok();
        self.unsent_bytes.subscribe().wait_for(|bytes| *bytes < MAX_UNSENT_BYTES).await.ok();
        Unanswered { _slot: slot.map(Arc::new) }
    }

    /// Notes a message that is about to be written.
    pub(super) fn sending(&self, message: &ServerJsonRpcMessage) -> Unsent {
        let bytes = MESSAGE_OVERHEAD_BYTES + approximate_size(message);
        self.unsent_bytes.send_modify(|total| *total += bytes);
        Unsent { total: self.unsent_bytes.clone(), bytes }
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.total.send_modify(|total| *total -= self.bytes);
    }
}

/// The size of a message's text. A tool's result is the usual message and can be large, so it is not serialised.
fn approximate_size(message: &ServerJsonRpcMessage) -> usize {
    if let ServerJsonRpcMessage::Response(response) = message
        && let ServerResult::CallToolResult(result) = &response.result
    {
        return result.content.iter().map(block_size).sum();
    }
    serde_json::to_vec(message).map_or(0, |json| json.len())
}

fn block_size(block: &ContentBlock) -> usize {
    match block {
        ContentBlock::Text(block) => block.text.len(),
        ContentBlock::Image(image) => image.data.len(),
        _ => 0,
    }
}
