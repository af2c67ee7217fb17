//! The host's side of `watchdog.sh`, the bash that ends this process's commands if it dies without doing so.
//!
//! One task owns the connection to that bash. It passes on what is to be watched. If the connection breaks, it starts
//! a replacement and tells it everything again; the replacement calls off the kill that the old one is about to make.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::script_sweep::kill_tree_source;
use super::target::Target;
use crate::backend::stub::{STUB, ScriptInput, frame};
use crate::{
    Backend, Capabilities, Capability, Error, ErrorKind, Event, Process, Role, SpawnRequest, Stdin, StdinWriter,
    compact_script, quote, random_id,
};

const WATCHDOG: &str = include_str!("watchdog.sh");
/// How long the far end waits for this process to come back, where a network may only have failed.
const RECONNECT_SECONDS: u64 = 5;
/// A lost watchdog is replaced at these intervals, this many times, and after that whenever a script starts.
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const RETRIES: u32 = 20;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// Several heartbeats may be held up by a busy service before this process counts as dead.
const SILENCE_SECONDS: u64 = 20;
/// How long starting the watchdog, or writing to it, may take.
const CONTACT_DEADLINE: Duration = Duration::from_secs(60);
const DISMISSAL_DEADLINE: Duration = Duration::from_secs(2);

/// Names one thing that the watchdog has been told to watch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WatchKey(u64);

/// The watchdog of one or more environments. It runs while any of them is open, and dropping it counts as dying.
pub(super) struct CrashWatchdog {
    capabilities: Capabilities,
    grace: Duration,
    /// The way to the task, once that has been started.
    messages: Mutex<Option<mpsc::UnboundedSender<Message>>>,
    last_key: AtomicU64,
    /// Whether the task has given up replacing a lost watchdog until it is woken.
    has_given_up: Arc<AtomicBool>,
}

enum Message {
    /// An environment has opened. The answer comes once the watchdog knows of it, or could not be started.
    Join {
        key: WatchKey,
        order: String,
        backend: Arc<dyn Backend>,
        answer: oneshot::Sender<()>,
    },
    /// An environment has closed. The answer comes once the watchdog has been told, or has ended if it was the last.
    Leave {
        key: WatchKey,
        answer: oneshot::Sender<()>,
    },
    Watch {
        key: WatchKey,
        order: String,
    },
    Unwatch {
        key: WatchKey,
    },
    Wake,
}

impl CrashWatchdog {
    pub(super) fn new(capabilities: Capabilities, grace: Duration) -> Self {
        Self {
            capabilities,
            grace,
            messages: Mutex::default(),
            last_key: AtomicU64::new(0),
            has_given_up: Arc::default(),
        }
    }

    /// Watches an environment's marks, and starts the watchdog on its backend if none is running. The returned future
    /// only waits for that. Commands run on even if the watchdog cannot be started.
    pub(super) fn join(&self, backend: Arc<dyn Backend>, target: &Target) -> (WatchKey, oneshot::Receiver<()>) {
        let mut messages = self.messages.lock();
        if messages.as_ref().is_none_or(mpsc::UnboundedSender::is_closed) {
            let (sender, inbox) = mpsc::unbounded_channel();
            tokio::spawn(Keeper::new(self).run(inbox));
            *messages = Some(sender);
        }
        drop(messages);
        let key = self.new_key();
        let (answer, answered) = oneshot::channel();
        self.send(Message::Join { key, order: watch_order(key, target), backend, answer });
        (key, answered)
    }

    /// Stops watching an environment that has closed. The watchdog ends with the last one.
    pub(super) async fn leave(&self, key: WatchKey) {
        let (answer, answered) = oneshot::channel();
        self.send(Message::Leave { key, answer });
        _ = timeout(DISMISSAL_DEADLINE, answered).await;
    }

    /// Has the watchdog kill whatever has the target's marks, and run its cleanups, if this process dies.
    pub(super) fn watch(&self, target: &Target) -> WatchKey {
        let key = self.new_key();
        self.send(Message::Watch { key, order: watch_order(key, target) });
        key
    }

