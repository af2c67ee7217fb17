//! Killing the container, or cutting the connections, while the agents work.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::ledger::Ledger;
use crate::site::{Site, docker};

/// How long after a fault a call may still fail by it: a channel can be handed out just before its end is noticed.
const NOTICE_DELAY: Duration = Duration::from_secs(1);

enum Strike {
    NotYet,
    Underway,
    Ended(Instant),
}

pub(crate) struct Faults {
    latest: Mutex<Strike>,
    cut: Arc<Notify>,
}

impl Faults {
    /// On SSH, puts a relay between the site and the fixture's server.
    pub(crate) async fn prepare(site: &mut Site) -> Self {
        let cut = Arc::new(Notify::new());
        if site.backend == "ssh" {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let port = listener.local_addr().unwrap().port().to_string();
            let server = site.variables.insert("TERMINAL_SSH_PORT".into(), port).unwrap();
            tokio::spawn(relay(listener, format!("127.0.0.1:{server}"), Arc::clone(&cut)));
        }
        Self { latest: Mutex::new(Strike::NotYet), cut }
    }

    /// Causes the faults at even steps. It spares the last fifth of the calls, since a kill empties the temporary directory that is searched afterwards.
    pub(crate) async fn strike(&self, site: &Site, ledger: &Ledger, times: usize) {
        for time in 1..=times {
            ledger.reach(80 * time / times).await;
            *self.latest.lock().unwrap() = Strike::Underway;
            if site.backend == "docker" {
                // The last kill may not have been made good yet.
                while docker(&["kill", &site.container().await]).await.is_err() && !ledger.is_full() {}
                ledger.note("containers killed");
            } else {
                self.cut.notify_waiters();
                ledger.note("cuts");
            }
            *self.latest.lock().unwrap() = Strike::Ended(Instant::now());
        }
    }

    pub(crate) fn has_struck(&self) -> bool {
        !matches!(*self.latest.lock().unwrap(), Strike::NotYet)
    }

    pub(crate) fn struck_since(&self, moment: Instant) -> bool {
        match *self.latest.lock().unwrap() {
            Strike::NotYet => false,
            Strike::Underway => true,
            Strike::Ended(at) => at + NOTICE_DELAY > moment,
        }
    }
}

async fn relay(listener: TcpListener, server: String, cut: Arc<Notify>) {
    while let Ok((mut near, _)) = listener.accept().await {
        let mut far = TcpStream::connect(&server).await.unwrap();
        near.set_nodelay(true).unwrap();
        far.set_nodelay(true).unwrap();
        let cut = Arc::clone(&cut);
        tokio::spawn(async move {
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                () = cut.notified() => {}
            }
        });
    }
}
