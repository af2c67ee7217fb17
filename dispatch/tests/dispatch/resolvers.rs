//! Tools that are registered only once a call needs them.

use std::future::pending;
use std::sync::Arc;

use serde_json::json;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{CallContext, Need, Resolver, Restriction, async_trait};

use crate::{context, echo};

/// Has the tool `late`, fails to start `broken`, and never finishes starting `stuck`.
struct Server;

#[async_trait]
impl Resolver for Server {
    async fn resolve(&self, need: &Need, context: &CallContext) -> Result<(), ToolError> {
        let name = match need {
            Need::Tool(name) => name,
            _ => "late",
        };
        match name {
            "late" => Ok(context.host().registry().register(echo("late", "server"))?),
            "broken" => Err(tool_error("the server would not start")),
            "stuck" => pending().await,
            _ => Ok(()),
        }
    }
}

fn with_server() -> CallContext {
    let context = context(Vec::new());
    context.host().add_resolver(Arc::new(Server));
    context
}

#[tokio::test]
async fn every_way_to_a_tool_waits_for_it() {
    assert_eq!(with_server().invoke("late", json!({"a": 1})).await.value, json!({"a": 1}));
    let relayed = with_server().invoke("tool_call", json!({"name": "late", "arguments": {"a": 1}})).await;
    assert_eq!(relayed.value, json!({"a": 1}));
    let described = with_server().invoke("tool_describe", json!({"name": "late"})).await;
    assert_eq!(described.to_text(), "A tool.\nParameters: {\"type\":\"object\"}");
    let found = with_server().invoke("tool_search", json!({"query": "late"})).await;
    assert_eq!(found.to_text(), "late: A tool.\n[1 of 1 tools]");
}

#[tokio::test]
async fn a_tool_that_cannot_be_had_is_refused_with_the_reason() {
    let context = with_server();
    let broken = context.invoke("broken", json!({})).await;
    assert_eq!(broken.error(), Some("the server would not start"));
    assert_eq!(broken.error_kind(), Some(ErrorKind::Unavailable));
    assert_eq!(context.invoke("other", json!({})).await.error_kind(), Some(ErrorKind::UnknownTool));

    let without = context.clone().narrowed(Restriction::WithoutToolsets(vec!["server".into()]));
    assert_eq!(without.invoke("late", json!({})).await.error_kind(), Some(ErrorKind::OutOfScope));

    let (stuck, ()) = tokio::join!(context.invoke("stuck", json!({})), async { context.cancellation().cancel() });
    assert_eq!(stuck.error_kind(), Some(ErrorKind::Cancelled));
}
