//! A built runtime.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OnceCell;
use toolyard_protocol::ToolOutput;
use toolyard_registry::{CallContext, Host, LoadFailure};
use toolyard_toolsets::{Catalog, Format};

use crate::{RuntimeBuilder, Settings};

/// Tools, the environments they run in, and the dispatcher that leads to them.
///
/// Call [`shutdown`](Self::shutdown) before dropping it. A drop cancels the calls in flight but cannot wait for them.
#[derive(Debug)]
pub struct Runtime {
    pub(crate) context: CallContext,
    pub(crate) settings: Settings,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) load_failures: Vec<LoadFailure>,
    pub(crate) ended: OnceCell<()>,
}

impl Runtime {
    /// Starts from the process's environment and the user's `config.toml`.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// Calls a tool as the agent `main`. Every failure is a result.
    pub async fn call(&self, tool: &str, arguments: Value) -> ToolOutput {
        self.context.invoke(tool, arguments).await
    }

    /// The tools to show a model, in its provider's format.
    pub async fn definitions(&self, format: Format) -> Vec<Value> {
        format.render_all(&self.context.definitions().await)
    }

    /// Access to the enabled tools, from which to derive another agent or a narrower scope.
    /// Cancelling its token cancels the calls made through it, and no others.
    pub fn context(&self) -> CallContext {
        self.context.clone().with_cancellation(self.context.cancellation().child_token())
    }

    /// The registry, the services, the completion queue, and the lifecycle of agents and workspaces.
    pub fn host(&self) -> &Arc<Host> {
        self.context.host()
    }

    /// The settings it was built with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The enabled tools that cannot work now, each with the reason.
    pub async fn unavailable_tools(&self) -> Vec<(String, String)> {
        self.catalog.unavailable(self.context.scope()).await
    }

    /// The modules of tools that were skipped.
    pub fn load_failures(&self) -> &[LoadFailure] {
        &self.load_failures
    }

    /// Cancels the calls in flight, ends what the tools started and removes their scratch files.
    pub async fn shutdown(&self) {
        self.context.cancellation().cancel();
        self.ended.get_or_init(|| self.host().shutdown()).await;
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.context.cancellation().cancel();
    }
}
