//! The runtime as a host embeds it.
#![cfg(test)]

mod endings;
mod handles;
mod one_path;
mod stalls;
mod wiring;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use toolyard::environments::{Backend, Capabilities, Error, Progress, Provider, SandboxSpec};
use toolyard::protocol::tool_result;
use toolyard::registry::{ApprovalRequest, Approver, Decision, Entry, Schema, async_trait};
use toolyard::toolsets::{Format, Toolset};
use toolyard::{BuildError, Runtime, Settings};
use toolyard_tests::{Scratch, repository, shell};

fn tool(name: &str, toolset: &str) -> Entry {
    Entry::untyped(name, toolset, Schema::new("Answers.", json!({"type": "object"})), |_, context| async move {
        Ok(tool_result(context.host().service::<&str>()))
    })
}

async fn names(runtime: &Runtime) -> Vec<String> {
    runtime.definitions(Format::Mcp).await.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn two_runtimes_never_meet() {
    let scratch = Scratch::new().unwrap();
    let first = scratch.builder().tool(tool("mine", "own")).build().await.unwrap();
    let second = scratch.builder().build().await.unwrap();
    shell(&first, "export SHADE=teal").await.unwrap();
    assert_eq!(shell(&second, "echo ${SHADE-unset}").await.unwrap(), "unset");
    assert!(second.call("mine", json!({})).await.is_error());

    first.shutdown().await;
    assert!(first.call("terminal", json!({"command": "true"})).await.is_error());
    assert_eq!(shell(&second, "echo alive").await.unwrap(), "alive");
    second.shutdown().await;
}

#[tokio::test]
async fn building_and_listing_write_nothing() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    assert!(names(&runtime).await.contains(&"terminal".into()));
    assert_eq!(runtime.load_failures(), []);
    runtime.shutdown().await;
    assert_eq!(std::fs::read_dir(runtime.scratch.home()).unwrap().count(), 0);
}

#[tokio::test]
async fn cancelling_one_context_leaves_the_others() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    context.cancellation().cancel();
    assert!(context.invoke("todo", json!({})).await.is_error());
    assert!(!runtime.call("todo", json!({})).await.is_error());
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_tool_takes_a_built_in_name_only_as_an_override() {
    let scratch = Scratch::new().unwrap();
    assert!(matches!(scratch.builder().tool(tool("terminal", "own")).build().await, Err(BuildError::Tool(_))));
    let runtime = scratch.builder().override_tool(tool("terminal", "own")).service("mine").build().await.unwrap();
    assert_eq!(runtime.call("terminal", json!({})).await.value, "mine");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_host_adds_platforms_and_toolsets() {
    let scratch = Scratch::new().unwrap().with_config("toolsets = ['hermes-irc', 'extra']").unwrap();
    let builder = scratch.builder().platform("irc").toolset("extra", Toolset::default().with_tools(["chosen"]));
    let tools = [tool("kick", "irc"), tool("memory", "memory"), tool("chosen", "own"), tool("other", "own")];
    let runtime = tools.into_iter().fold(builder, |builder, tool| builder.tool(tool)).build().await.unwrap();
    let names = names(&runtime).await;
    let offered = ["terminal", "kick", "memory", "chosen", "other"].map(|name| names.contains(&name.into()));
    assert_eq!(offered, [true, true, true, true, false]);
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_host_supplies_the_backend() {
    struct Closed;
    #[async_trait]
    impl Provider for Closed {
        fn place(&self) -> String {
            "closed".into()
        }
        fn capabilities(&self) -> Capabilities {
            Capabilities::default()
        }
        async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
            Err(Error::Unavailable("closed for the night".into()))
        }
    }
    let scratch = Scratch::new().unwrap();
    let runtime = scratch.builder().provider(Arc::new(Closed)).build().await.unwrap();
    assert!(runtime.call("terminal", json!({"command": "true"})).await.error().unwrap().contains("for the night"));
    runtime.shutdown().await;
}

#[tokio::test]
async fn an_edit_approver_is_asked_about_writes_and_not_reads() {
    struct No;
    #[async_trait]
    impl Approver for No {
        async fn approve(&self, _: &ApprovalRequest) -> Decision {
            Decision::Deny
        }
    }
    let scratch = Scratch::new().unwrap();
    std::fs::write(scratch.work().join("a.txt"), "one\n").unwrap();
    let runtime = scratch.builder().edit_approver(Arc::new(No), Duration::from_secs(60)).build().await.unwrap();
    assert!(!runtime.call("read_file", json!({"path": "a.txt"})).await.is_error());
    for (tool, arguments) in [
        ("write_file", json!({"path": "a.txt", "content": "two"})),
        ("patch", json!({"path": "a.txt", "old_string": "one", "new_string": "two"})),
    ] {
        assert!(runtime.call(tool, arguments).await.error().unwrap().contains("declined"));
    }
    runtime.shutdown().await;
    assert_eq!(std::fs::read_to_string(scratch.work().join("a.txt")).unwrap(), "one\n");
}

#[tokio::test]
async fn the_limits_on_output_reach_the_tools() {
    let config = "file_read_max_chars = 500\n[tool_output]\nmax_bytes = 1000\nmax_lines = 3";
    let runtime = Scratch::new().unwrap().with_config(config).unwrap().start().await.unwrap();
    assert!(shell(&runtime, "seq 2000 | tee a.txt").await.unwrap().len() < 2_000);
    let read = runtime.call("read_file", json!({"path": "a.txt"})).await.value;
    assert_eq!(read["content"].as_str().unwrap().lines().count(), 3);
    shell(&runtime, "printf '%0200d\\n' 1 2 3 > wide.txt").await.unwrap();
    let read = runtime.call("read_file", json!({"path": "wide.txt"})).await.value;
    assert_eq!(read["content"].as_str().unwrap().lines().count(), 2);
    runtime.shutdown().await;
}

#[test]
fn the_stored_sample_of_version_one_still_opens() {
    let text = std::fs::read_to_string(repository().join("tests/samples/config-v1.toml")).unwrap();
    let settings = Settings::from_toml(&text).unwrap();
    assert_eq!(settings.custom_toolsets["review"].includes, ["web"]);
    assert_eq!(settings.terminal.docker_env["CI"], "1");
    assert_eq!(settings.approvals.deny, ["git push*"]);
    assert_eq!(settings.delegation.max_concurrent_children, 2);
    assert!(settings.mcp_servers.keys().eq(["docs", "time"]));
}

#[test]
fn the_manual_lists_every_key() {
    let manual = std::fs::read_to_string(repository().join("docs/settings.md")).unwrap();
    let sections = [
        "",
        "[terminal]",
        "[tool_output]",
        "[approvals]",
        "[tools.tool_search]",
        "[custom_toolsets.a]",
        "[history]",
        "[code_execution]",
        "[web]",
        "[delegation]",
        "[conversations]",
        "[mcp]",
        "[mcp_servers.a]",
    ];
    for section in sections {
        let refusal = Settings::from_toml(&format!("{section}\nzzzz = 1")).unwrap_err().to_string();
        let (_, keys) = refusal.split_once("The settings there are: ").unwrap_or_else(|| panic!("{refusal}"));
        let listed = |key: &&str| manual.contains(&format!("`{key}`")) || manual.contains(&format!("`[{key}"));
        let missing: Vec<_> = keys.trim_end_matches('.').split(", ").filter(|key| !listed(key)).collect();
        assert!(missing.is_empty(), "docs/settings.md lacks {missing:?} of {section}");
    }
}
