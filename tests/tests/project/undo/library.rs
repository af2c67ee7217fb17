//! Undo through the crate.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use toolyard::history::{Options, Selection, UndoError};
use toolyard::protocol::tool_result;
use toolyard::registry::{ApprovalRequest, Approver, CallContext, Decision, Entry, Fact, Schema, async_trait};
use toolyard::{Runtime, RuntimeBuilder, Settings};
use toolyard_tests::eventually;

use crate::rig::Rig;

fn builder(rig: &Rig) -> RuntimeBuilder {
    let settings = Settings::default().with_project(rig.project());
    Runtime::builder().home(rig.beside("home")).variables(rig.variables.clone()).settings(settings)
}

async fn changed_by_latest(runtime: &Runtime) -> Vec<PathBuf> {
    let diff = runtime.undo().unwrap().diff(Selection::Latest).await.unwrap();
    diff.files.into_iter().map(|file| file.path).collect()
}

#[tokio::test]
async fn a_library_opts_in() {
    let rig = Rig::local();
    let without = builder(&rig).build().await.unwrap();
    assert!(without.undo().is_none() && without.call("undo", json!({"action": "list"})).await.is_error());
    without.shutdown().await;

    let runtime = builder(&rig).history().build().await.unwrap();
    let undo = runtime.undo().unwrap();
    runtime.call("write_file", json!({"path": "a", "content": "a\n"})).await;
    assert_eq!(undo.list(10).await.unwrap()[0].tool, "write_file");
    undo.undo(Selection::Latest, Options::default()).await.unwrap();
    assert_eq!(rig.read("a"), None);
    rig.write("a", "mine\n");
    assert!(matches!(undo.redo(Options::default()).await, Err(UndoError::Conflict(_))));
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_delegation_owns_its_sub_agents_changes_and_not_those_in_between() {
    let rig = Rig::local();
    let persons_file = rig.project().join("persons");
    let delegate = move |_, context: CallContext| {
        let persons_file = persons_file.clone();
        async move {
            let child = context.agent().child("child");
            let context = context.with_agent(child);
            context.invoke("terminal", json!({"command": "echo a > a"})).await;
            std::fs::write(persons_file, "mine")?;
            context.invoke("write_file", json!({"path": "b", "content": "b"})).await;
            Ok(tool_result(json!({})))
        }
    };
    let tool = Entry::untyped("hand_over", "own", Schema::new("Delegates.", json!({"type": "object"})), delegate);
    let runtime = builder(&rig).history().tool(tool.with_fact(Fact::Delegates)).build().await.unwrap();
    runtime.call("hand_over", json!({})).await;
    assert_eq!(changed_by_latest(&runtime).await, ["a", "b"].map(PathBuf::from));
    runtime.shutdown().await;
}

/// A person who edits a file before saying yes.
struct EditsFirst(PathBuf);

#[async_trait]
impl Approver for EditsFirst {
    async fn approve(&self, _request: &ApprovalRequest) -> Decision {
        std::fs::write(&self.0, "mine").unwrap();
        Decision::Once
    }
}

#[tokio::test]
async fn what_a_person_edits_while_being_asked_is_theirs() {
    let rig = Rig::local();
    std::fs::create_dir_all(rig.beside("scratch/in")).unwrap();
    let approver = Arc::new(EditsFirst(rig.project().join("persons")));
    let runtime = builder(&rig).history().approver(approver).build().await.unwrap();
    runtime.call("terminal", json!({"command": "chmod -R 777 ../scratch; rm -rf ../scratch; echo a > a"})).await;
    assert!(rig.read("persons").is_some(), "nobody was asked");
    assert_eq!(changed_by_latest(&runtime).await, [PathBuf::from("a")]);
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_call_that_is_dropped_is_closed() {
    let rig = Rig::local();
    let runtime = builder(&rig).history().build().await.unwrap();
    tokio::select! {
        output = runtime.call("terminal", json!({"command": "echo a > a; sleep 60"})) => panic!("{output:?}"),
        () = eventually("the command's file", async || rig.read("a").is_some_and(|text| text == "a\n")) => {}
    }
    runtime.call("terminal", json!({"command": "true"})).await;
    rig.write("persons", "mine");
    assert_eq!(changed_by_latest(&runtime).await, [PathBuf::from("a")]);
    runtime.shutdown().await;
}
