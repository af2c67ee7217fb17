//! Connecting, checking the host's key and authenticating. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ssh2::{ErrorCode, HashType, MethodType, Session};

use super::known_hosts::{KnownHost, Verdict};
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
/// What libssh2 makes of that: no banner, a failed send, a disconnection, a failed receive.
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
        let known =
            KnownHost::load(target.known_as.clone(), target.user_known_hosts.iter().chain(&target.global_known_hosts))?;
        let link = Self::greet(client, target, &known)?;
        verify(&link.session, target, &known)?;
        authenticate(&link.session, target)?;
        Ok(link)
    }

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
            let Some(pause) = pauses.next().filter(|_| hung_up) else {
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
                let ((ours, theirs), complaints) = (UnixStream::pair()?, tempfile::tempfile()?);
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
        let _ =
            self.complaints.rewind().and_then(|()| (&self.complaints).take(COMPLAINT_LIMIT).read_to_end(&mut bytes));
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

fn verify(session: &Session, target: &Target, known: &KnownHost) -> Result<(), String> {
    let (key, _) = session.host_key().ok_or("the server sent no host key")?;
    let print =
        format!("SHA256:{}", STANDARD_NO_PAD.encode(session.host_key_hash(HashType::Sha256).unwrap_or_default()));
    match known.check(key) {
        Verdict::Known => Ok(()),
        Verdict::Changed(place) => Err(format!(
            "the host key has changed: the server shows {print}, which is not the key at {place}. Someone may be \
             intercepting the connection. If the change is expected, run `ssh-keygen -R '{}'`",
            target.known_as
        )),
        Verdict::Revoked(place) => Err(format!("the host key {print} is revoked at {place}")),
        Verdict::NeedsCertificate(place) => Err(format!(
            "{place} vouches for this host by certificate, which toolyard cannot check. Confirm that its host key \
             is {print}, and add that key to known_hosts"
        )),
        Verdict::New if target.refuses_new_keys => Err(format!(
            "the host key {print} is unknown and StrictHostKeyChecking is on. Confirm it and add it to known_hosts"
        )),
        Verdict::New => target.user_known_hosts.first().map_or(Ok(()), |file| {
            tracing::info!("recording the host key {print} of {} in {}", target.known_as, file.display());
            known.record(key, file).map_err(|error| {
                format!("cannot record the host key in {}: {error}. Set UserKnownHostsFile to another", file.display())
            })
        }),
    }
}

fn authenticate(session: &Session, target: &Target) -> Result<(), String> {
    let mut failures = Vec::new();
    let mut accepted = |what: &Path, outcome: Result<(), String>| {
        outcome.map_err(|reason| failures.push(format!("{}: {reason}", what.display()))).is_ok()
    };
    let mut usual_keys = target.identity_files.iter().filter(|file| file.exists());
    let logged_in = target.key.iter().any(|file| accepted(file, use_key(session, &target.user, file)))
        || target.agent.iter().any(|socket| accepted(Path::new("the agent"), use_agent(session, target, socket)))
        || usual_keys.any(|file| accepted(file, use_key(session, &target.user, file)));
    // Asking for the methods logs in to a server that wants no credentials.
    if logged_in || (session.auth_methods(&target.user).is_ok() && session.authenticated()) {
        return Ok(());
    }
    let tried = if failures.is_empty() { "no key was found".to_owned() } else { failures.join("; ") };
    Err(format!(
        "authentication failed ({tried}). Check TERMINAL_SSH_USER and TERMINAL_SSH_KEY; a key with a passphrase \
         has to be in the agent (`ssh-add`)"
    ))
}

fn use_key(session: &Session, user: &str, file: &Path) -> Result<(), String> {
    File::open(file).map_err(|error| error.to_string())?;
    let offer = |public: Option<&Path>| session.userauth_pubkey_file(user, public, file, Some(""));
    let certificate = with_suffix(file, "-cert.pub");
    if certificate.exists() && offer(Some(&certificate)).is_ok() {
        return Ok(());
    }
    offer(None).map_err(|error| error.message().to_owned())
}

/// Offers each of the agent's keys; `Session::userauth_agent` would try only the first.
fn use_agent(session: &Session, target: &Target, socket: &Path) -> Result<(), String> {
    let offer_all = || {
        let mut agent = session.agent()?;
        agent.set_identity_path(socket)?;
        agent.connect()?;
        agent.list_identities()?;
        let named: Vec<_> =
            target.key.iter().chain(&target.identity_files).filter_map(|file| public_key(file)).collect();
        let mut identities = agent.identities()?;
        // A server hangs up after a few wrong keys, so those that the settings name go first.
        identities.sort_by_key(|identity| !named.iter().any(|key| key == identity.blob()));
        identities.retain(|identity| !target.identities_only || named.iter().any(|key| key == identity.blob()));
        Ok(identities.iter().any(|identity| agent.userauth(&target.user, identity).is_ok()))
    };
    let accepted = offer_all().map_err(|error: ssh2::Error| error.message().to_owned())?;
    if accepted { Ok(()) } else { Err("none of its keys was accepted".to_owned()) }
}

fn public_key(file: &Path) -> Option<Vec<u8>> {
    let text = fs::read_to_string(with_suffix(file, ".pub")).or_else(|_| fs::read_to_string(file)).ok()?;
    STANDARD.decode(text.split_whitespace().nth(1)?).ok()
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
