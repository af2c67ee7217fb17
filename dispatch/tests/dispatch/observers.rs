//! What an observer hears, and the approvals and checks that it shows to have happened.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::timeout;
use toolyard_dispatch::{Call, CallRecord, Hook, Next, Observer, Outcome, StartedCall};
use toolyard_protocol::{ErrorKind, ToolError, ToolOutput, tool_error, tool_result};
use toolyard_registry::{
    ApprovalRequest, Approver, CallContext, CommandCheck, CommandGuard, Decision, Effect, Entry, Probe, Restriction,
    RunsCommand, Schema, async_trait,
};

use crate::{context_with, echo, echo_with, open_schema};

#[derive(Default)]
struct Audit {
    started: Mutex<Vec<StartedCall>>,
    ended: Mutex<Vec<CallRecord>>,
}

impl Audit {
    fn last(&self) -> CallRecord {
        assert_eq!(self.started.lock().len(), self.ended.lock().len());
        self.ended.lock().last().unwrap().clone()
    }
}

impl Observer for Audit {
    fn call_started(&self, call: &StartedCall) {
        self.started.lock().push(call.clone());
    }

    fn call_ended(&self, call: &CallRecord) {
        self.ended.lock().push(call.clone());
    }
}

struct Crashing;

impl Observer for Crashing {
    fn call_ended(&self, _: &CallRecord) {
        panic!("this observer crashes on purpose");
    }
}

/// Blocks a call that has the argument `block`, and replaces the arguments by the argument `swap`.
struct Meddler;

#[async_trait]
impl Hook for Meddler {
    async fn before(&self, call: &Call) -> Result<(), ToolError> {
        if call.arguments()["block"] == true { Err(tool_error("not today")) } else { Ok(()) }
    }

    async fn around(&self, call: Call, next: Next<'_>) -> ToolOutput {
        match call.arguments().get("swap").cloned() {
            Some(arguments) => next.run(call.with_arguments(arguments)).await,
            None => next.run(call).await,
        }
    }
}

/// Allows any action that does not hold the word "risky".
struct Person;

#[async_trait]
impl Approver for Person {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        let is_swap = request.action.contains("swap");
        if request.action.contains("risky") && !is_swap { Decision::Deny } else { Decision::Once }
    }
}

/// Asks about every command.
struct AskingGuard;

#[async_trait]
impl CommandGuard for AskingGuard {
    async fn check(&self, check: &CommandCheck, context: &CallContext) -> Result<Option<String>, ToolError> {
        let request = ApprovalRequest::new("main", &check.command, "", "");
        match context.approver().unwrap().approve(&request).await {
            Decision::Once => Ok(Some("approved".into())),
            _ => Err(tool_error("declined")),
        }
    }
}

struct CommandArgument;

#[async_trait]
impl RunsCommand for CommandArgument {
    async fn command(&self, arguments: &Value, _: &CallContext) -> Result<Option<CommandCheck>, ToolError> {
        Ok(arguments["run"].as_str().map(CommandCheck::new))
    }
}

/// None of these tools runs anything: most only return their arguments.
fn observed() -> (CallContext, Arc<Audit>) {
    let counting = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": true});
    let tools = vec![
        echo_with("count", "demo", Schema::new("", counting)).with_alias("tally"),
        echo("hidden", "demo"),
        echo("down", "demo").with_probe(Probe::new(async || Err("it is down".to_owned()))),
        echo("edit", "demo").with_effect(Effect::Edits),
        echo("shell", "demo").with_command(Arc::new(CommandArgument)),
        Entry::untyped("fail", "demo", open_schema(), async |_, _| Err(tool_error("no"))),
        Entry::untyped("hang", "demo", open_schema(), |_, _| pending()),
        Entry::untyped("outer", "demo", open_schema(), async |_, context: CallContext| {
            context.invoke("count", json!({})).await;
            Ok(tool_result(context.call_id()))
        }),
    ];
    let audit = Arc::new(Audit::default());
    let context = context_with(tools, |dispatcher| {
        dispatcher
            .with_observer(Arc::new(Crashing))
            .with_observer(audit.clone())
            .with_hook(Arc::new(Meddler))
            .with_edit_approver(Arc::new(Person), Duration::from_secs(60))
    });
    context.host().add_secret("KEY", "made-up-key");
    context.host().provide::<Arc<dyn CommandGuard>>(Arc::new(AskingGuard));
    let context = context.with_approver(Some(Arc::new(Person)));
    (context.narrowed(Restriction::WithoutTools(vec!["hidden".into()])), audit)
}

