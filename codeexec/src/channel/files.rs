//! For a backend without a streaming stdin: the script writes request files, and the host writes response files.
//! The host's poll waits inside the sandbox, so a call is heard at once and a quiet script costs few commands.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use toolyard_environments::{Error, Script, Shell, compact_script, quote};
use toolyard_protocol::{ToolError, tool_error};

use super::folder::{chore, removal_on_exit, remove, staging};
use super::interface::{Channel, Request};
use super::lines::{Line, Lines};
use crate::launch::File;

const POLL: &str = include_str!("../sandbox/poll.sh");

pub(super) struct Files {
    shell: Shell,
    folder: String,
    /// A stream keeps the poll that is starting when a read of it is dropped, so no request is lost.
    requests: BoxStream<'static, Result<Line, ToolError>>,
    removed: bool,
}

impl Files {
    pub(super) async fn open(shell: &Shell, folder: String, files: &[File]) -> Result<Self, ToolError> {
        let calls = quote(format!("{folder}/calls"));
        let source = format!("{}mkdir {calls} && trap - EXIT", staging(&folder, files));
        // Once the script's shell has removed the folder, only that shell's own end is left to wait for.
        let poll = format!("cd {calls} 2>/dev/null || exec sleep 1\n{}", compact_script(POLL));
        let poller = Poller { shell: shell.clone(), poll, current: None };
        let requests = stream::unfold(poller, |mut poller| async {
            let request = poller.next().await;
            Some((request, poller))
        });
        // The channel exists before its folder does, so that its drop clears up after a set-up that was cut short.
        let channel = Self { shell: shell.clone(), folder, requests: requests.boxed(), removed: false };
        chore(shell, source).await?;
        Ok(channel)
    }
}

/// Runs one poll after another.
struct Poller {
    shell: Shell,
    poll: String,
    current: Option<Lines>,
}

impl Poller {
    async fn next(&mut self) -> Result<Line, ToolError> {
        loop {
            if let Some(lines) = &mut self.current
                && let Some(request) = lines.next().await?
            {
                return Ok(request);
            }
            // A poll is not read while the script's calls are at their limit, so the clock must not count against it.
            let poll = Script::new(&self.poll).timeout(Duration::MAX);
            let running = self.shell.start_raw(poll).await.map_err(Error::into_tool_error)?;
            self.current = Some(Lines::new(running));
        }
    }
}

#[async_trait]
impl Channel for Files {
    fn folder(&self) -> &str {
        &self.folder
    }

    /// Has the script's own shell remove the folder, since no command can be started once the environment shuts down.
    fn wrap(&self, launch: String) -> Script {
        let removal = removal_on_exit(&self.folder);
        // That shell's stderr is silenced, since it would report a killed script by quoting the whole launch.
        // The script gets the real stderr back from descriptor 3.
        Script::new(format!("{removal}exec 3>&2 2>/dev/null\n(exec 2>&3 3>&-\n{launch})"))
    }

    async fn next(&mut self) -> Result<Request, ToolError> {
        let Line { id, json } =
            self.requests.next().await.ok_or_else(|| tool_error("The script's requests ended."))??;
        let shell = self.shell.clone();
        let calls = quote(format!("{}/calls", self.folder));
        let reply = move |answer: String| {
            let write = format!("printf %s {} >{id}.answer && mv {id}.answer {id}.response", quote(answer));
            async move { chore(&shell, format!("cd {calls} 2>/dev/null || exit 0\n{write}")).await }.boxed()
        };
        Ok(Request { json, reply: Box::new(reply) })
    }

    async fn close(mut self: Box<Self>) {
        remove(&self.shell, &self.folder).await;
        self.removed = true;
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if self.removed {
            return;
        }
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let shell = self.shell.clone();
            let folder = std::mem::take(&mut self.folder);
            runtime.spawn(async move { remove(&shell, &folder).await });
        }
    }
}
