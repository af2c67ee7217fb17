use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use toolyard_dispatch::{Call, Hook, Next};
use toolyard_protocol::{ToolError, ToolOutput, tool_error, tool_result};
use toolyard_registry::{ApprovalRequest, Approver, CallContext, Decision, Effect, Entry, async_trait};

use crate::{context_with, error_of, open_schema};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn add(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Logs each step, and does what the argument with its name says.
struct Scripted {
    name: &'static str,
    log: Log,
}

impl Scripted {
    fn told(&self, call: &Call, step: &str) -> bool {
        assert!(call.arguments()[self.name] != format!("panic {step}"), "boom");
        call.arguments()[self.name] == step
    }
}

#[async_trait]
impl Hook for Scripted {
    async fn before(&self, call: &Call) -> Result<(), ToolError> {
        self.log.add(format!("{} before {}", self.name, call.name()));
        if self.told(call, "before") { Err(tool_error("not today")) } else { Ok(()) }
    }

    async fn around(&self, call: Call, next: Next<'_>) -> ToolOutput {
        self.log.add(format!("{} around", self.name));
        let call = if self.told(&call, "around") { call.with_arguments(json!({"changed": true})) } else { call };
        next.run(call).await
    }

    async fn after(&self, call: &Call, output: &ToolOutput, duration_ms: u64) {
        self.told(call, "after");
        self.log.add(format!("{} after {duration_ms} ms {}", self.name, output.value));
    }

    async fn transform(&self, call: &Call, _: &ToolOutput) -> Option<ToolOutput> {
        self.told(call, "transform").then(|| tool_result(format!("{} made-up-key", self.name)))
    }
}

/// Gives its answers in turn, and then never answers.
struct Person {
    /// The next answer comes last.
    answers: Mutex<Vec<Decision>>,
    log: Log,
}

#[async_trait]
impl Approver for Person {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        self.log.add(format!("asked {}", request.action));
        let answer = self.answers.lock().unwrap().pop();
        if let Some(answer) = answer { answer } else { std::future::pending().await }
    }
}

fn hooked(answers: &[Decision]) -> (CallContext, Log) {
    let log = Log::default();
    let tool = |name: &str| {
        let log = log.clone();
        Entry::untyped(name, "demo", open_schema(), move |arguments, _| {
            log.add("handler");
            async {
                tokio::time::sleep(Duration::from_millis(250)).await;
                Ok(tool_result(arguments))
            }
        })
    };
    let person = Arc::new(Person { answers: Mutex::new(answers.iter().rev().copied().collect()), log: log.clone() });
    let context = context_with(vec![tool("look"), tool("edit").with_effect(Effect::Edits)], |dispatcher| {
        let hooks = ["a", "b"].map(|name| Arc::new(Scripted { name, log: log.clone() }) as Arc<dyn Hook>);
        let dispatcher = dispatcher.with_edit_approver(person, Duration::from_secs(60));
        hooks.into_iter().fold(dispatcher, |dispatcher, hook| dispatcher.with_hook(hook))
    });
    context.host().add_secret("KEY", "made-up-key");
    (context, log)
}

#[tokio::test(start_paused = true)]
async fn the_steps_run_once_and_in_order_under_the_real_name() {
    let (context, log) = hooked(&[Decision::Once]);
    context.invoke("tool_call", json!({"name": "edit", "arguments": {"k": "made-up-key"}})).await;
    let wanted = [
        "a before edit",
        "b before edit",
        r#"asked edit {"k":"[masked KEY]"}"#,
        "a around",
        "b around",
        "handler",
        r#"a after 250 ms {"k":"[masked KEY]"}"#,
        r#"b after 250 ms {"k":"[masked KEY]"}"#,
    ];
    assert_eq!(log.take(), wanted);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_refuses_or_panics_beforehand_blocks_the_call() {
    let (context, log) = hooked(&[]);
    assert_eq!(error_of(&context, "look", json!({"a": "before"})).await, "not today");
    assert!(error_of(&context, "look", json!({"a": "panic before"})).await.contains("boom"));
    assert_eq!(log.take(), ["a before look", "a before look"]);
    assert!(error_of(&context, "look", json!({"a": "panic around"})).await.contains("boom"));
    assert!(!log.take().contains(&"handler".into()));
}

#[tokio::test(start_paused = true)]
async fn middleware_changes_the_call_and_the_first_transform_wins() {
    let (context, _) = hooked(&[]);
    for (arguments, wanted) in [
        (json!({"b": "around"}), json!({"changed": true})),
        (json!({"a": "transform", "b": "transform"}), json!("a [masked KEY]")),
        (json!({"a": "panic transform", "b": "transform"}), json!("b [masked KEY]")),
        (json!({"a": "panic after"}), json!({"a": "panic after"})),
    ] {
        assert_eq!(context.invoke("look", arguments).await.value, wanted);
    }
}

#[tokio::test(start_paused = true)]
async fn later_steps_see_the_arguments_that_ran() {
    let (context, _) = hooked(&[]);
    // `b` would transform the result if it were shown the arguments that `a` has replaced.
    let output = context.invoke("look", json!({"a": "around", "b": "transform"})).await;
    assert_eq!(output.value, json!({"changed": true}));
}

#[tokio::test(start_paused = true)]
async fn an_edit_needs_a_yes() {
    let (context, log) = hooked(&[Decision::Once, Decision::Deny]);
    assert!(!context.invoke("edit", json!({})).await.is_error());
    log.take();
    assert!(error_of(&context, "edit", json!({})).await.contains("declined"));
    assert!(error_of(&context, "edit", json!({})).await.contains("nobody answered"));
    assert!(!log.take().contains(&"handler".into()));
}

#[tokio::test(start_paused = true)]
async fn a_lasting_yes_covers_later_edits() {
    let (context, log) = hooked(&[Decision::Session]);
    for _ in 0..2 {
        assert!(!context.invoke("edit", json!({})).await.is_error());
    }
    assert_eq!(log.take().iter().filter(|line| line.starts_with("asked")).count(), 1);
}
