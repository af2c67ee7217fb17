//! For a script on this machine: a Unix socket in its private folder, with a connection for each call.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use toolyard_environments::{Script, Shell};
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use super::folder::{removal, remove};
use super::interface::{Channel, MAX_REQUEST_BYTES, Request};
use crate::launch::{File, WORK_FOLDER};

/// The most requests that are being read at once.
const MAX_ARRIVING: usize = 16;

pub(super) struct Socket {
    shell: Shell,
    folder: Folder,
    listener: UnixListener,
    arriving: FuturesUnordered<BoxFuture<'static, io::Result<Request>>>,
}

/// A folder that we made, removed when this is dropped.
struct Folder {
    path: String,
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.path);
    }
}

impl Socket {
    pub(super) fn open(shell: &Shell, folder: String, files: &[File]) -> Result<Self, ToolError> {
        let (folder, listener) = stage(&folder, files).map_err(|cause| {
            tool_error(format!("The script could not be set up in {folder}: {cause}. Check TMPDIR and its free space."))
                .with_kind(ErrorKind::Unavailable)
                .with_source(cause)
        })?;
        Ok(Self { shell: shell.clone(), folder, listener, arriving: FuturesUnordered::new() })
    }
}

/// Makes the folder, fills it, and listens in it. A failure on the way removes the folder again.
fn stage(folder: &str, files: &[File]) -> io::Result<(Folder, UnixListener)> {
    DirBuilder::new().mode(0o700).create(folder)?;
    let made = Folder { path: folder.to_owned() };
    let path = Path::new(folder);
    fs::create_dir(path.join(WORK_FOLDER))?;
    for File { name, text } in files {
        fs::write(path.join(name), text)?;
    }
    Ok((made, UnixListener::bind(path.join("socket"))?))
}

fn not_accepted(cause: io::Error) -> ToolError {
    tool_error(format!("The script's call could not be taken: {cause}")).with_kind(ErrorKind::Lost).with_source(cause)
}

async fn receive(mut connection: UnixStream) -> io::Result<Request> {
    let mut json = Vec::new();
    (&mut connection).take(MAX_REQUEST_BYTES as u64).read_to_end(&mut json).await?;
    let reply = move |answer: String| {
        async move {
            // A caller that has gone needs no answer, and the script's other threads carry on.
            _ = connection.write_all(answer.as_bytes()).await;
            Ok(())
        }
        .boxed()
    };
    Ok(Request { json, reply: Box::new(reply) })
}

#[async_trait]
impl Channel for Socket {
    fn folder(&self) -> &str {
        &self.folder.path
    }

    /// Has the folder removed with the script's processes, which happens even if toolyard itself is killed.
    fn wrap(&self, launch: String) -> Script {
        Script::new(launch).after_kill(removal(self.folder()))
    }

    async fn next(&mut self) -> Result<Request, ToolError> {
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if self.arriving.len() < MAX_ARRIVING => {
                    let (connection, _) = accepted.map_err(not_accepted)?;
                    self.arriving.push(receive(connection).boxed());
                }
                Some(received) = self.arriving.next() => match received {
                    Ok(request) => return Ok(request),
                    Err(cause) => tracing::debug!("a script broke off a call: {cause}"),
                },
            }
        }
    }

    async fn close(self: Box<Self>) {
        let Self { shell, folder, .. } = *self;
        let path = folder.path.clone();
        _ = tokio::task::spawn_blocking(move || drop(folder)).await;
        // The script may have made folders that need a `chmod` before they can be emptied.
        if Path::new(&path).exists() {
            remove(&shell, &path).await;
        }
    }
}
