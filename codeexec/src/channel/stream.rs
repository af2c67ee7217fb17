//! For a backend with a streaming stdin: a relay in the sandbox holds the socket, and talks to the host on its own
//! stdin and stdout. The script's streams stay its own, and the relay clears up even if the host disappears.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio::time::timeout;
use toolyard_environments::{Error, Script, Shell, StdinWriter};
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use super::folder::{CHORE_DEADLINE, remove, staging};
use super::interface::{Channel, Request};
use super::lines::{Line, Lines};
use crate::launch::{File, Launch};

pub(super) struct Stream {
    shell: Shell,
    folder: String,
    requests: Lines,
    answers: Arc<Mutex<StdinWriter>>,
}

impl Stream {
    pub(super) async fn open(
        shell: &Shell,
        folder: String,
        files: &[File],
        launch: &Launch,
    ) -> Result<Self, ToolError> {
        // The subshell keeps the script's PATH away from the removal on exit.
        let source = format!("{}(\n{})", staging(&folder, files), launch.relay(&folder));
        // The script's own time limit ends the relay too.
        let script = Script::new(source).streaming_stdin().timeout(Duration::MAX);
        let mut relay = shell.start_raw(script).await.map_err(Error::into_tool_error)?;
        let answers = Arc::new(Mutex::new(relay.take_stdin().ok_or_else(ended)?));
        let mut requests = Lines::new(relay);
        let too_slow = |_| {
            tool_error(format!("Python did not start in {} s.", CHORE_DEADLINE.as_secs()))
                .with_kind(ErrorKind::TimedOut)
        };
        // The relay's first line is no request. It says that the socket is ready.
        let ready = timeout(CHORE_DEADLINE, requests.next()).await.map_err(too_slow)??;
        ready.ok_or_else(ended)?;
        Ok(Self { shell: shell.clone(), folder, requests, answers })
    }
}

fn ended() -> ToolError {
    tool_error("The script's link to its tools was closed. Check what it has done before you run it again.")
        .with_kind(ErrorKind::Lost)
}

#[async_trait]
impl Channel for Stream {
    fn folder(&self) -> &str {
        &self.folder
    }

    async fn next(&mut self) -> Result<Request, ToolError> {
        let Line { id, json } = self.requests.next().await?.ok_or_else(ended)?;
        let answers = Arc::clone(&self.answers);
        let reply = move |answer: String| {
            async move {
                let mut answers = answers.lock().await;
                answers.write_all(format!("{id} {answer}\n").as_bytes()).await.map_err(|_| ended())?;
                answers.flush().await.map_err(|_| ended())
            }
            .boxed()
        };
        Ok(Request { json, reply: Box::new(reply) })
    }

    async fn close(self: Box<Self>) {
        let Self { shell, folder, mut requests, answers } = *self;
        // At the end of its stdin the relay exits, and its shell removes the folder.
        let wind_down = async {
            answers.lock().await.shutdown().await?;
            drop(answers);
            while requests.next().await?.is_some() {}
            Ok::<(), ToolError>(())
        };
        if !matches!(timeout(CHORE_DEADLINE, wind_down).await, Ok(Ok(()))) {
            remove(&shell, &folder).await;
        }
    }
}
