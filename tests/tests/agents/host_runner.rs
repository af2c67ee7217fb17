//! `delegate_task` on a host's own runner, which does what its goal names.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::watch;
use toolyard::Runtime;
use toolyard::delegate::{AgentRunner, Assignment, Outcome};
use toolyard::dispatch::{CallRecord, Observer};
use toolyard::protocol::tool_result;
use toolyard::registry::{ApprovalRequest, Approver, CallContext, Decision, Entry, Origin, Schema, async_trait};
use toolyard_tests::{Scratch, eventually, in_time};

use crate::rig::{assert_error, column};

#[derive(Default)]
struct Obedient {
    started: watch::Sender<usize>,
    released: watch::Sender<bool>,
    calls: Mutex<Vec<CallRecord>>,
}

impl Observer for Obedient {
    fn call_ended(&self, call: &CallRecord) {
        self.calls.lock().unwrap().push(call.clone());
    }
}

#[async_trait]
impl AgentRunner for Obedient {
    async fn run(&self, assignment: &Assignment, context: &CallContext) -> Outcome {
        self.started.send_modify(|started| *started += 1);
        match assignment.goal.as_str() {
            "panic" => panic!("on purpose"),
            "ignore cancellation" => std::future::pending().await,
            "wait" => {
                let mut released = self.released.subscribe();
                let waited = context.cancellation().run_until_cancelled(released.wait_for(|released| *released)).await;
                waited.map_or_else(Outcome::interrupted, |_| Outcome::completed("released"))
            }
            "ask" => {
                let decision = context.approver().unwrap().approve(&ApprovalRequest::new("", "", "", "")).await;
                Outcome::completed(format!("{decision:?}"))
            }
            "tools" => Outcome::completed(
                context.tools().await.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(" "),
            ),
            "plan" => Outcome::completed(context.invoke("todo", json!({})).await.to_text()),
            "say nothing" => Outcome::completed(""),
            goal => Outcome::completed(goal),
        }
    }
}

struct Person;

#[async_trait]
impl Approver for Person {
    async fn approve(&self, _: &ApprovalRequest) -> Decision {
        Decision::Always
    }
}

struct Hosted {
    runtime: Runtime,
    runner: Arc<Obedient>,
    _scratch: Scratch,
}

impl Hosted {
    async fn new(config: &str) -> Self {
        let toolsets = "toolsets = ['delegation', 'todo', 'host', 'mcp-outside']";
        let scratch = Scratch::new().unwrap().with_config(&format!("{toolsets}\n[delegation]\n{config}")).unwrap();
        let tool = |name, toolset| {
            Entry::untyped(name, toolset, Schema::new("", json!({"type": "object"})), async |_, _| Ok(tool_result(())))
        };
        let runner = Arc::new(Obedient::default());
        let mut builder =
            scratch.builder().agent_runner(runner.clone()).observer(runner.clone()).approver(Arc::new(Person));
        for name in ["clarify", "memory", "send_message", "cronjob"] {
            builder = builder.tool(tool(name, "host"));
        }
        builder = builder.tool(tool("outside", "mcp-outside").with_origin(Origin::Mcp("outside".into())));
        Self { runtime: builder.build().await.unwrap(), runner, _scratch: scratch }
    }

    async fn delegate(&self, goals: &[&str]) -> Value {
        self.runtime.call("delegate_task", tasks(goals)).await.value
    }

    async fn wait_until_started(&self, children: usize) {
        eventually("children to start", async || *self.runner.started.borrow() >= children).await;
    }
}

fn tasks(goals: &[&str]) -> Value {
    json!({"tasks": goals.iter().map(|goal| json!({ "goal": goal })).collect::<Value>()})
}

#[tokio::test]
async fn a_crash_or_an_empty_summary_fails_only_its_own_task() {
    let hosted = Hosted::new("background = false").await;
    let results = &hosted.delegate(&["panic", "say nothing", "fine"]).await["results"];
    assert_eq!(column(results, "status"), json!(["error", "failed", "completed"]));
    assert_error(&results[0], "on purpose");
}

#[tokio::test]
async fn bad_requests_start_nothing_and_the_description_states_the_limits() {
    let hosted = Hosted::new("max_concurrent_children = 2\nmax_spawn_depth = 4\nchild_timeout_seconds = 90").await;
    assert_error(&hosted.delegate(&["a", "b", "c"]).await, "at most 2");
    assert_error(&hosted.delegate(&["a", " "]).await, "task 1 is empty");
    assert_error(&hosted.delegate(&[]).await, "Give a `goal`");
    assert_eq!(*hosted.runner.started.borrow(), 0);
    let description = hosted.runtime.host().registry().get("delegate_task").unwrap().schema().description.clone();
    assert!(["up to 2 `tasks`", "4 levels", "50 steps and 90 seconds"].iter().all(|limit| description.contains(limit)));
}

#[tokio::test]
async fn settings_decide_what_a_child_inherits() {
    for (config, wanted) in [
        ("", "outside todo"),
        ("inherit_mcp_toolsets = false", "todo"),
        ("max_spawn_depth = 2", "delegate_task outside todo"),
        ("max_spawn_depth = 2\norchestrator_enabled = false", "outside todo"),
    ] {
        let hosted = Hosted::new(&format!("background = false\n{config}")).await;
        let result = hosted.runtime.call("delegate_task", json!({"goal": "tools", "role": "orchestrator"})).await;
        assert_eq!(result.value["results"][0]["summary"], wanted, "{config}");
    }
}

