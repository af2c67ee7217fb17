//! An engine at an `ssh://` address, offered as a private local socket.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// Runs `ssh` for each connection to its socket. Dropping it ends them all.
pub(super) struct Tunnel {
    folder: TempDir,
    _listener: AbortOnDropHandle<()>,
}

impl Tunnel {
    pub(super) fn open(address: &str, variables: &BTreeMap<String, String>) -> io::Result<Self> {
        let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        let listener = UnixListener::bind(folder.path().join("engine"))?;
        let address = address.to_owned();
        let variables = variables.clone();
        let listener = tokio::spawn(async move {
            let mut clients = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                // The set keeps each finished task until it is collected.
                while clients.try_join_next().is_some() {}
                match dial(stream, &address, &variables) {
                    Ok(mut ssh) => drop(clients.spawn(async move { ssh.wait().await })),
                    Err(error) => tracing::warn!("cannot run `ssh` to reach {address}: {error}"),
                }
            }
        });
        Ok(Self { folder, _listener: AbortOnDropHandle::new(listener) })
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.folder.path().join("engine")
    }
}

fn dial(stream: UnixStream, address: &str, variables: &BTreeMap<String, String>) -> io::Result<Child> {
    let stream = stream.into_std()?;
    stream.set_nonblocking(false)?;
    let mut ssh = Command::new("ssh");
    ssh.env_clear().envs(variables).args(["-T", "-oBatchMode=yes", "-oConnectTimeout=10", "-oLogLevel=ERROR", "--"]);
    ssh.args([address, "docker system dial-stdio"])
        .stdin(OwnedFd::from(stream.try_clone()?))
        .stdout(OwnedFd::from(stream));
    ssh.stderr(Stdio::inherit()).kill_on_drop(true).spawn()
}
