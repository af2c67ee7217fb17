//! The handle through which files are read and changed.

use std::fmt;
use std::sync::Arc;

use toolyard_environments::{CancellationToken, Script, Shell};
use toolyard_protocol::Secrets;
use toolyard_registry::{Agent, CallContext, Host};

use super::error::{FileError, FileErrorKind};
use super::policy::Policy;
use super::state::{FileKey, FileStateRegistry};
use crate::remote::snapshot::Snapshot;

/// Work on more bytes than this leaves the async thread. Matching and diffing can take time that grows with the square
/// of their input, so the limit is low.
const MAX_INLINE_BYTES: usize = 4 << 10;

/// Reads and changes files wherever a [`Shell`] runs, for one agent. It is cheap to make and to clone.
///
/// A path is absolute, under `~`, or relative to the shell's directory. Every edit changes all its files or none, and
/// returns a [`ChangeSet`](crate::ChangeSet). Once an edit has begun to write, it runs to its end even if its future is
/// dropped, the call is cancelled or the pool shuts down.
///
/// ```
/// use std::sync::Arc;
///
/// use toolyard_environments::{Pool, Settings, Setup};
/// use toolyard_fileops::fuzzy::Occurrences;
/// use toolyard_fileops::{FileErrorKind, Files};
/// use toolyard_registry::Host;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # let path = format!("{}/app.toml", project.path().display());
/// let host = Host::new(home.path(), std::env::vars().collect());
/// let pool = Pool::new(Setup::new(Settings::default(), home.path(), host.variables().clone()))?;
/// let files = Files::new(&host, pool.shell("default", "main").await?, Arc::default());
///
/// files.write(&path, "port = 80\n").await?;
/// let edit = files.replace(&path, "port = 80", "port = 8080", Occurrences::One).await?;
/// assert!(edit.unified_diff().ends_with("-port = 80\n+port = 8080\n"));
/// let miss = files.replace(&path, "host =", "name =", Occurrences::One).await.unwrap_err();
/// assert_eq!(miss.kind(), FileErrorKind::NoMatch);
/// pool.shutdown().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Files {
    pub(super) shell: Shell,
    pub(super) state: Arc<FileStateRegistry>,
    pub(super) agent: Agent,
    pub(super) cancellation: CancellationToken,
    /// The call that hears of a slow fetch's progress, and in whose name edits are announced.
    pub(super) call: Option<CallContext>,
    pub(super) read_policy: Arc<Policy>,
    pub(super) write_policy: Arc<Policy>,
    /// Whether an edit is refused if the agent's picture of the file is out of date.
    pub(super) refuses_stale_edits: bool,
    pub(super) secrets: Arc<Secrets>,
    pub(super) content_check: Option<ContentCheck>,
}

/// Looks at new content before it is written, and may refuse it with a message.
pub(crate) type ContentCheck = fn(&Proposal<'_>) -> Result<(), String>;

/// New content for a file, as a [`ContentCheck`] sees it.
pub(crate) struct Proposal<'a> {
    pub(crate) file: &'a Snapshot,
    /// The text that the file holds. It is empty if the file is new or binary.
    pub(crate) old: &'a str,
    pub(crate) new: &'a str,
    pub(crate) typed: Typed,
    pub(crate) secrets: &'a Secrets,
}

/// How much of a file's new text the caller supplied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Typed {
    WholeFile,
    Parts,
}

impl Files {
    /// Makes a handle for the agent `main`.
    ///
    /// The host supplies the paths to protect and the secrets to mask. `state` holds what each agent has read, and
    /// makes edits of one file take turns, so give the same one to every handle. A runtime offers its own as the
    /// service `Arc<FileStateRegistry>`.
    pub fn new(host: &Host, shell: Shell, state: Arc<FileStateRegistry>) -> Self {
        Self {
            read_policy: Arc::new(Policy::for_reading(host, &shell)),
            write_policy: Arc::new(Policy::for_writing(host, &shell)),
            refuses_stale_edits: !host.flag("TOOLYARD_DISABLE_FILE_STATE_GUARD"),
            secrets: host.secrets(),
            shell,
            state,
            agent: Agent::default(),
            cancellation: CancellationToken::new(),
            call: None,
            content_check: None,
        }
    }

    /// Counts reads and edits as this agent's.
    #[must_use]
    pub fn for_agent(self, agent: &Agent) -> Self {
        Self { agent: agent.clone(), ..self }
    }

    /// Ties the handle to a tool call: it acts for the call's agent, is cancelled with the call, and reports a slow
    /// fetch as the call's progress.
    #[must_use]
    pub fn for_call(self, context: &CallContext) -> Self {
        let cancellation = context.cancellation().clone();
        Self { cancellation, call: Some(context.clone()), ..self.for_agent(context.agent()) }
    }

    /// Returns the directory that relative paths start from.
    pub(crate) fn directory(&self) -> String {
        self.shell.directory()
    }

    /// Has all new content pass this check.
    pub(crate) fn with_content_check(self, check: ContentCheck) -> Self {
        Self { content_check: Some(check), ..self }
    }

    /// Ties a script that changes nothing to the call, if there is one.
    pub(super) fn cancellable(&self, script: Script) -> Script {
        match &self.call {
            Some(context) => script.for_call(context),
            None => script,
        }
    }

    pub(super) fn key(&self, path: &str) -> FileKey {
        FileKey::new(self.shell.environment_id(), path)
    }

    /// Runs work that changes files in a task of its own, and keeps the environment open until it ends. So neither a
    /// dropped future nor a shutdown can stop it halfway.
    pub(super) async fn run_to_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, FileError> {
        let close_delay = self.shell.delay_close()?;
        let task = tokio::spawn(async move {
            let outcome = work.await;
            drop(close_delay);
            outcome
        });
        task.await.map_err(|cause| {
            let message = "The write was cut short. Read the files to see what they hold.";
            FileError::new(FileErrorKind::Interrupted, message).with_source(cause)
        })
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Files").field("shell", &self.shell).field("agent", &self.agent).finish_non_exhaustive()
    }
}

/// Does work whose cost grows with `bytes` without holding up other calls.
pub(crate) async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, FileError> {
    if bytes <= MAX_INLINE_BYTES {
        return Ok(work());
    }
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => Ok(value),
        Err(cause) if cause.is_panic() => std::panic::resume_unwind(cause.into_panic()),
        Err(cause) => Err(FileError::new(FileErrorKind::Cancelled, "The runtime is ending.").with_source(cause)),
    }
}
