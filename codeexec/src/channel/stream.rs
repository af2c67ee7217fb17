//! For a backend with a streaming stdin: a relay in the sandbox holds the socket, and talks to the host on its own
//! stdin and stdout. The script's streams stay its own, and the relay clears up even if the host disappears.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio::time::timeout;
use toolyard_environments::{Script, Shell, StdinWriter};
use toolyard_protocol::{ToolError, tool_error};

use super::lines::Lines;
use super::{CHORE_DEADLINE, Channel, File, Request, remove, staging};
use crate::launch::Launch;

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
        files: &[File<'_>],
        launch: &Launch,
    ) -> Result<Self, ToolError> {
        // The subshell keeps the script's PATH away from the removal on exit.
        let source = format!("{}(\n{})", staging(&folder, files), launch.relay(&folder));
        // The script's own time limit ends the relay too.
        let mut relay = shell.start_raw(Script::new(source).streaming_stdin().timeout(Duration::MAX)).await?;
        let answers = Arc::new(Mutex::new(relay.take_stdin().ok_or_else(ended)?));
        let mut requests = Lines::new(relay);
        let too_slow = |_| tool_error(format!("Python did not start in {} s.", CHORE_DEADLINE.as_secs()));
        timeout(CHORE_DEADLINE, requests.next()).await.map_err(too_slow)??.ok_or_else(ended)?;
        Ok(Self { shell: shell.clone(), folder, requests, answers })
    }
}

fn ended() -> ToolError {
    tool_error("The script's link to its tools was closed. Check what it has done before you run it again.")
}

#[async_trait]
impl Channel for Stream {
    fn folder(&self) -> &str {
        &self.folder
    }

    async fn next(&mut self) -> Result<Request, ToolError> {
        let (id, json) = self.requests.next().await?.ok_or_else(ended)?;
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