#[tokio::test]
async fn a_child_never_reaches_the_parents_approver() {
    let hosted = Hosted::new("background = false").await;
    assert_eq!(hosted.delegate(&["ask"]).await["results"][0]["summary"], "Deny");
}

#[tokio::test]
async fn a_long_summary_is_cut_and_saved_whole() {
    let hosted = Hosted::new("background = false\nmax_summary_chars = 3").await;
    let results = &hosted.delegate(&["éèêë", "éèê"]).await["results"];
    assert_eq!(column(results, "summary"), json!(["éèê", "éèê"]));
    assert_eq!(column(results, "summary_truncated"), json!([true, null]));
    assert_eq!(std::fs::read_to_string(results[0]["summary_full_path"].as_str().unwrap()).unwrap(), "éèêë");
}

#[tokio::test]
async fn cancelling_keeps_what_finished_even_if_a_runner_ignores_it() {
    let hosted = Hosted::new("background = false").await;
    let context = hosted.runtime.context();
    let cancel = async {
        hosted.wait_until_started(3).await;
        context.cancellation().cancel();
    };
    let (result, ()) =
        tokio::join!(context.invoke("delegate_task", tasks(&["done", "wait", "ignore cancellation"])), cancel);
    assert_eq!(column(&result.value["results"], "status"), json!(["completed", "interrupted", "interrupted"]));
}

#[tokio::test]
async fn background_work_outlives_its_call_but_not_the_runtime() {
    let hosted = Hosted::new("").await;
    let context = hosted.runtime.context();
    context.invoke("delegate_task", tasks(&["wait"])).await;
    context.cancellation().cancel();
    hosted.wait_until_started(1).await;
    hosted.runner.released.send_replace(true);
    let events = hosted.runtime.host().events();
    assert_eq!(in_time("the results", events.next_for("main")).await.data["results"][0]["summary"], "released");

    hosted.runner.released.send_replace(false);
    hosted.delegate(&["wait"]).await;
    hosted.runtime.shutdown().await;
    assert_eq!(events.take("main")[0].data["results"][0]["status"], "interrupted");
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_children_holds_across_calls() {
    let hosted = Hosted::new("max_concurrent_children = 2").await;
    for _ in 0..2 {
        assert_eq!(hosted.delegate(&["wait", "wait"]).await["status"], "dispatched");
    }
    let release = async {
        hosted.wait_until_started(2).await;
        // The clock is paused, so this returns only when no other task can go on.
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        assert_eq!(*hosted.runner.started.borrow(), 2);
        hosted.runner.released.send_replace(true);
    };
    let (overflow, ()) = tokio::join!(hosted.delegate(&["one more"]), release);
    assert_eq!(overflow["results"][0]["summary"], "one more");
    assert!(overflow["note"].as_str().unwrap().contains("waited for"));
}

#[tokio::test]
async fn dropping_the_runtime_stops_its_sub_agents() {
    let hosted = Hosted::new("").await;
    let events = Arc::clone(hosted.runtime.host().events());
    hosted.delegate(&["wait"]).await;
    hosted.wait_until_started(1).await;
    drop(hosted.runtime);
    let event = in_time("the sub-agent to stop", events.next_for("main")).await;
    assert_eq!(event.data["results"][0]["status"], "interrupted");
}

#[tokio::test]
async fn a_sub_agents_call_names_the_delegation_as_its_parent() {
    let hosted = Hosted::new("background = false").await;
    hosted.delegate(&["plan"]).await;
    let [todo, delegation] = <[CallRecord; 2]>::try_from(hosted.runner.calls.lock().unwrap().clone()).unwrap();
    assert_eq!((todo.tool.as_str(), todo.parent), ("todo", Some(delegation.id)));
}

#[tokio::test]
async fn a_cut_leaves_no_part_of_a_secret_in_a_summary_or_its_file() {
    let hosted = Hosted::new("background = false\nmax_summary_chars = 10").await;
    hosted.runtime.host().add_secret("KEY", "made-up-0123456789");
    let report = &hosted.delegate(&["a made-up-0123456789"]).await["results"][0];
    assert_eq!(report["summary"], "a [masked ");
    assert_eq!(std::fs::read_to_string(report["summary_full_path"].as_str().unwrap()).unwrap(), "a [masked KEY]");
}

#[tokio::test]
async fn as_text_a_delegation_and_its_event_show_the_summaries() {
    let hosted = Hosted::new("").await;
    let receipt = hosted.runtime.call("delegate_task", tasks(&["Found it."])).await;
    let id = receipt.value["delegation_id"].as_str().unwrap();
    assert!(receipt.to_text().ends_with(&format!("end your turn.\n[{id}]")), "{}", receipt.to_text());

    let event = in_time("the results", hosted.runtime.host().events().next_for("main")).await;
    let agent = event.data["results"][0]["agent_id"].as_str().unwrap();
    assert_eq!(event.to_text(), format!("The delegation {id} has ended.\nTask 0 ({agent}): completed\nFound it."));
}
