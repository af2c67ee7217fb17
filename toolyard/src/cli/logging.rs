//! The program's log, which goes to stderr.

use std::sync::Arc;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::output::fail;
use super::screen::Screen;

/// Starts the log. `TOOLYARD_LOG` takes a level, or a list such as `warn,toolyard_mcp=debug`.
pub(super) fn start(screen: Arc<Screen>) {
    let lines = tracing_subscriber::fmt::layer().with_writer(screen).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(filter()).try_init().ok();
}

fn filter() -> Targets {
    let chosen = std::env::var("TOOLYARD_LOG").unwrap_or_default();
    if !chosen.is_empty() {
        match chosen.parse() {
            Ok(filter) => return filter,
            Err(cause) => _ = fail(format!("TOOLYARD_LOG is ignored: {cause}")),
        }
    }
    // rmcp repeats our own warnings with whole URLs, which may hold a key.
    let levels = [("toolyard", LevelFilter::WARN), ("rmcp", LevelFilter::OFF)];
    Targets::new().with_default(LevelFilter::ERROR).with_targets(levels)
}
