//! A TCP relay in front of the fixture's sshd, whose connections a test can cut or silence.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use crate::rig::Rig;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Cut,
    /// Both ends stay open, and nothing crosses.
    Silence,
}

pub(crate) struct Relay {
    connections: Arc<Mutex<Vec<oneshot::Sender<Fault>>>>,
    answers: Arc<AtomicUsize>,
}

impl Relay {
    /// Points the rig at the relay.
    pub(crate) async fn start(rig: &mut Rig) -> Self {
        let server = format!("127.0.0.1:{}", rig.variables["TERMINAL_SSH_PORT"]);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        rig.set("TERMINAL_SSH_PORT", listener.local_addr().unwrap().port());
        let relay = Self { connections: Arc::default(), answers: Arc::default() };
        let connections = Arc::clone(&relay.connections);
        let answers = Arc::clone(&relay.answers);
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let far = TcpStream::connect(&server).await.unwrap();
                let (cause_fault, fault) = oneshot::channel();
                connections.lock().unwrap().push(cause_fault);
                tokio::spawn(carry(near, far, fault, Arc::clone(&answers)));
            }
        });
        relay
    }

    /// Counts the connections that were made since the last fault.
    pub(crate) fn connections(&self) -> usize {
        self.connections.lock().unwrap().len()
    }

    /// Counts the times that the server has sent something after a second of silence, as it does to a keepalive.
    pub(crate) fn answers_after_silence(&self) -> usize {
        self.answers.load(Ordering::SeqCst)
    }

    pub(crate) fn cause(&self, fault: Fault) {
        for connection in self.connections.lock().unwrap().drain(..) {
            _ = connection.send(fault);
        }
    }
}

/// Carries one connection's bytes until either end hangs up or a fault is caused.
async fn carry(mut near: TcpStream, mut far: TcpStream, fault: oneshot::Receiver<Fault>, answers: Arc<AtomicUsize>) {
    let (mut from_client, mut to_client) = near.split();
    let (mut from_server, mut to_server) = far.split();
    let downstream = async {
        let mut buffer = vec![0; 64 << 10];
        let mut last_heard = Instant::now();
        while let Ok(count @ 1..) = from_server.read(&mut buffer).await
            && to_client.write_all(&buffer[..count]).await.is_ok()
        {
            if last_heard.elapsed() >= Duration::from_secs(1) {
                answers.fetch_add(1, Ordering::SeqCst);
            }
            last_heard = Instant::now();
        }
    };
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
        () = downstream => {}
        fault = fault => if fault == Ok(Fault::Silence) { std::future::pending().await },
    }
}
