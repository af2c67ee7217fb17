//! The tools `workspace_upload` and `workspace_download`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{ErrorKind, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, CallStream, Tool};

use super::wire::{TOOLSET, decode, failure, inline_cap, invalid, put_bytes};
use crate::Pool;
use crate::transfer::{FileError, Kind, Transfer, Transferred};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Whether the tools' caller may name files of this machine.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HostPaths {
    /// The caller started this process, and so has its rights already.
    Allowed,
    /// The caller may be on another machine.
    Refused,
}

impl HostPaths {
    fn check(self, host_path: String) -> Result<PathBuf, ToolError> {
        if self == Self::Refused {
            let message = "Over HTTP, `host_path` cannot name the server's files. Stream yours through /files.";
            return Err(tool_error(message).with_kind(ErrorKind::Unsupported));
        }
        Ok(host_path.into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UploadArgs {
    /// The file or folder to write in the sandbox.
    path: String,
    /// The file's text.
    content: Option<String>,
    /// The file's bytes, as base64.
    content_base64: Option<String>,
    /// A file or folder of the server's machine to copy. Only over stdio.
    host_path: Option<String>,
    /// A file's permissions in octal, such as "755", or "keep" for those of the file that it replaces.
    mode: Option<String>,
    /// The name or number of the account that writes.
    user: Option<String>,
    /// Only for the route /files: the body is a folder's content as a tar.
    archive: Option<bool>,
}

pub(super) struct Upload {
    pub(super) pool: Pool,
    pub(super) host_paths: HostPaths,
}

#[async_trait]
impl Tool for Upload {
    type Args = UploadArgs;
    const NAME: &str = "workspace_upload";
    const TOOLSET: &str = TOOLSET;

    fn description(&self) -> String {
        "Writes a file or a folder into the sandbox, byte for byte, and makes its parents.".into()
    }

    async fn call(&self, args: UploadArgs, context: &CallContext) -> ToolResult {
        let UploadArgs { path, content, content_base64, host_path, mode, user, archive } = args;
        let host_path = host_path.map(|host_path| self.host_paths.check(host_path)).transpose()?;
        let transfer = with_mode(transfer_for(&self.pool, context, user).await?, mode.as_deref())?;
        let is_archive = archive == Some(true);
        let transferred = match (content, content_base64, host_path, context.take_stream()) {
            (None, None, None, Some(CallStream::Input(body))) if is_archive => {
                transfer.write_archive(body, &path).await
            }
            (None, None, None, Some(CallStream::Input(body))) => transfer.write(body, &path).await,
            _ if is_archive => return Err(invalid("`archive` is only for the body of a request to /files.")),
            (Some(text), None, None, None) => transfer.write(text.as_bytes(), &path).await,
            (None, Some(base64), None, None) => transfer.write(&decode("content_base64", &base64)?[..], &path).await,
            (None, None, Some(host_path), None) => transfer.upload(host_path, &path).await,
            _ => return Err(invalid("Give exactly one of `content`, `content_base64`, `host_path` and a body.")),
        };
        Ok(tool_result(summary(&transferred.map_err(failure)?)))
    }
}

fn with_mode(transfer: Transfer, mode: Option<&str>) -> Result<Transfer, ToolError> {
    match mode {
        None => Ok(transfer),
        Some("keep") => Ok(transfer.keep_mode()),
        Some(octal) => match u32::from_str_radix(octal, 8) {
            Ok(mode @ ..=0o7777) => Ok(transfer.mode(mode)),
            _ => Err(invalid(r#"`mode` must be permissions in octal, such as "644", or "keep"."#)),
        },
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DownloadArgs {
    /// The file or folder to read in the sandbox.
    path: String,
    /// Where to write it on the server's machine. Only over stdio. Without it, the result holds the file.
    host_path: Option<String>,
    /// The call fails if there are more bytes than this; 16 MiB by default for a file in the result.
    max_bytes: Option<u64>,
    /// The name or number of the account that reads.
    user: Option<String>,
    /// Only for the route /files: the body is to be a folder's content as a tar.
    archive: Option<bool>,
}

pub(super) struct Download {
    pub(super) pool: Pool,
    pub(super) host_paths: HostPaths,
}

#[async_trait]
impl Tool for Download {
    type Args = DownloadArgs;
    const NAME: &str = "workspace_download";
    const TOOLSET: &str = TOOLSET;

    fn description(&self) -> String {
        "Reads a file or a folder from the sandbox, byte for byte.".into()
    }

    async fn call(&self, args: DownloadArgs, context: &CallContext) -> ToolResult {
        let DownloadArgs { path, host_path, max_bytes, user, archive } = args;
        let host_path = host_path.map(|host_path| self.host_paths.check(host_path)).transpose()?;
        let transfer = transfer_for(&self.pool, context, user).await?.max_bytes(max_bytes.unwrap_or(u64::MAX));
        let is_archive = archive == Some(true);
        let result = match (host_path, context.take_stream()) {
            (None, Some(CallStream::Output { body, begun })) => {
                let download = if is_archive { transfer.read_archive(&path).await } else { transfer.read(&path).await };
                let download = download.map_err(failure)?;
                _ = begun.send(download.mode());
                download.write_to(body).await.map(|transferred| summary(&transferred))
            }
            _ if is_archive => return Err(invalid("`archive` is only for a request to /files.")),
            (Some(host_path), _) => transfer.download(&path, host_path).await.map(|transferred| summary(&transferred)),
            (None, _) => read_inline(&transfer.max_bytes(inline_cap("max_bytes", max_bytes)? as u64), &path).await,
        };
        Ok(tool_result(result.map_err(failure)?))
    }
}

async fn read_inline(transfer: &Transfer, path: &str) -> Result<Value, FileError> {
    let download = transfer.read(path).await?;
    let mode = format!("{:o}", download.mode().unwrap_or_default());
    let mut result = json!({"path": download.path(), "type": "file", "mode": mode});
    let content = download.into_bytes().await?;
    result["bytes"] = content.len().into();
    put_bytes(&mut result, "content", &content);
    Ok(result)
}

/// Prepares a transfer in the caller's sandbox, which is cancelled with the call and reports its progress.
async fn transfer_for(pool: &Pool, context: &CallContext, user: Option<String>) -> Result<Transfer, ToolError> {
    let listener = context.clone();
    let last_report = Mutex::new(Instant::now());
    let report = move |bytes: u64, _| {
        let mut last_report = last_report.lock();
        if last_report.elapsed() >= PROGRESS_INTERVAL {
            *last_report = Instant::now();
            listener.report_progress(&format!("Moved {bytes} bytes"));
        }
    };
    let transfer = pool.shell_for(context).await?.transfer().cancellation(context.cancellation()).on_progress(report);
    Ok(match user {
        Some(user) => transfer.user(user),
        None => transfer,
    })
}

fn summary(transferred: &Transferred) -> Value {
    let kind = if transferred.kind == Kind::File { "file" } else { "directory" };
    json!({"path": transferred.path, "type": kind, "bytes": transferred.bytes})
}