#[tokio::test]
async fn every_refusal_is_heard_with_its_kind() {
    let (context, audit) = observed();
    for (tool, arguments, kind) in [
        ("absent", json!({}), ErrorKind::UnknownTool),
        ("hidden", json!({}), ErrorKind::OutOfScope),
        ("count", json!({"n": "many"}), ErrorKind::InvalidArguments),
        ("count", json!({"swap": {"n": "many"}}), ErrorKind::InvalidArguments),
        ("down", json!({}), ErrorKind::Unavailable),
        ("count", json!({"block": true}), ErrorKind::Blocked),
        ("edit", json!({"path": "risky"}), ErrorKind::Blocked),
        ("shell", json!({"run": "risky"}), ErrorKind::Blocked),
    ] {
        let output = context.invoke(tool, arguments.clone()).await;
        assert_eq!(output.error_kind(), Some(kind), "{tool} {arguments}");
        let record = audit.last();
        assert_eq!((record.tool.as_str(), record.outcome), (tool, Outcome::Refused));
        assert_eq!((record.requested_arguments, record.runs, record.output), (arguments, vec![], Some(output)));
    }
    context.invoke("fail", json!({})).await;
    assert_eq!(audit.last().outcome, Outcome::Failed);
}

#[tokio::test]
async fn a_record_has_the_real_name_and_the_masked_arguments_that_ran() {
    let (context, audit) = observed();
    context.invoke("tally", json!({"swap": {"n": "7", "key": "made-up-key"}})).await;
    let record = audit.last();
    assert_eq!((record.tool.as_str(), record.outcome), ("count", Outcome::Succeeded));
    assert_eq!(record.runs, [json!({"n": 7, "key": "[masked KEY]"})]);
    assert!(!format!("{record:?} {:?}", audit.started.lock()).contains("made-up"));
}

#[tokio::test]
async fn what_a_hook_swaps_in_is_what_gets_approved() {
    let (context, audit) = observed();
    let answers = || -> Vec<_> { audit.last().approvals.iter().map(|asked| (asked.answer, asked.granted)).collect() };

    assert!(context.invoke("edit", json!({"swap": {"path": "risky"}})).await.is_error());
    assert_eq!(answers(), [(Some(Decision::Once), true), (Some(Decision::Deny), false)]);

    assert!(context.invoke("shell", json!({"run": "tame", "swap": {"run": "risky"}})).await.is_error());
    assert_eq!(answers(), [(Some(Decision::Deny), false)]);
    assert_eq!(audit.last().approvals[0].action, "risky");

    let output = context.invoke("shell", json!({"run": "risky", "swap": {"run": "tame"}})).await;
    assert_eq!(output.value, json!({"run": "tame", "approval": "approved"}));
    assert_eq!(answers(), [(Some(Decision::Once), true)]);
}

#[tokio::test]
async fn an_invoker_that_only_runs_the_entry_still_meets_the_guard() {
    let (context, _) = observed();
    let shell = context.host().registry().get("shell").unwrap();
    assert_eq!(shell.run(json!({"run": "risky"}), context).await.error(), Some("declined"));
}

#[tokio::test]
async fn a_nested_call_names_its_parent() {
    let (context, audit) = observed();
    let output = context.invoke("tool_call", json!({"name": "outer", "arguments": {}})).await;
    assert_eq!(output.value, 2);
    let calls: Vec<Value> = audit.ended.lock().iter().map(|call| json!([call.tool, call.id, call.parent])).collect();
    assert_eq!(calls, [json!(["count", 3, 2]), json!(["outer", 2, 1]), json!(["tool_call", 1, null])]);
}

#[tokio::test(start_paused = true)]
async fn dropped_and_cancelled_calls_are_heard() {
    let (context, audit) = observed();
    timeout(Duration::from_secs(3), context.invoke("hang", json!({}))).await.unwrap_err();
    let record = audit.last();
    assert_eq!((record.outcome, record.runs, record.output), (Outcome::Dropped, vec![json!({})], None));
    assert_eq!(record.duration, Duration::from_secs(3));

    let (output, ()) = tokio::join!(context.invoke("hang", json!({})), async { context.cancellation().cancel() });
    assert_eq!((output.error_kind(), audit.last().outcome), (Some(ErrorKind::Cancelled), Outcome::Cancelled));
}

#[tokio::test]
async fn a_tool_in_no_registry_takes_the_same_path() {
    let (context, audit) = observed();
    let entry = Arc::new(echo("open", "own"));
    let narrow = context.clone().narrowed(Restriction::OnlyToolsets(vec!["file".into()]));
    assert_eq!(narrow.invoke_entry(entry.clone(), json!({"a": "made-up-key"})).await.value["a"], "[masked KEY]");
    assert_eq!(narrow.invoke_entry(entry.clone(), json!({"block": true})).await.error(), Some("not today"));
    assert_eq!(audit.last().tool, "open");

    let without = context.narrowed(Restriction::WithoutToolsets(vec!["own".into()]));
    assert_eq!(without.invoke_entry(entry, json!({})).await.error_kind(), Some(ErrorKind::OutOfScope));
}
