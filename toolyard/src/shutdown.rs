//! How a runtime ends.
//!
//! 1. Every call and every sub-agent is cancelled, and later calls are refused.
//! 2. Each call returns its result so far. The sandboxes are still there, so it can end its processes.
//! 3. The host's listeners end what they hold, newest first. Commits finish before the pool closes the sandboxes.

use std::sync::{Arc, Once};

use toolyard_dispatch::Dispatcher;
use toolyard_registry::{CancellationToken, Host};

/// Ends one runtime, once, however many callers ask for that and whether or not they stay to wait.
#[derive(Debug)]
pub(crate) struct Shutdown {
    dispatcher: Arc<Dispatcher>,
    host: Arc<Host>,
    begun: Once,
    over: CancellationToken,
}

impl Shutdown {
    pub(crate) fn new(dispatcher: Arc<Dispatcher>, host: Arc<Host>) -> Self {
        Self { dispatcher, host, begun: Once::new(), over: CancellationToken::new() }
    }

    /// Cancels every call and every sub-agent. This is the only step that needs no waiting, so a drop can take it.
    pub(crate) fn stop_work(&self) {
        self.host.ending().cancel();
        self.dispatcher.close();
    }

    /// Starts the steps in a task of their own, unless they have been started, and waits for their end.
    pub(crate) async fn run(&self) {
        self.stop_work();
        self.begun.call_once(|| {
            let dispatcher = Arc::clone(&self.dispatcher);
            let host = Arc::clone(&self.host);
            let signal_the_end = self.over.clone().drop_guard();
            tokio::spawn(async move {
                dispatcher.shutdown().await;
                host.shutdown().await;
                drop(signal_the_end);
            });
        });
        self.over.cancelled().await;
    }
}
