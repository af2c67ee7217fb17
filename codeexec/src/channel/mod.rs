//! A script's private folder, and the way its calls reach the host.

mod files;
mod lines;
mod socket;
mod stream;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use toolyard_environments::{Ending, Script, Shell, quote};
use toolyard_protocol::{ToolError, tool_error};

use crate::launch::{Launch, WORK_FOLDER};

/// The stubs refuse to send more than 32 MiB; this leaves room for an id.
const MAX_REQUEST_BYTES: usize = (32 << 20) + 64;
const FOLDER_PREFIX: &str = "toolyard-script-";
/// A socket's whole path must fit in about 100 bytes.
const MAX_PARENT_BYTES: usize = 60;
/// For setting up, delivering an answer and clearing up.
const CHORE_DEADLINE: Duration = Duration::from_secs(60);

/// A name in the private folder, and the file's content.
pub(crate) type File<'a> = (&'a str, &'a str);

type Reply = Box<dyn FnOnce(String) -> BoxFuture<'static, Result<(), ToolError>> + Send>;

/// One call from a script.
pub(crate) struct Request {
    pub(crate) json: Vec<u8>,
    /// Delivers the answer to the thread that asked.
    pub(crate) reply: Reply,
}

/// Dropping one also removes its folder, but without waiting for that.
#[async_trait]
pub(crate) trait Channel: Send {
    fn folder(&self) -> &str;

    /// Adds what the channel needs to the bash that runs the script.
    fn around(&self, launch: String) -> Script {
        Script::new(launch)
    }

    /// The next call. Dropping the future loses nothing.
    async fn next(&mut self) -> Result<Request, ToolError>;

    /// Removes the folder.
    async fn close(self: Box<Self>);
}

/// Puts the files in a new private folder, and opens the best channel that the backend allows.
pub(crate) async fn open(shell: &Shell, launch: &Launch, files: &[File<'_>]) -> Result<Box<dyn Channel>, ToolError> {
    let usable = |parent: &&str| parent.len() <= MAX_PARENT_BYTES && !parent.contains(':');
    let parent = Some(shell.temp_dir()).filter(usable).unwrap_or("/tmp").trim_end_matches('/');
    let folder = format!("{parent}/{FOLDER_PREFIX}{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
    let capabilities = shell.capabilities();
    Ok(if capabilities.host {
        Box::new(socket::Socket::open(shell, folder, files)?)
    } else if capabilities.stdin {
        Box::new(stream::Stream::open(shell, folder, files, launch).await?)
    } else {
        Box::new(files::Files::open(shell, folder, files).await?)
    })
}

/// Bash that makes the folder and fills it, or exits. From then on, that shell's exit removes the folder.
fn staging(folder: &str, files: &[File<'_>]) -> String {
    let path = |name: &str| quote(format!("{folder}/{name}"));
    let writes: String =
        files.iter().map(|(name, text)| format!("printf %s {} >{} || exit\n", quote(text), path(name))).collect();
    format!("mkdir -m 700 {} {} || exit\n{}{writes}", quote(folder), path(WORK_FOLDER), removal_on_exit(folder))
}

fn removal_on_exit(folder: &str) -> String {
    format!("trap {} EXIT\n", quote(removal(folder)))
}

/// A script may have made folders that even their owner cannot empty as they are.
fn removal(folder: &str) -> String {
    format!("rm -rf {0} 2>/dev/null || {{ chmod -R u+rwx {0}; rm -rf {0}; }}", quote(folder))
}

/// Runs a small script that must succeed.
async fn chore(shell: &Shell, source: String) -> Result<(), ToolError> {
    let output = shell.raw(Script::new(source).timeout(CHORE_DEADLINE)).await?;
    if output.ending == Ending::Exited(0) { Ok(()) } else { Err(failure(output.ending, &output.stderr)) }
}

async fn remove(shell: &Shell, folder: &str) {
    if let Err(cause) = chore(shell, removal(folder)).await {
        tracing::warn!("{folder} was not removed: {cause}");
    }
}

/// The failure of one of our own scripts. Those that exit with 126 or 127 have said all there is to say.
fn failure(ending: Ending, stderr: &[u8]) -> ToolError {
    let said = String::from_utf8_lossy(stderr);
    match (ending.code(), said.trim()) {
        (126 | 127, said) if !said.is_empty() => tool_error(said),
        (code, said) => tool_error(format!(
            "The script's link to its tools failed with exit code {code}. It needs a writable temporary folder, \
             which the script must leave in place. {said}"
        )),
    }
}
