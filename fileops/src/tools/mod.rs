//! The `read_file`, `write_file` and `patch` tools.

mod edit;
mod page;
mod patch;
mod read;
mod transaction;
mod unified;
mod write;

use std::sync::Arc;

use toolyard_environments::Pool;
use toolyard_protocol::{Budget, ToolError};
use toolyard_registry::{BoxError, Effect, Entry, Host, tool_module};

use crate::FileStateRegistry;

/// Work on more bytes than this leaves the async thread.
const INLINE_BYTES: usize = 128 << 10;
/// Room in a read's result for everything but the page.
const RESULT_OVERHEAD_CHARS: usize = 20_000;

/// How much `read_file` returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The most lines in a page: `tool_output.max_lines`.
    pub max_lines: usize,
    /// The most characters of one line: `tool_output.max_line_length`.
    pub max_line_length: usize,
    /// The most characters in a page: `file_read_max_chars`.
    pub max_chars: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_lines: 2_000, max_line_length: 2_000, max_chars: 100_000 }
    }
}

/// What the three tools share.
#[derive(Clone)]
struct Files {
    pool: Pool,
    registry: Arc<FileStateRegistry>,
    /// Whether a stale write is refused.
    guarded: bool,
}

tool_module!("files", load);

fn load(host: &Host) -> Result<Vec<Entry>, BoxError> {
    let settings: Settings = host.service().unwrap_or_default();
    let registry: Arc<FileStateRegistry> = host.service().unwrap_or_default();
    host.provide(Arc::clone(&registry));
    host.add_lifecycle(Arc::clone(&registry) as _);
    let disabled = host.variable("TOOLYARD_DISABLE_FILE_STATE_GUARD").map(str::to_ascii_lowercase);
    let guarded = !matches!(disabled.as_deref(), Some("1" | "true" | "yes" | "on"));
    let files = Files { pool: host.require()?, registry, guarded };
    let probe = files.pool.tool_probe();
    let page_budget = Budget::default().chars(settings.max_chars + RESULT_OVERHEAD_CHARS);
    let entries = [
        Entry::new(read::ReadFile { files: files.clone(), settings })
            .with_effect(Effect::Reads)
            .with_budget(page_budget),
        Entry::new(write::WriteFile(files.clone())).with_effect(Effect::Edits),
        Entry::new(patch::Patch(files)).with_effect(Effect::Edits),
    ];
    Ok(entries.map(|entry| entry.with_probe(probe.clone())).into())
}

/// Does work whose cost grows with `bytes`.
async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    if bytes <= INLINE_BYTES { work() } else { tokio::task::spawn_blocking(work).await? }
}
