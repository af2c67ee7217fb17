//! Opens a session: connects, has the host's key checked, and logs in. Everything here blocks.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::Duration;

use ssh2::{ErrorCode, MethodType, Session};

use super::credentials::authenticate;
use super::host_key;
use super::known_hosts::KnownHost;
use super::target::{Client, Target};

/// AES first: libssh2's ChaCha20 uses no processor support and is several times slower.
const CIPHERS: &str =
    "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes256-ctr,aes192-ctr,aes128-ctr";
const HOST_KEY_ALGORITHMS: [&str; 6] = [
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "rsa-sha2-512",
    "rsa-sha2-256",
];
const COMPLAINT_LIMIT: u64 = 2000;
/// Past `MaxStartups`, sshd hangs up on newcomers until those ahead have logged in.
const CROWDED_PAUSES_MS: [u64; 5] = [100, 200, 400, 800, 1_600];
/// libssh2's codes for a server that hangs up: no banner, a failed send, a disconnection, a failed receive.
const HUNG_UP: [i32; 4] = [-2, -7, -13, -43];

/// An authenticated session and what carries it.
pub(super) struct Link {
    pub(super) session: Session,
    pub(super) socket: OwnedFd,
    proxy: Option<Proxy>,
}

struct Proxy {
    process: Child,
    complaints: File,
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Link {
    pub(super) fn open(client: &Client, target: &Target) -> Result<Self, String> {
        let known = host_key::keys_on_record(client, target)?;
        let link = Self::greet(client, target, &known)?;
        host_key::verify(&link.session, client, target, known)?;
        authenticate(&link.session, target)?;
        Ok(link)
    }

    /// Connects and makes the handshake, and tries again if the server is too crowded to answer.
    fn greet(client: &Client, target: &Target, known: &KnownHost) -> Result<Self, String> {
        let mut pauses = CROWDED_PAUSES_MS.into_iter();
        loop {
            let mut link = Self::dial(client, target).map_err(|error| {
                format!("{error}. Check TERMINAL_SSH_HOST and TERMINAL_SSH_PORT, and that the machine is up")
            })?;
            let Err(error) = link.handshake(target, known) else { return Ok(link) };
            let complaint = link.proxy.as_mut().map(Proxy::complaint).unwrap_or_default();
            // A proxy that complains may have failed to log in, which must not be repeated.
            let hung_up = complaint.is_empty() && HUNG_UP.map(ErrorCode::Session).contains(&error.code());
            let pause = if hung_up { pauses.next() } else { None };
            let Some(pause) = pause else {
                let cause = if complaint.is_empty() { error.message() } else { &complaint };
                return Err(format!("the handshake failed: {cause}"));
            };
            std::thread::sleep(Duration::from_millis(pause));
        }
    }

    fn dial(client: &Client, target: &Target) -> io::Result<Self> {
        let (socket, proxy) = match target.proxy.split_first() {
            None => (connect(target)?.into(), None),
            Some((program, arguments)) => {
                let (ours, theirs) = UnixStream::pair()?;
                let complaints = tempfile::tempfile()?;
                let mut command = client.command(program);
                command.args(arguments).stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
                let process = command.stderr(complaints.try_clone()?).spawn()?;
                (ours.into(), Some(Proxy { process, complaints }))
            }
        };
        let mut link = Self { session: Session::new()?, socket, proxy };
        link.session.set_tcp_stream(link.socket.try_clone()?);
        Ok(link)
    }

    fn handshake(&mut self, target: &Target, known: &KnownHost) -> Result<(), ssh2::Error> {
        // A server has several keys, and only the one on record can be checked.
        let mut algorithms = HOST_KEY_ALGORITHMS;
        algorithms.sort_by_key(|algorithm| !known.has_key_for(algorithm));
        self.session.method_pref(MethodType::HostKey, &algorithms.join(","))?;
        self.session.method_pref(MethodType::CryptCs, CIPHERS)?;
        self.session.method_pref(MethodType::CryptSc, CIPHERS)?;
        self.session.set_timeout(target.connect_deadline.as_millis().try_into().unwrap_or(u32::MAX));
        self.session.handshake()
    }
}

impl Proxy {
    fn complaint(&mut self) -> String {
        let mut bytes = Vec::new();
        if self.complaints.rewind().is_ok() {
            _ = (&self.complaints).take(COMPLAINT_LIMIT).read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn connect(target: &Target) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    for address in (target.host.as_str(), target.port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, target.connect_deadline) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
