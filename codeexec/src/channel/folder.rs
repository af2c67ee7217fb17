//! Makes and removes a script's private folder with commands in the sandbox.

use std::time::Duration;

use toolyard_environments::{Ending, Error, Script, Shell, quote};
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use crate::launch::{File, WORK_FOLDER};

const FOLDER_PREFIX: &str = "toolyard-script-";
/// The longest temporary directory that is used, since a socket's whole path must fit in about 100 bytes.
const MAX_PARENT_BYTES: usize = 60;
/// The deadline for a chore: setting up, delivering an answer or clearing up.
pub(super) const CHORE_DEADLINE: Duration = Duration::from_secs(60);

/// Chooses the path of a new private folder.
pub(super) fn new_path(shell: &Shell) -> String {
    let temp_dir = shell.temp_dir();
    // The folder goes into PYTHONPATH, where a colon would split it.
    let is_usable = temp_dir.len() <= MAX_PARENT_BYTES && !temp_dir.contains(':');
    let parent = if is_usable { temp_dir.trim_end_matches('/') } else { "/tmp" };
    let random = uuid::Uuid::new_v4().simple().to_string();
    format!("{parent}/{FOLDER_PREFIX}{}", &random[..12])
}

/// Bash that makes the folder and fills it, or exits. From then on, that shell's exit removes the folder.
pub(super) fn staging(folder: &str, files: &[File]) -> String {
    let path = |name: &str| quote(format!("{folder}/{name}"));
    let mut source = format!("mkdir -m 700 {} {} || exit\n", quote(folder), path(WORK_FOLDER));
    source += &removal_on_exit(folder);
    for File { name, text } in files {
        source += &format!("printf %s {} >{} || exit\n", quote(text), path(name));
    }
    source
}

/// Bash that has the folder removed when the shell exits.
pub(super) fn removal_on_exit(folder: &str) -> String {
    format!("trap {} EXIT\n", quote(removal(folder)))
}

/// Bash that removes the folder, even if the script has made folders in it that their owner may not write to.
pub(super) fn removal(folder: &str) -> String {
    format!("rm -rf {0} 2>/dev/null || {{ chmod -R u+rwx {0}; rm -rf {0}; }}", quote(folder))
}

/// Runs a small script that must succeed.
pub(super) async fn chore(shell: &Shell, source: String) -> Result<(), ToolError> {
    let output = shell.raw(Script::new(source).timeout(CHORE_DEADLINE)).await.map_err(Error::into_tool_error)?;
    if output.ending == Ending::Exited(0) { Ok(()) } else { Err(failure(output.ending, &output.stderr)) }
}

/// Removes the folder. A failure is logged, since it must not cost the script its result.
pub(super) async fn remove(shell: &Shell, folder: &str) {
    if let Err(cause) = chore(shell, removal(folder)).await {
        tracing::warn!("{folder} was not removed: {cause}");
    }
}

/// Describes the failure of one of our own scripts. One that exits with 126 or 127 has explained itself on stderr.
pub(super) fn failure(ending: Ending, stderr: &[u8]) -> ToolError {
    let stderr = String::from_utf8_lossy(stderr);
    let message = match (ending.code(), stderr.trim()) {
        (126 | 127, said) if !said.is_empty() => said.to_owned(),
        (code, said) => format!(
            "The script's link to its tools failed with exit code {code}. It needs a writable temporary folder, \
             which the script must leave in place. {said}"
        ),
    };
    tool_error(message).with_kind(ErrorKind::Unavailable)
}
