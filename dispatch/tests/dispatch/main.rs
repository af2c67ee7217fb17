//! Dispatch as a caller sees it.
#![cfg(test)]

mod arguments;
mod cancellation;
mod hooks;
mod observers;
mod resolvers;
mod scope;

use std::sync::Arc;

use serde_json::{Value, json};
use toolyard_dispatch::Dispatcher;
use toolyard_protocol::tool_result;
use toolyard_registry::{CallContext, Entry, Host, Schema};

fn open_schema() -> Schema {
    Schema::new("A tool.", json!({"type": "object"}))
}

/// A tool that returns its arguments.
fn echo_with(name: &str, toolset: &str, schema: Schema) -> Entry {
    Entry::untyped(name, toolset, schema, |arguments, _| async { Ok(tool_result(arguments)) })
}

fn echo(name: &str, toolset: &str) -> Entry {
    echo_with(name, toolset, open_schema())
}

fn context_with(tools: Vec<Entry>, configure: impl FnOnce(Dispatcher) -> Dispatcher) -> CallContext {
    let host = Arc::new(Host::new("unused", Default::default()));
    tools.into_iter().for_each(|tool| host.registry().register(tool).unwrap());
    let dispatcher = configure(Dispatcher::for_registry(Arc::clone(host.registry())));
    CallContext::new(host, Arc::new(dispatcher))
}

fn context(tools: Vec<Entry>) -> CallContext {
    context_with(tools, |dispatcher| dispatcher)
}

async fn error_of(context: &CallContext, name: &str, arguments: Value) -> String {
    let output = context.invoke(name, arguments).await;
    output.error().unwrap_or_else(|| panic!("{name} gave {}", output.value)).to_owned()
}
