//! For a backend without a streaming stdin: the script writes request files, and the host writes response files.
//! The host's poll waits inside the sandbox, so a call is heard at once and a quiet script costs few commands.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use toolyard_environments::{Script, Shell, quote};
use toolyard_protocol::{ToolError, tool_error};

use super::lines::Lines;
use super::{Channel, File, Request, chore, removal_on_exit, remove, staging};

const POLL: &str = include_str!("../sandbox/poll.sh");

pub(super) struct Files {
    shell: Shell,
    folder: String,
    requests: BoxStream<'static, Result<(String, Vec<u8>), ToolError>>,
    removed: bool,
}

impl Files {
    pub(super) async fn open(shell: &Shell, folder: String, files: &[File<'_>]) -> Result<Self, ToolError> {
        let calls = quote(format!("{folder}/calls"));
        let source = format!("{}mkdir {calls} && trap - EXIT", staging(&folder, files));
        // Once the script's shell has removed the folder, only that shell's own end is left to wait for.
        let poll = format!("cd {calls} 2>/dev/null || exec sleep 1\n{POLL}");
        let poller = Poller { shell: shell.clone(), poll, current: None };
        let requests = stream::unfold(poller, |mut poller| async { Some((poller.next().await, poller)) }).boxed();
        let channel = Self { shell: shell.clone(), folder, requests, removed: false };
        chore(shell, source).await.map(|()| channel)
    }
}

struct Poller {
    shell: Shell,
    poll: String,
    current: Option<Lines>,
}

impl Poller {
    async fn next(&mut self) -> Result<(String, Vec<u8>), ToolError> {
        loop {
            if let Some(lines) = &mut self.current
                && let Some(request) = lines.next().await?
            {
                return Ok(request);
            }
            // A poll is not read while the script's calls are at their limit, so the clock must not count against it.
            let poll = Script::new(&self.poll).timeout(Duration::MAX);
            self.current = Some(Lines::new(self.shell.start_raw(poll).await?));
        }
    }
}

#[async_trait]
impl Channel for Files {
    fn folder(&self) -> &str {
        &self.folder
    }

    /// When the environment shuts down, no command can be started to remove the folder.
    /// The waiting shell is silenced, since it would report a killed script by quoting the whole launch.
    fn around(&self, launch: String) -> Script {
        Script::new(format!("{}exec 3>&2 2>/dev/null\n(exec 2>&3 3>&-\n{launch})", removal_on_exit(&self.folder)))
    }

    async fn next(&mut self) -> Result<Request, ToolError> {
        let (id, json) = self.requests.next().await.ok_or_else(|| tool_error("The script's requests ended."))??;
        let (shell, calls) = (self.shell.clone(), quote(format!("{}/calls", self.folder)));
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
        if let (false, Ok(runtime)) = (self.removed, tokio::runtime::Handle::try_current()) {
            let (shell, folder) = (self.shell.clone(), std::mem::take(&mut self.folder));
            runtime.spawn(async move { remove(&shell, &folder).await });
        }
    }
}