    pub(super) fn unwatch(&self, key: WatchKey) {
        self.send(Message::Unwatch { key });
    }

    /// Says that a script has started, so the sandbox can be reached again if the watchdog was lost.
    pub(super) fn note_contact(&self) {
        if self.has_given_up.swap(false, Ordering::Relaxed) {
            self.send(Message::Wake);
        }
    }

    fn new_key(&self) -> WatchKey {
        WatchKey(self.last_key.fetch_add(1, Ordering::Relaxed))
    }

    fn send(&self, message: Message) {
        if let Some(messages) = &*self.messages.lock() {
            _ = messages.send(message);
        }
    }
}

fn watch_order(WatchKey(key): WatchKey, target: &Target) -> String {
    let pattern = target.mark_patterns().collect::<Vec<_>>().join("|");
    format!("watch {key} {} {}\n", quote(pattern), quote(target.cleanups().join("\n")))
}

/// The task that keeps a watchdog running and informed.
struct Keeper {
    capabilities: Capabilities,
    grace: Duration,
    /// The marker that this keeper's watchdogs carry. It is no environment's, so no other sweep finds them.
    marker: String,
    /// The backends of the open environments, any of which can start the watchdog.
    backends: BTreeMap<WatchKey, Arc<dyn Backend>>,
    /// The orders that are in force, for a replacement to be told.
    orders: BTreeMap<WatchKey, String>,
    connection: Option<Connection>,
    has_lost_one: bool,
    retries_left: u32,
    has_given_up: Arc<AtomicBool>,
    /// When to retry if there is no connection, or to send a heartbeat if there is one.
    alarm: Option<Instant>,
}

struct Connection {
    process: Box<dyn Process>,
    input: StdinWriter,
}

