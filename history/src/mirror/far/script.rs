//! Runs the mirror's scripts in a sandbox, from a thread that may block.

use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use tokio::runtime::Handle;
use toolyard_environments::{Ending, Script, Shell, compact_script, quote};

use crate::mirror::error::SyncError;

const COMMON: &str = include_str!("common.sh");
const DEADLINE: Duration = Duration::from_secs(300);
/// The most that one script may print. A listing takes about 150 bytes for each file.
const MAX_OUTPUT_BYTES: usize = 256 << 20;
/// The status with which a script says that the expected copy is not there.
const NO_SUCH_COPY: i32 = 3;
/// Paths may be 4,096 bytes long, and this many still fit in one command's arguments.
const PATHS_PER_COMMAND: usize = 200;

/// The way to one sandbox's copy.
pub(crate) struct Far {
    pub(crate) shell: Shell,
    pub(crate) runtime: Handle,
    /// The id of the copy that is expected there.
    pub(crate) id: String,
    /// The generation that a script which fetches or changes anything leaves in the copy.
    pub(crate) generation: i64,
    /// The highest generation that a script has left there.
    pub(crate) reached_generation: i64,
    pub(crate) has_tar: bool,
    pub(crate) has_gzip: bool,
}

impl Far {
    pub(crate) fn new(shell: Shell, runtime: Handle) -> Self {
        Self {
            shell,
            runtime,
            id: String::new(),
            generation: 0,
            reached_generation: 0,
            has_tar: false,
            has_gzip: false,
        }
    }

    /// Returns the folder of the copy.
    pub(crate) fn folder(&self) -> &str {
        self.shell.project().unwrap_or_default()
    }

    /// Runs a script that has to succeed, and returns what it printed.
    pub(super) fn run(&self, source: &str, stdin: Option<Vec<u8>>) -> Result<Vec<u8>, SyncError> {
        let names = format!("project={} id={} generation={}\n", quote(self.folder()), quote(&self.id), self.generation);
        let source = [&names, &compact_script(COMMON), source].concat();
        let mut script = Script::new(source).timeout(DEADLINE).max_output(MAX_OUTPUT_BYTES);
        if let Some(bytes) = stdin {
            script = script.stdin(bytes);
        }
        let output = self.runtime.block_on(self.shell.raw(script))?;
        match output.ending {
            Ending::Exited(0) => Ok(output.stdout),
            Ending::Exited(NO_SUCH_COPY) => Err(SyncError::CopyGone),
            ending => {
                let complaint = String::from_utf8_lossy(&output.stderr).replace(char::is_control, " ");
                Err(SyncError::Script(format!("status {}: {:.300}", ending.code(), complaint.trim())))
            }
        }
    }

    /// Runs a script that calls `advance`.
    pub(super) fn run_advancing(&mut self, source: &str, stdin: Option<Vec<u8>>) -> Result<Vec<u8>, SyncError> {
        let output = self.run(source, stdin)?;
        self.reached_generation = self.generation;
        Ok(output)
    }
}

/// The fields of a script's answer, in order.
pub(super) struct Fields<'a>(VecDeque<&'a [u8]>);

impl<'a> Fields<'a> {
    pub(super) fn of(output: &'a [u8]) -> Self {
        /// No script prints more, so the rest of a longer answer need not be split.
        const MOST_FIELDS: usize = 8;
        let mut fields: VecDeque<_> = output.splitn(MOST_FIELDS, |byte| *byte == 0).collect();
        // What follows the last NUL is no whole field.
        fields.pop_back();
        Self(fields)
    }

    pub(super) fn bytes(&mut self) -> Result<&'a [u8], SyncError> {
        self.0.pop_front().ok_or_else(SyncError::garbled)
    }

    pub(super) fn text(&mut self) -> Result<String, SyncError> {
        Ok(String::from_utf8_lossy(self.bytes()?).trim().to_owned())
    }
}

/// Returns the bash word for a path inside the copy. It starts with `.`, so no program takes it for an option.
pub(super) fn word(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".into() } else { quote([b"./", path.as_os_str().as_bytes()].concat()) }
}

/// Returns as many lines of bash as it takes to give all the paths to a command.
pub(super) fn calls(command: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let words: Vec<String> = paths.into_iter().map(|path| word(path.as_ref())).collect();
    words.chunks(PATHS_PER_COMMAND).map(|chunk| format!("{command} {}\n", chunk.join(" "))).collect()
}
