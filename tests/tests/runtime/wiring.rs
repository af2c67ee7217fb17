//! How the built-in tools get their parts, and how outside code adds its own.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use toolyard::environments::{Error, Pool, Script, Settings, Setup};
use toolyard::fileops::FileStateRegistry;
use toolyard::protocol::{ErrorKind, ToolError, tool_error};
use toolyard::registry::{BoxError, CallContext, CommandCheck, CommandGuard, Entry, Host, async_trait, tool_module};
use toolyard::web::{Hit, SearchProvider};
use toolyard::{BuildError, RuntimeBuilder};
use toolyard_tests::Scratch;

use crate::tool;

/// The service that switches on this file's outside module, which every runtime of these tests would otherwise get.
#[derive(Clone, Copy)]
enum OutsideModule {
    Works,
    Fails,
}

tool_module!("outside", load_outside_module);

fn load_outside_module(host: &Host) -> Result<Vec<Entry>, BoxError> {
    match host.service::<OutsideModule>() {
        None => Ok(Vec::new()),
        Some(OutsideModule::Fails) => Err("on purpose".into()),
        Some(OutsideModule::Works) => {
            host.require::<Pool>()?;
            host.require::<Arc<FileStateRegistry>>()?;
            host.require::<toolyard::fileops::Settings>()?;
            host.require::<toolyard::web::Settings>()?;
            host.require::<toolyard::delegate::Settings>()?;
            Ok(vec![tool("from_outside", "own")])
        }
    }
}

fn registered(host: &Host) -> Vec<String> {
    host.registry().entries().iter().map(|entry| entry.name().to_owned()).collect()
}

#[tokio::test]
async fn an_outside_module_is_discovered_and_finds_the_services() {
    let scratch = Scratch::new().unwrap();
    let runtime = scratch.builder().service(OutsideModule::Works).build().await.unwrap();
    assert_eq!(runtime.load_failures(), []);
    assert!(!runtime.call("from_outside", json!({})).await.is_error());
    runtime.shutdown().await;
}

#[tokio::test]
async fn an_outside_module_that_fails_is_skipped_and_a_built_in_one_fails_the_build() {
    let scratch = Scratch::new().unwrap();
    let runtime = scratch.builder().service(OutsideModule::Fails).build().await.unwrap();
    let [failure] = runtime.load_failures() else { panic!("{:?}", runtime.load_failures()) };
    assert_eq!((failure.module.as_str(), failure.reason.as_str()), ("outside", "on purpose"));
    runtime.shutdown().await;

    let scratch = scratch.with_config("[web]\nallowed_hosts = ['not a host']").unwrap();
    let refusal = scratch.builder().build().await.unwrap_err();
    assert!(matches!(refusal, BuildError::Setup(_)) && refusal.to_string().contains("not a host"), "{refusal}");
}

#[tokio::test]
async fn a_host_without_the_builder_discovers_the_same_tools() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let host = Host::new(runtime.scratch.home(), Default::default());
    Pool::new(Setup::new(Settings::default(), host.home(), Default::default())).unwrap().install(&host);
    assert_eq!(host.discover(), []);
    assert_eq!(registered(&host), registered(runtime.host()));
    host.shutdown().await;
    runtime.shutdown().await;
}

struct RefusingGuard;

#[async_trait]
impl CommandGuard for RefusingGuard {
    async fn check(&self, check: &CommandCheck, _: &CallContext) -> Result<Option<String>, ToolError> {
        Err(tool_error(format!("no {}", check.command)))
    }
}

struct Wiki;

#[async_trait]
impl SearchProvider for Wiki {
    async fn search(&self, query: &str, _: usize) -> Result<Vec<Hit>, BoxError> {
        Ok(vec![Hit::new(format!("All about {query}"), "https://wiki.example/", "")])
    }
}

#[tokio::test]
async fn a_guard_and_a_search_provider_are_taken_by_their_methods_or_as_services() {
    let scratch = Scratch::new().unwrap();
    let guard: Arc<dyn CommandGuard> = Arc::new(RefusingGuard);
    let wiki: Arc<dyn SearchProvider> = Arc::new(Wiki);
    let builders: [RuntimeBuilder; 2] = [
        scratch.builder().command_guard(guard.clone()).search_provider(wiki.clone()),
        scratch.builder().service(guard).service(wiki),
    ];
    for builder in builders {
        let runtime = builder.build().await.unwrap();
        let refused = runtime.call("terminal", json!({"command": "true"})).await;
        assert_eq!((refused.error(), refused.error_kind()), (Some("no true"), Some(ErrorKind::Blocked)));
        assert!(runtime.call("web_search", json!({"query": "tea"})).await.to_json().contains("All about tea"));
        runtime.shutdown().await;
    }
}

#[tokio::test]
async fn an_outside_backend_is_chosen_by_its_name_and_reads_its_table() {
    #[derive(Deserialize)]
    struct Table {
        region: String,
    }
    let scratch = Scratch::new().unwrap().with_config("[terminal.backends.moon]\nregion = 'far side'").unwrap();
    let factory = |setup: &Arc<Setup>| {
        let table: Table = setup.backend_settings("moon")?;
        Err(Error::Unavailable(format!("no room on the {}", table.region)))
    };
    scratch.builder().backend("moon", factory).build().await.unwrap().shutdown().await;

    let scratch = scratch.with_variable("TERMINAL_ENV", "moon");
    let refusal = scratch.builder().backend("moon", factory).build().await.unwrap_err();
    assert_eq!(refusal.to_string(), "no room on the far side");
}

#[tokio::test]
async fn the_typed_files_work_where_the_agent_is_and_share_its_reads_with_the_tools() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    toolyard_tests::shell(&runtime, "mkdir inner && cd inner").await.unwrap();
    let files = runtime.files(&runtime.context()).await.unwrap();
    files.write("a.txt", "one\n").await.unwrap();
    assert_eq!(std::fs::read_to_string(runtime.scratch.work().join("inner/a.txt")).unwrap(), "one\n");

    // Another agent rewrites the file. The tools know that `main` saw it before only if they share the record.
    let other = runtime.agent("other");
    let their_files = runtime.files(other.context()).await.unwrap();
    their_files.write("inner/a.txt", "two\n").await.unwrap();
    let stale = runtime.call("write_file", json!({"path": "a.txt", "content": "three\n"})).await;
    assert!(stale.to_json().contains(other.context().agent().id()), "{stale:?}");
    runtime.shutdown().await;
}

#[tokio::test]
async fn the_typed_jobs_are_those_of_the_tools() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let job = runtime.jobs().start("default", "main", Script::new("echo typed")).await.unwrap();
    let waited = runtime.call("process", json!({"action": "wait", "session_id": job.id()})).await;
    assert_eq!(
        (&waited.value["exit_code"], waited.value["output"].as_str().map(str::trim)),
        (&json!(0), Some("typed"))
    );
    runtime.shutdown().await;
}