impl Keeper {
    fn new(watchdog: &CrashWatchdog) -> Self {
        Self {
            capabilities: watchdog.capabilities,
            grace: watchdog.grace,
            marker: format!("watchdog{}.", random_id()),
            backends: BTreeMap::new(),
            orders: BTreeMap::new(),
            connection: None,
            has_lost_one: false,
            retries_left: RETRIES,
            has_given_up: Arc::clone(&watchdog.has_given_up),
            alarm: None,
        }
    }

    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        loop {
            tokio::select! {
                biased;
                message = inbox.recv() => match message {
                    Some(message) => self.handle(message).await,
                    None => return,
                },
                event = next_event(&mut self.connection) => match event {
                    // A watchdog that prints `ready` works, so its loss is worth a new round of retries.
                    Ok(Event::Stdout(bytes)) if bytes.ends_with(b"ready\n") => self.retries_left = RETRIES,
                    Ok(Event::Stdout(_) | Event::Stderr(_)) => {}
                    Ok(Event::Exit(_)) | Err(_) => self.note_loss("its connection ended"),
                },
                () = sleep_until(self.alarm.unwrap_or_else(Instant::now)), if self.alarm.is_some() => {
                    self.alarm = None;
                    match self.connection {
                        Some(_) => self.tell("\n").await,
                        None => self.connect().await,
                    }
                }
            }
        }
    }

    async fn handle(&mut self, message: Message) {
        match message {
            Message::Join { key, order, backend, answer } => {
                self.backends.insert(key, backend);
                self.watch(key, order).await;
                self.connect().await;
                _ = answer.send(());
            }
            Message::Leave { key, answer } => {
                self.backends.remove(&key);
                self.unwatch(key).await;
                if self.backends.is_empty() {
                    self.dismiss().await;
                }
                _ = answer.send(());
            }
            Message::Watch { key, order } => self.watch(key, order).await,
            Message::Unwatch { key } => self.unwatch(key).await,
            Message::Wake => self.connect().await,
        }
    }

    async fn watch(&mut self, key: WatchKey, order: String) {
        self.tell(&order).await;
        self.orders.insert(key, order);
    }

    async fn unwatch(&mut self, key: WatchKey) {
        self.orders.remove(&key);
        self.tell(&format!("unwatch {}\n", key.0)).await;
    }

    async fn dismiss(&mut self) {
        self.tell("exit\n").await;
        self.alarm = None;
        let Some(mut connection) = self.connection.take() else { return };
        let ended = async { while let Ok(Event::Stdout(_) | Event::Stderr(_)) = connection.process.next().await {} };
        _ = timeout(DISMISSAL_DEADLINE, ended).await;
    }

    /// Writes to the watchdog, if there is one.
    async fn tell(&mut self, text: &str) {
        let Some(Connection { input, .. }) = &mut self.connection else { return };
        let write = async {
            input.write_all(text.as_bytes()).await?;
            input.flush().await
        };
        match timeout(CONTACT_DEADLINE, write).await {
            Ok(Ok(())) if self.needs_heartbeat() => self.alarm = Some(Instant::now() + HEARTBEAT_INTERVAL),
            Ok(Ok(())) => {}
            Ok(Err(_)) | Err(_) => self.note_loss("it stopped reading"),
        }
    }

    /// Starts a watchdog, unless one is running or no sandbox is left to watch.
    async fn connect(&mut self) {
        if self.connection.is_some() {
            return;
        }
        self.alarm = None;
        let Some(backend) = self.backends.values().find(|backend| !backend.has_ended()) else { return };
        let started = timeout(CONTACT_DEADLINE, start_marked_stub(&**backend, &self.marker)).await;
        match started.unwrap_or_else(|_| Err(Error::new(ErrorKind::Stalled, "the backend gave no answer"))) {
            Ok(connection) => {
                self.connection = Some(connection);
                let framed = frame(&self.source(), ScriptInput::Everything);
                let mut briefing = String::from_utf8_lossy(&framed).into_owned();
                briefing.extend(self.orders.values().map(String::as_str));
                self.tell(&briefing).await;
            }
            Err(cause) => self.note_loss(&cause.to_string()),
        }
    }

    fn note_loss(&mut self, cause: &str) {
        self.connection = None;
        self.has_lost_one = true;
        if self.retries_left > 0 {
            self.retries_left -= 1;
            self.alarm = Some(Instant::now() + RETRY_PAUSE);
            return;
        }
        tracing::warn!("commands may outlive a crash, because the watchdog could not be started: {cause}");
        self.alarm = None;
        self.has_given_up.store(true, Ordering::Relaxed);
    }

    fn needs_heartbeat(&self) -> bool {
        self.capabilities.has(Capability::NeedsHeartbeat)
    }

    /// Returns `watchdog.sh`, with all that its header says the host defines.
    fn source(&self) -> String {
        let mut own = Target::default();
        own.add_marker_start(&self.marker);
        let own_mark = quote(own.mark_patterns().collect::<String>());
        // The end of a plain pipe proves that this process has died, so there is nothing to wait for.
        let reconnect_seconds = if self.capabilities.has(Capability::HostPipes) { 0 } else { RECONNECT_SECONDS };
        let silence_seconds = if self.needs_heartbeat() { SILENCE_SECONDS.to_string() } else { String::new() };
        format!(
            "own_mark={own_mark} is_replacement={} reconnect_seconds={reconnect_seconds} \
             silence_seconds={silence_seconds}\n{}{}",
            self.has_lost_one,
            kill_tree_source(self.grace),
            compact_script(WATCHDOG)
        )
    }
}

/// Starts a stub that carries the marker. A marker shows in `/proc` only after an `exec`, hence the second bash.
async fn start_marked_stub(backend: &dyn Backend, marker: &str) -> Result<Connection, Error> {
    let stub = quote(STUB.as_str());
    let script =
        format!("export TOOLYARD_CALL={marker}; exec \"$BASH\" --noprofile --norc -c {stub} toolyard-watchdog");
    let request = SpawnRequest::new(script).with_stdin(Stdin::Stream).with_role(Role::Watchdog);
    let mut process = backend.spawn(request).await?;
    let input = process.take_stdin().ok_or(Error::Unsupported("writing to a running process"))?;
    Ok(Connection { process, input })
}

async fn next_event(connection: &mut Option<Connection>) -> Result<Event, Error> {
    match connection {
        Some(connection) => connection.process.next().await,
        None => pending().await,
    }
}
