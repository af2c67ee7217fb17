//! The shell and the call on whose behalf a search runs, and the directory that it runs in.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use toolyard_environments::{Ending, Script, Shell, quote};
use toolyard_registry::CallContext;

use super::error::{SearchError, TIME_LIMIT};
use crate::engine::policy;

/// How long each of the wider searches after an empty one may take, and the search for folders.
const SIDE_SEARCH_TIME: Duration = Duration::from_secs(3);

/// Who searches, and with what patience.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(super) shell: &'a Shell,
    pub(super) context: &'a CallContext,
    /// The `PATH` in which ripgrep is looked for.
    pub(crate) program_path: &'a str,
    pub(crate) time_limit: Duration,
    pub(crate) side_search_time: Duration,
}

impl<'a> Caller<'a> {
    pub(crate) fn new(shell: &'a Shell, context: &'a CallContext) -> Self {
        Self {
            shell,
            context,
            program_path: shell.login_path(),
            time_limit: TIME_LIMIT,
            side_search_time: SIDE_SEARCH_TIME,
        }
    }

    pub(super) fn script(self, source: String) -> Script {
        Script::new(source).timeout(TIME_LIMIT).for_call(self.context)
    }

    /// Runs a script that must succeed, and returns its stdout.
    pub(super) async fn run(self, source: String) -> Result<Vec<u8>, SearchError> {
        let output = self.shell.raw(self.script(source)).await?;
        match output.ending {
            Ending::Exited(0) => Ok(output.stdout),
            ending => Err(SearchError::from_ending(ending, &output.stderr)),
        }
    }

    /// Runs a script that must succeed in the root's directory, and returns its stdout.
    pub(super) async fn run_in(self, root: &Root, source: &str) -> Result<Vec<u8>, SearchError> {
        self.run(format!("cd {} || exit\n{source}", quote(&root.directory))).await
    }

    /// Whether the content of the file at this absolute path must stay out of results.
    pub(super) fn is_credential(self, path: &[u8]) -> bool {
        policy::is_secret_path(self.context.host(), self.shell, &String::from_utf8_lossy(path))
    }
}

/// What a request's path names, with links resolved.
#[derive(Clone, Default)]
pub(super) struct Root {
    pub(super) directory: Vec<u8>,
    /// The one file to search, if the path names no directory.
    pub(super) file: Option<Vec<u8>>,
}

impl Root {
    /// The absolute form of a path that is relative to the directory.
    pub(super) fn join(&self, relative: &[u8]) -> Vec<u8> {
        [self.directory.strip_suffix(b"/").unwrap_or(&self.directory), b"/", relative].concat()
    }
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

/// Does work that may take long on a thread of its own, so that other calls go on.
pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SearchError> + Send + 'static,
) -> Result<T, SearchError> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?
}
