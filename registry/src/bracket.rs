//! Work that has to come directly before and after a handler, such as noting which files it changed.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use toolyard_protocol::ToolResult;

use crate::types::{CallContext, Entry, Host};

/// Wraps every handler. Unlike a hook it is inside the approval, so it does not cover the time that a person takes to
/// answer, and it never sees a call that is refused.
#[doc(hidden)]
#[async_trait]
pub trait Bracket: Send + Sync {
    /// Awaits `handler`, and returns its result.
    async fn around(&self, entry: &Entry, context: &CallContext, handler: BoxFuture<'_, ToolResult>) -> ToolResult;

    /// Hears that a call is about to write these files and no others. The paths are absolute, in its sandbox.
    fn will_edit(&self, _context: &CallContext, _paths: &[&str]) {}
}

/// The brackets of a host, outermost first.
#[derive(Clone, Default)]
struct Brackets(Arc<[Arc<dyn Bracket>]>);

impl Host {
    /// Adds a bracket inside those already there. Call it while the host is being set up.
    #[doc(hidden)]
    pub fn add_bracket(&self, bracket: Arc<dyn Bracket>) {
        let Brackets(outer) = self.service().unwrap_or_default();
        self.provide(Brackets(outer.iter().cloned().chain([bracket]).collect()));
    }
}

impl CallContext {
    /// Tells the host's brackets which files this call is about to write.
    #[doc(hidden)]
    pub fn announce_edit(&self, paths: &[&str]) {
        let Some(Brackets(brackets)) = self.host.service() else { return };
        for bracket in brackets.iter() {
            bracket.will_edit(self, paths);
        }
    }
}

/// Runs a tool's handler inside the host's brackets.
pub(crate) async fn run_inside(entry: &Entry, arguments: serde_json::Value, context: CallContext) -> ToolResult {
    let Some(Brackets(brackets)) = context.host.service() else { return (entry.handler)(arguments, context).await };
    let mut work: BoxFuture<'_, ToolResult> = Box::pin(async { (entry.handler)(arguments, context.clone()).await });
    for bracket in brackets.iter().rev() {
        work = bracket.around(entry, &context, work);
    }
    work.await
}
