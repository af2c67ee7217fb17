//! Runs a script on a terminal.

use super::BASH_ARGUMENTS;
use crate::{Backend, ChannelKind, Error, Event, Process, SpawnRequest, Stdin, Transport};

const STORE: &str = r#"file=${TMPDIR:-/tmp}/$name; umask 077; set -C; cat >"$file" && printf %s "$file""#;
const LOAD: &str = r#"eval "set --; $(cat "$1"; rm -f "$1")""#;

/// A terminal would echo and edit the script, so it travels through a private file that is removed as it is read.
pub(crate) async fn spawn_on_pty(
    backend: &dyn Backend,
    transport: &dyn Transport,
    request: SpawnRequest,
) -> Result<Box<dyn Process>, Error> {
    let name = request.scratch.unwrap_or_else(|| format!("toolyard.{}", crate::random_id()));
    let store = SpawnRequest::new(format!("name={name}; {STORE}"));
    let store = SpawnRequest { stdin: Stdin::Bytes(request.script.into()), ..store };
    let mut store = backend.spawn(store).await?;
    let (mut path, mut complaint) = (String::new(), String::new());
    loop {
        match store.next().await? {
            Event::Stdout(bytes) => path += &String::from_utf8_lossy(&bytes),
            Event::Stderr(bytes) => complaint += &String::from_utf8_lossy(&bytes),
            Event::Exit(0) => break,
            Event::Exit(_) => {
                return Err(Error::Unavailable(format!(
                    "A PTY needs a writable temporary directory: {}",
                    complaint.trim()
                )));
            }
        }
    }
    let opened = transport.open(&[&BASH_ARGUMENTS[..], &["-c", LOAD, "bash", &path]].concat(), ChannelKind::Pty).await;
    if opened.is_err() {
        _ = backend.spawn(SpawnRequest::new(format!("rm -f {}", crate::quote(&path)))).await;
    }
    opened
}
