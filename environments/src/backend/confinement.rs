//! What the rest of a runtime has to know of a backend that runs commands on this machine under rules.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::Value;
use toolyard_protocol::ToolOutput;
use toolyard_registry::{AllowedHosts, CallContext, Effect};

/// The rules of a confined backend, as the web tools and dispatch need them.
#[async_trait]
pub trait Confinement: Send + Sync {
    /// The hosts that commands can reach.
    fn allowed_hosts(&self) -> Arc<AllowedHosts>;

    /// Runs a call. Meanwhile its caller may be asked about a host, and its result then names any rule that it met.
    async fn attend(
        &self,
        context: &CallContext,
        effect: Effect,
        arguments: &Value,
        call: BoxFuture<'_, ToolOutput>,
    ) -> ToolOutput;
}
