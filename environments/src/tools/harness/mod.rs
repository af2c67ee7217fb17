//! The tools of a program that runs evaluations: an exact command, an upload and a download.
//!
//! They are in no registry, so no model, script or sub-agent finds them. An MCP server offers them when it is told to.

mod exec;
mod files;
mod wire;

use std::sync::Arc;

use toolyard_protocol::Budget;
use toolyard_registry::{Effect, Entry, Fact};

use self::exec::Exec;
pub use self::files::HostPaths;
use self::files::{Download, Upload};
use crate::Pool;

/// Makes `workspace_exec`, `workspace_upload` and `workspace_download`.
#[doc(hidden)]
pub fn harness_tools(pool: &Pool, host_paths: HostPaths) -> Vec<Entry> {
    let exec = Exec { pool: pool.clone() };
    let download_effect = if host_paths == HostPaths::Allowed { Effect::Acts } else { Effect::Reads };
    let entries = [
        Entry::new(exec.clone()).with_command(Arc::new(exec)),
        Entry::new(Upload { pool: pool.clone(), host_paths }),
        Entry::new(Download { pool: pool.clone(), host_paths }).with_effect(download_effect),
    ];
    // Each tool has a cap of its own, and a cut in the middle would spoil the bytes.
    let uncut = Budget::default().chars(usize::MAX);
    entries.into_iter().map(|entry| entry.with_fact(Fact::ExactResults).with_budget(uncut)).collect()
}
