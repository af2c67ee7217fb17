//! A TCP relay in front of the fixture's sshd, whose connections a test can cut or silence.

use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use crate::rig::Rig;

pub(crate) enum Fault {
    Cut,
    /// Both ends stay open, and nothing crosses.
    Silence,
}

pub(crate) struct Relay {
    connections: Arc<Mutex<Vec<oneshot::Sender<bool>>>>,
}

impl Relay {
    /// Points the rig at the relay.
    pub(crate) async fn start(rig: &mut Rig) -> Self {
        let server = format!("127.0.0.1:{}", rig.variables["TERMINAL_SSH_PORT"]);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        rig.set("TERMINAL_SSH_PORT", listener.local_addr().unwrap().port());
        let relay = Self { connections: Arc::default() };
        let connections = Arc::clone(&relay.connections);
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let (mut far, (strike, struck)) = (TcpStream::connect(&server).await.unwrap(), oneshot::channel());
                connections.lock().unwrap().push(strike);
                tokio::spawn(async move {
                    tokio::select! {
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                        stays_open = struck => if stays_open == Ok(true) { std::future::pending().await },
                    }
                });
            }
        });
        relay
    }

    /// How many were made since the last fault.
    pub(crate) fn connections(&self) -> usize {
        self.connections.lock().unwrap().len()
    }

    pub(crate) fn cause(&self, fault: Fault) {
        for connection in self.connections.lock().unwrap().drain(..) {
            let _ = connection.send(matches!(fault, Fault::Silence));
        }
    }
}
