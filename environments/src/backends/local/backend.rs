//! One open local backend, and a script that runs on it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio_util::task::AbortOnDropHandle;

use super::descriptors::{DescriptorUse, QUEUE_DEADLINE};
use super::shells::Shells;
use crate::backend::pty::spawn_on_pty;
use crate::backend::stub::{ScriptInput, frame};
use crate::{Backend, ChannelKind, ChildProcess, Error, Event, Process, SpawnRequest, Stdin, StdinWriter, Transport};

/// How long a script may take to be handed to its bash, beyond any wait for descriptors.
const HAND_OVER_DEADLINE: Duration = Duration::from_secs(60);

pub(super) struct Local {
    shells: Arc<Shells>,
    directory: Option<PathBuf>,
    is_closed: AtomicBool,
}

impl Local {
    pub(super) fn open(shells: Arc<Shells>, directory: Option<PathBuf>) -> Self {
        shells.note_backend_opened();
        Self { shells, directory, is_closed: AtomicBool::new(false) }
    }
}

#[async_trait]
impl Backend for Local {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        if request.pty {
            return spawn_on_pty(self, &Terminals(Arc::clone(&self.shells)), request).await;
        }
        let input = if matches!(request.stdin, Stdin::Empty) { ScriptInput::Nothing } else { ScriptInput::Everything };
        let (child, mut stdin) = self.shells.run(&frame(&request.script, input), request.role).await?;
        let mut process = LocalProcess::new(child, &self.shells);
        match request.stdin {
            Stdin::Empty => {}
            Stdin::Stream => process.stdin = Some(stdin),
            Stdin::Bytes(bytes) => {
                // A script may end without reading its input, so a failed write is no fault.
                let feed = async move { _ = stdin.write_all(&bytes).await };
                process.feeder = Some(AbortOnDropHandle::new(tokio::spawn(feed)));
            }
        }
        Ok(Box::new(process))
    }

    fn spawn_deadline(&self) -> Option<Duration> {
        Some(QUEUE_DEADLINE + HAND_OVER_DEADLINE)
    }

    fn start_directory(&self) -> Option<String> {
        self.directory.as_ref().map(|directory| directory.to_string_lossy().into_owned())
    }

    async fn close(&self) -> Result<(), Error> {
        if !self.is_closed.swap(true, Ordering::Relaxed) {
            self.shells.note_backend_closed().await;
        }
        Ok(())
    }
}

/// Starts bash on a terminal, for [`spawn_on_pty`].
struct Terminals(Arc<Shells>);

#[async_trait]
impl Transport for Terminals {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let arguments = command.get(1..).unwrap_or_default();
        let mut process = LocalProcess::new(self.0.start_with(arguments, kind).await?, &self.0);
        process.stdin = process.child.take_stdin();
        Ok(Box::new(process))
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

struct LocalProcess {
    child: ChildProcess,
    stdin: Option<StdinWriter>,
    /// The task that writes input which was known in advance.
    feeder: Option<AbortOnDropHandle<()>>,
    shells: Arc<Shells>,
    /// This comes last, so that a waiting script is woken only after the descriptors above have been closed.
    _descriptors: DescriptorUse,
}

impl LocalProcess {
    fn new(child: ChildProcess, shells: &Arc<Shells>) -> Self {
        let _descriptors = shells.descriptors.note_use();
        Self { child, stdin: None, feeder: None, shells: Arc::clone(shells), _descriptors }
    }
}

#[async_trait]
impl Process for LocalProcess {
    async fn next(&mut self) -> Result<Event, Error> {
        self.child.next().await
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }

    async fn kill(&mut self) {
        self.child.kill().await;
    }
}

impl Drop for LocalProcess {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.shells.survivor_pipes.adopt(self.child.take_open_pipes(), &runtime);
        }
    }
}
