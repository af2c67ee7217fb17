//! Runs a script on a terminal.
//!
//! A terminal would echo and edit a script that was typed into it. So one script stores it in a private file, and the
//! bash on the terminal reads that file and removes it.

use crate::backend::stub::BASH;
use crate::{Backend, ChannelKind, Error, Event, Process, Role, SpawnRequest, Stdin, Transport, quote, random_id};

/// Copies stdin to a new file called `$name` in the temporary directory, and prints the file's path.
const STORE: &str = r#"file=${TMPDIR:-/tmp}/$name; umask 077; set -C; cat >"$file" && printf %s "$file""#;
/// Runs the file `$1` with no arguments, and removes it first.
const LOAD: &str = r#"eval "set --; $(cat "$1"; rm -f "$1")""#;

pub(crate) async fn spawn_on_pty(
    backend: &dyn Backend,
    transport: &dyn Transport,
    request: SpawnRequest,
) -> Result<Box<dyn Process>, Error> {
    let name = request.scratch.unwrap_or_else(|| format!("toolyard.{}", random_id()));
    let path = store(backend, &name, request.script).await?;
    let command = [&BASH[..], &["-c", LOAD, "bash", &path]].concat();
    let opened = transport.open(&command, ChannelKind::Pty).await;
    if opened.is_err() {
        _ = backend.spawn(SpawnRequest::new(format!("rm -f {}", quote(&path))).with_role(Role::Tool)).await;
    }
    opened
}

/// Writes the script to a temporary file in the sandbox, and returns the file's path.
async fn store(backend: &dyn Backend, name: &str, script: String) -> Result<String, Error> {
    let request = SpawnRequest::new(format!("name={name}; {STORE}"));
    let mut process = backend.spawn(request.with_role(Role::Tool).with_stdin(Stdin::Bytes(script.into()))).await?;
    let mut path = Vec::new();
    let mut complaint = Vec::new();
    loop {
        match process.next().await? {
            Event::Stdout(bytes) => path.extend(bytes),
            Event::Stderr(bytes) => complaint.extend(bytes),
            Event::Exit(0) => return Ok(String::from_utf8_lossy(&path).into_owned()),
            Event::Exit(_) => {
                let complaint = String::from_utf8_lossy(complaint.trim_ascii());
                return Err(Error::Unavailable(format!("A PTY needs a writable temporary directory: {complaint}")));
            }
        }
    }
}
