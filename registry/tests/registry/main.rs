//! Registration, discovery and running an entry.
#![cfg(test)]

mod events;
mod lifecycle;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use toolyard_protocol::{ToolOutput, ToolResult, tool_result};
use toolyard_registry::*;

fn entry(name: &str, toolset: &str) -> Entry {
    Entry::untyped(name, toolset, Schema::new("static", json!({})), |_, _| async { Ok(tool_result(1)) })
}

fn mcp(name: &str, server: &str) -> Entry {
    entry(name, &format!("mcp-{server}")).with_origin(Origin::Mcp(server.into()))
}

#[test]
fn a_clash_across_toolsets_needs_an_override_unless_both_are_mcp() {
    let registry = Registry::default();
    registry.register(entry("a", "one")).unwrap();
    registry.register(entry("a", "one")).unwrap();
    let clash = Err(RegisterError::Clash { name: "a".into(), holder: "one".into() });
    assert_eq!(registry.register(entry("a", "two")), clash);
    assert_eq!(registry.register(mcp("a", "x")), clash);
    registry.register_override(mcp("a", "x")).unwrap();
    registry.register(mcp("a", "y")).unwrap();
    assert_eq!(registry.get("a").unwrap().toolset(), "mcp-y");
    assert!(registry.register(entry("a", "one")).is_err());
    assert_eq!(registry.register(entry("a b", "one")), Err(RegisterError::InvalidName("a b".into())));
}

#[tokio::test]
async fn only_a_real_change_starts_a_generation() {
    let registry = Registry::default();
    registry.register(entry("a", "one")).unwrap();
    registry.register(entry("a", "two")).unwrap_err();
    assert!(!registry.deregister("b"));
    assert_eq!(registry.generation(), 1);
    assert_eq!(tokio::join!(registry.changed_since(1), async { registry.deregister("a") }), (2, true));
    assert!(registry.get("a").is_none());
}

#[test]
fn a_toolset_is_replaced_in_one_generation() {
    let registry = Registry::default();
    registry.register(entry("kept", "one")).unwrap();
    registry.register(mcp("old", "x")).unwrap();
    assert_eq!(registry.replace_toolset("mcp-x", vec![mcp("new", "x"), mcp("kept", "x")]).len(), 1);
    assert_eq!(registry.entries().iter().map(|entry| entry.name()).collect::<Vec<_>>(), ["kept", "new"]);
    assert_eq!(registry.generation(), 3);
}

#[test]
fn the_static_schema_serves_when_the_dynamic_one_fails() {
    let entry = entry("a", "one").with_dynamic_schema(|schema, tools| match tools.len() {
        0 => Err("no".into()),
        1 => panic!("boom"),
        _ => Ok(Schema::new("dynamic", schema.parameters.clone())),
    });
    let described =
        |count| entry.schema_for(&(0..count).map(|n: u8| n.to_string()).collect::<BTreeSet<_>>()).description;
    assert_eq!([0, 1, 2].map(described), ["static", "static", "dynamic"]);
}

tool_module!("a_fails", |host| host.require::<u8>().map(|_| Vec::new()));
tool_module!("b_panics", |_| panic!("boom"));
tool_module!("c_works", |_| Ok(vec![Entry::new(Divide)]));

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Args {
    by: u32,
}

struct Divide;

#[async_trait]
impl Tool for Divide {
    type Args = Args;
    const NAME: &str = "divide";
    const TOOLSET: &str = "sums";

    fn description(&self) -> String {
        "Divides twelve.".into()
    }

    async fn call(&self, args: Args, _: &CallContext) -> ToolResult {
        Ok(tool_result(12 / args.by))
    }
}

struct Unchecked;

#[async_trait]
impl Invoker for Unchecked {
    async fn invoke(&self, name: &str, arguments: Value, context: CallContext) -> ToolOutput {
        context.host().registry().get(name).unwrap().run(arguments, context.clone()).await
    }

    async fn tools(&self, _: &Scope) -> Arc<[Definition]> {
        Arc::default()
    }
}

#[tokio::test]
async fn broken_modules_are_skipped_and_every_failure_of_a_tool_is_a_result() {
    let host = Arc::new(Host::new("unused", Default::default()));
    assert_eq!(host.discover().iter().map(|failure| &failure.module).collect::<Vec<_>>(), ["a_fails", "b_panics"]);
    let context = CallContext::new(host, Arc::new(Unchecked));
    assert_eq!(context.invoke("divide", json!({"by": 4})).await.value, 3);
    assert!(context.invoke("divide", json!({"by": 0})).await.error().unwrap().contains("divide by zero"));
    assert!(context.invoke("divide", json!({"by": "x"})).await.error().unwrap().contains("by: invalid type"));
}

#[test]
fn an_alias_finds_its_tool_unless_another_really_has_that_name() {
    let registry = Registry::default();
    registry.register(entry("process", "one").with_alias("process_manage")).unwrap();
    assert_eq!(registry.resolve("process_manage").unwrap().name(), "process");
    assert!(registry.get("process_manage").is_none());
    registry.register(entry("process_manage", "two")).unwrap();
    assert_eq!(registry.resolve("process_manage").unwrap().toolset(), "two");
}

#[test]
fn facts_reach_the_definition_and_a_stand_in_for_a_hermes_tool_keeps_its_own() {
    let shell = entry("shell", "other-dialect").with_fact(Fact::StartsJobs).definition(&BTreeSet::new());
    assert!(shell.has(Fact::StartsJobs) && !shell.has(Fact::CallableFromScripts));
    assert!(entry("web_search", "web").has(Fact::CallableFromScripts));
}

#[test]
fn only_a_variable_that_says_so_is_a_flag() {
    for (text, wanted) in [("1", true), ("Yes", true), ("off", false), ("False", false), ("no", false), ("", false)] {
        let host = Host::new("unused", [("FLAG".to_owned(), text.to_owned())].into());
        assert_eq!(host.flag("FLAG"), wanted, "{text}");
    }
}
