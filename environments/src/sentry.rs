//! A bash that waits beside this process, and ends its commands if it dies without doing so.

use std::sync::Mutex;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::{Backend, Event, Process, SpawnRequest, Stdin, StdinWriter, lock};

/// The order that ends it without a kill.
const DISMISSAL: &str = "exit";
const DISMISSAL_DEADLINE: Duration = Duration::from_secs(2);

/// Dropping it counts as dying.
pub(crate) struct Sentry {
    orders: watch::Sender<String>,
    messenger: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Sentry {
    /// It runs each order as it comes, and `kill` once its input ends. Commands run on even if it cannot be started.
    pub(crate) async fn post(backend: &dyn Backend, first_order: &str, kill: &str) -> Option<Self> {
        let script = format!("{first_order}\nwhile IFS= read -r order; do eval \"$order\"; done\n{kill}");
        let started = backend.spawn(SpawnRequest { stdin: Stdin::Stream, ..SpawnRequest::new(script) }).await;
        let mut process =
            started.inspect_err(|cause| tracing::warn!("commands would outlive a crash: {cause}")).ok()?;
        let input = process.take_stdin()?;
        let (orders, latest) = watch::channel(first_order.to_owned());
        let messenger = AbortOnDropHandle::new(tokio::spawn(serve(process, input, latest)));
        Some(Self { orders, messenger: Mutex::new(Some(messenger)) })
    }

    /// `order` is one line of assignments, and makes the earlier ones void.
    pub(crate) fn tell(&self, order: String) {
        self.orders.send_if_modified(|latest| {
            let is_news = *latest != order && latest != DISMISSAL;
            if is_news {
                *latest = order;
            }
            is_news
        });
    }

    pub(crate) async fn dismiss(&self) {
        self.tell(DISMISSAL.into());
        let messenger = lock(&self.messenger).take();
        if let Some(messenger) = messenger {
            _ = timeout(DISMISSAL_DEADLINE, messenger).await;
        }
    }
}

async fn serve(mut process: Box<dyn Process>, mut input: StdinWriter, mut latest: watch::Receiver<String>) {
    let deliver = async {
        while latest.changed().await.is_ok() {
            let line = format!("{}\n", *latest.borrow_and_update());
            if input.write_all(line.as_bytes()).await.is_err() || input.flush().await.is_err() {
                break;
            }
        }
        std::future::pending().await
    };
    let ended = async { while let Ok(Event::Stdout(_) | Event::Stderr(_)) = process.next().await {} };
    tokio::select! {
        () = deliver => {}
        () = ended => {}
    }
}
