//! Decides whether to trust the key that a server shows. Everything here blocks.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ssh2::{HashType, Session};
use tempfile::NamedTempFile;

use super::known_hosts::{KnownHost, Verdict, append_line, key_type};
use super::target::{Client, Target};

/// The first bytes of a key revocation list, as `ssh-keygen -k` writes one.
const REVOCATION_LIST_MAGIC: &[u8] = b"SSHKRL\n\0";

/// The key that a server has shown.
struct HostKey {
    bytes: Vec<u8>,
    kind: String,
    base64: String,
    fingerprint: String,
}

impl HostKey {
    fn of(session: &Session) -> Result<Self, String> {
        let (bytes, _) = session.host_key().ok_or("the server sent no host key")?;
        let hash = session.host_key_hash(HashType::Sha256).unwrap_or_default();
        Ok(Self {
            bytes: bytes.to_vec(),
            kind: key_type(bytes).ok_or("the server's host key has no type")?.to_owned(),
            base64: STANDARD.encode(bytes),
            fingerprint: format!("SHA256:{}", STANDARD_NO_PAD.encode(hash)),
        })
    }
}

/// Returns the host's keys on record. They decide which of its keys the server is asked for.
pub(super) fn keys_on_record(client: &Client, target: &Target) -> Result<KnownHost, String> {
    let files = target.user_known_hosts.iter().chain(&target.global_known_hosts);
    let mut known = KnownHost::load(target.known_as.clone(), files)?;
    add_from_command(&mut known, client, target, None)?;
    Ok(known)
}

/// Checks the server's key, and records a new one if that is allowed.
pub(super) fn verify(session: &Session, client: &Client, target: &Target, mut known: KnownHost) -> Result<(), String> {
    let key = HostKey::of(session)?;
    let fingerprint = &key.fingerprint;
    if let Some(file) = &target.revoked_keys {
        check_not_revoked(&key, file, client)?;
    }
    add_from_command(&mut known, client, target, Some(&key))?;
    match known.check(&key.bytes) {
        Verdict::Known => Ok(()),
        Verdict::Changed(place) => Err(format!(
            "the host key has changed: the server shows {fingerprint}, which is not the key at {place}. Someone may be \
             intercepting the connection. If the change is expected, run `ssh-keygen -R '{}'`",
            target.known_as
        )),
        Verdict::Revoked(place) => Err(format!("the host key {fingerprint} is revoked at {place}")),
        Verdict::NeedsCertificate(place) => Err(format!(
            "{place} vouches for this host by certificate, which toolyard cannot check. Confirm that its host key \
             is {fingerprint}, and add that key to known_hosts"
        )),
        Verdict::New if target.refuses_new_keys => Err(format!(
            "the host key {fingerprint} is unknown and StrictHostKeyChecking is on. Confirm it and add it to known_hosts"
        )),
        Verdict::New => {
            let Some(file) = target.user_known_hosts.first() else { return Ok(()) };
            tracing::info!("recording the host key {fingerprint} of {} in {}", target.known_as, file.display());
            record(&key, file, client, target).map_err(|error| {
                format!("cannot record the host key in {}: {error}. Set UserKnownHostsFile to another", file.display())
            })
        }
    }
}

/// Fails if the file of `RevokedHostKeys` lists the key, or cannot be read and so might.
fn check_not_revoked(key: &HostKey, file: &Path, client: &Client) -> Result<(), String> {
    let unreadable = |error: io::Error| format!("cannot check the RevokedHostKeys in {}: {error}", file.display());
    let content = fs::read(file).map_err(unreadable)?;
    let is_revoked = if content.starts_with(REVOCATION_LIST_MAGIC) {
        is_in_revocation_list(key, file, client).map_err(unreadable)?
    } else {
        String::from_utf8_lossy(&content).split_whitespace().any(|word| word == key.base64)
    };
    if is_revoked {
        return Err(format!("the host key {} is revoked in {}", key.fingerprint, file.display()));
    }
    Ok(())
}

fn is_in_revocation_list(key: &HostKey, list: &Path, client: &Client) -> io::Result<bool> {
    let mut public_key = NamedTempFile::new()?;
    writeln!(public_key, "{} {}", key.kind, key.base64)?;
    let answer = client.command("ssh-keygen").arg("-Qf").arg(list).arg(public_key.path()).output()?;
    match answer.status.code() {
        Some(0) => Ok(false),
        Some(1) => Ok(true),
        _ => Err(io::Error::other(String::from_utf8_lossy(&answer.stderr).trim().to_owned())),
    }
}

/// Adds the entries that `KnownHostsCommand` prints. Like OpenSSH, this asks once before the server has shown its key
/// and once after.
fn add_from_command(
    known: &mut KnownHost,
    client: &Client,
    target: &Target,
    key: Option<&HostKey>,
) -> Result<(), String> {
    let Some((program, arguments)) = target.known_hosts_command.split_first() else { return Ok(()) };
    let mut tokens = target.tokens.clone();
    tokens.set('H', &target.known_as);
    tokens.set('I', if key.is_some() { "HOSTNAME" } else { "ORDER" });
    tokens.set('t', key.map_or("NONE", |key| &key.kind));
    tokens.set('K', key.map_or("NONE", |key| &key.base64));
    tokens.set('f', key.map_or("NONE", |key| &key.fingerprint));

    let mut command = client.command(program);
    command.args(arguments.iter().map(|argument| tokens.expand(argument))).stdin(Stdio::null());
    let answer = command.output().map_err(|error| format!("cannot run the KnownHostsCommand {program}: {error}"))?;
    if !answer.status.success() {
        let complaint = String::from_utf8_lossy(&answer.stderr);
        return Err(format!("the KnownHostsCommand {program} failed ({}): {}", answer.status, complaint.trim()));
    }
    known.add_entries("KnownHostsCommand", &answer.stdout)
}

fn record(key: &HostKey, file: &Path, client: &Client, target: &Target) -> io::Result<()> {
    let line = format!("{} {} {}\n", target.known_as, key.kind, key.base64);
    if target.hashes_known_hosts {
        return append_line(file, &with_hashed_name(&line, client)?);
    }
    append_line(file, &line)
}

fn with_hashed_name(line: &str, client: &Client) -> io::Result<String> {
    // ssh-keygen rewrites a file in place, and leaves the old one beside it.
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("known_hosts");
    fs::write(&file, line)?;
    let answer = client.command("ssh-keygen").arg("-Hf").arg(&file).output()?;
    if !answer.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&answer.stderr).trim().to_owned()));
    }
    fs::read_to_string(file)
}
