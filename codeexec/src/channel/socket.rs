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
use toolyard_protocol::{ToolError, tool_error};

use super::{Channel, File, MAX_REQUEST_BYTES, Request, removal, remove};
use crate::launch::WORK_FOLDER;

const MAX_ARRIVING: usize = 16;

pub(super) struct Socket {
    shell: Shell,
    folder: Folder,
    listener: UnixListener,
    arriving: FuturesUnordered<BoxFuture<'static, io::Result<Request>>>,
}

/// A folder that we made, removed when this is dropped.
struct Folder(String);

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

impl Socket {
    pub(super) fn open(shell: &Shell, folder: String, files: &[File<'_>]) -> Result<Self, ToolError> {
        let (folder, listener) = stage(&folder, files).map_err(|cause| {
            tool_error(format!("The script could not be set up in {folder}: {cause}. Check TMPDIR and its free space."))
        })?;
        Ok(Self { shell: shell.clone(), folder, listener, arriving: FuturesUnordered::new() })
    }
}

fn stage(folder: &str, files: &[File<'_>]) -> io::Result<(Folder, UnixListener)> {
    DirBuilder::new().mode(0o700).create(folder)?;
    let (made, path) = (Folder(folder.to_owned()), Path::new(folder));
    fs::create_dir(path.join(WORK_FOLDER))?;
    files.iter().try_for_each(|(name, text)| fs::write(path.join(name), text))?;
    Ok((made, UnixListener::bind(path.join("socket"))?))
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
        &self.folder.0
    }

    /// The folder then goes even if this process is killed.
    fn around(&self, launch: String) -> Script {
        Script::new(launch).after_kill(removal(self.folder()))
    }

    async fn next(&mut self) -> Result<Request, ToolError> {
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if self.arriving.len() < MAX_ARRIVING => {
                    let (connection, _) =
                        accepted.map_err(|cause| tool_error(format!("The script's call could not be taken: {cause}")))?;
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
        let path = folder.0.clone();
        _ = tokio::task::spawn_blocking(move || drop(folder)).await;
        if Path::new(&path).exists() {
            remove(&shell, &path).await;
        }
    }
}
