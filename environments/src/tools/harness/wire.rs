//! How bytes, caps and errors look in the JSON of the harness's tools.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use crate::transfer::{FileError, FileFault};

pub(super) const TOOLSET: &str = "workspaces";

const DEFAULT_INLINE_BYTES: usize = 16 << 20;
const MAX_INLINE_BYTES: usize = 128 << 20;

/// Returns how many bytes may go into a result, given the argument `name`.
pub(super) fn inline_cap(name: &str, asked: Option<u64>) -> Result<usize, ToolError> {
    let Some(asked) = asked else { return Ok(DEFAULT_INLINE_BYTES) };
    usize::try_from(asked).ok().filter(|asked| *asked <= MAX_INLINE_BYTES).ok_or_else(|| {
        invalid(format!("`{name}` can be at most {MAX_INLINE_BYTES}. Move more than that as a streamed file."))
    })
}

/// Sets the field `name` to the bytes if they are plain text, and the field `name_base64` otherwise.
///
/// JSON spends six characters on a control character, so text that holds unusual ones goes as base64 too.
pub(super) fn put_bytes(result: &mut Value, name: &str, bytes: &[u8]) {
    let is_unusual = |byte: &u8| *byte < b' ' && !b"\t\n\r\x1b".contains(byte);
    match std::str::from_utf8(bytes) {
        Ok(text) if !bytes.iter().any(is_unusual) => result[name] = text.into(),
        _ => result[format!("{name}_base64")] = BASE64_STANDARD.encode(bytes).into(),
    }
}

/// Decodes the argument `name`.
pub(super) fn decode(name: &str, base64: &str) -> Result<Vec<u8>, ToolError> {
    BASE64_STANDARD.decode(base64).map_err(|cause| invalid(format!("`{name}` is not standard base64: {cause}")))
}

pub(super) fn invalid(message: impl std::fmt::Display) -> ToolError {
    tool_error(message).with_kind(ErrorKind::InvalidArguments)
}

/// Makes a tool's error that has the fields `kind` and `path` if a path is at fault.
pub(super) fn failure(error: FileError) -> ToolError {
    let (fault, path) = match &error {
        FileError::Sandbox(cause) => return cause.clone().into_tool_error(),
        FileError::Cancelled => return ToolError::from_source(ErrorKind::Cancelled, error),
        FileError::Path { fault, path, .. } => (*fault, path.clone()),
    };
    let (kind, name) = match fault {
        FileFault::NotFound => (ErrorKind::NotFound, "not_found"),
        FileFault::PermissionDenied => (ErrorKind::PermissionDenied, "permission_denied"),
        FileFault::IsDirectory => (ErrorKind::Conflict, "is_directory"),
        FileFault::NotDirectory => (ErrorKind::Conflict, "not_directory"),
        FileFault::NoSpace => (ErrorKind::LimitReached, "no_space"),
        FileFault::TooLarge => (ErrorKind::LimitReached, "too_large"),
        FileFault::BadArchive => (ErrorKind::Failed, "bad_archive"),
        FileFault::Other => (ErrorKind::Failed, "failed"),
    };
    ToolError::from_source(kind, error).with("kind", name).with("path", path)
}
