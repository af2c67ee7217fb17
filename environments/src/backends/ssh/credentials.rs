//! Logs in with the user's keys and certificates. Everything here blocks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ssh2::{PublicKey, Session};

use super::known_hosts::key_type;
use super::target::Target;

const CERTIFICATE_SUFFIX: &str = "-cert.pub";
/// A certificate of this type fails in the agent, because libssh2 asks for a SHA-1 signature, which servers refuse.
const RSA_CERTIFICATE: &str = "ssh-rsa-cert-v01@openssh.com";

enum Credential<'a> {
    /// A private key's file.
    Key(&'a Path),
    /// An agent's socket.
    Agent(&'a Path),
}

/// Offers the key from our settings, then the agent's keys, then the usual files, until one is accepted.
pub(super) fn authenticate(session: &Session, target: &Target) -> Result<(), String> {
    let mut failures = Vec::new();
    let own_key = target.key.as_deref().map(Credential::Key);
    let agent = target.agent.as_deref().map(Credential::Agent);
    let usual_keys = target.identity_files.iter().filter(|file| file.exists()).map(|file| Credential::Key(file));
    for credential in own_key.into_iter().chain(agent).chain(usual_keys) {
        let outcome = match credential {
            Credential::Key(file) => {
                use_key(session, target, file).map_err(|reason| format!("{}: {reason}", file.display()))
            }
            Credential::Agent(socket) => {
                use_agent(session, target, socket).map_err(|reason| format!("the agent: {reason}"))
            }
        };
        match outcome {
            Ok(()) => return Ok(()),
            Err(failure) => failures.push(failure),
        }
    }
    // Asking for the methods logs in to a server that wants no credentials.
    if session.auth_methods(&target.user).is_ok() && session.authenticated() {
        return Ok(());
    }
    let tried = if failures.is_empty() { "no key was found".to_owned() } else { failures.join("; ") };
    Err(format!(
        "authentication failed ({tried}). Check TERMINAL_SSH_USER and TERMINAL_SSH_KEY; a key with a passphrase \
         has to be in the agent (`ssh-add`)"
    ))
}

/// Offers each certificate that may be this key's, and then the key alone.
fn use_key(session: &Session, target: &Target, file: &Path) -> Result<(), String> {
    File::open(file).map_err(|error| error.to_string())?;
    let offer = |public: Option<&Path>| session.userauth_pubkey_file(&target.user, public, file, Some(""));
    let key = public_key_of(file);
    let may_be_its_own = |certificate: &&PathBuf| {
        let Some(certificate) = read_blob(certificate) else { return false };
        key.as_ref().is_none_or(|key| stands_for(&certificate, key))
    };
    let beside_it = with_suffix(file, CERTIFICATE_SUFFIX);
    for certificate in target.certificate_files.iter().chain([&beside_it]).filter(may_be_its_own) {
        if offer(Some(certificate)).is_ok() {
            return Ok(());
        }
    }
    offer(None).map_err(|error| error.message().to_owned())
}

/// Offers each of the agent's keys; `Session::userauth_agent` would try only the first.
fn use_agent(session: &Session, target: &Target, socket: &Path) -> Result<(), String> {
    let describe = |error: ssh2::Error| error.message().to_owned();
    let mut agent = session.agent().map_err(describe)?;
    agent.set_identity_path(socket).map_err(describe)?;
    agent.connect().map_err(describe)?;
    agent.list_identities().map_err(describe)?;
    let mut identities = agent.identities().map_err(describe)?;

    let named_files = target.key.iter().chain(&target.identity_files).chain(&target.certificate_files);
    let named_keys: Vec<Vec<u8>> = named_files.filter_map(|file| public_key_of(file)).collect();
    let is_named = |identity: &PublicKey| named_keys.iter().any(|key| stands_for(identity.blob(), key));
    // A server hangs up after a few wrong keys, so those that the settings name go first.
    identities.sort_by_key(|identity| !is_named(identity));
    identities.retain(|identity| !target.identities_only || is_named(identity));
    if identities.iter().any(|identity| agent.userauth(&target.user, identity).is_ok()) {
        return Ok(());
    }
    let has_rsa_certificate = identities.iter().any(|identity| key_type(identity.blob()) == Some(RSA_CERTIFICATE));
    if has_rsa_certificate {
        return Err(
            "none of its keys was accepted, and toolyard can use an RSA certificate only from a file: name its \
                    key in IdentityFile, or use an Ed25519 or ECDSA key"
                .to_owned(),
        );
    }
    Err("none of its keys was accepted".to_owned())
}

/// Whether an identity is this key, or a certificate for it.
///
/// A key starts with the name of its type, and a certificate holds all that follows that name.
fn stands_for(identity: &[u8], key: &[u8]) -> bool {
    let Some(kind) = key_type(key) else { return false };
    let key_material = &key[size_of::<u32>() + kind.len()..];
    memchr::memmem::find(identity, key_material).is_some()
}

/// Returns the public half of a key, whose path may be that of either half.
fn public_key_of(file: &Path) -> Option<Vec<u8>> {
    read_blob(&with_suffix(file, ".pub")).or_else(|| read_blob(file))
}

/// Reads the file of a public key or a certificate, whose one line is `TYPE BASE64 COMMENT`.
fn read_blob(file: &Path) -> Option<Vec<u8>> {
    let text = fs::read_to_string(file).ok()?;
    let blob = STANDARD.decode(text.split_whitespace().nth(1)?).ok()?;
    key_type(&blob).is_some().then_some(blob)
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
