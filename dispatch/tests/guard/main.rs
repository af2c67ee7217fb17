//! The approval policy. There is no terminal tool here, so no command can run.
#![cfg(test)]
#![cfg(feature = "guard")]

mod answers;

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolyard_dispatch::Dispatcher;
use toolyard_dispatch::guard::{Guard, Settings};
use toolyard_protocol::ToolOutput;
use toolyard_registry::{
    ApprovalRequest, Approver, CallContext, CommandCheck, CommandGuard, Decision, Host, async_trait,
};

const RISKY: &str = "git reset --hard";
const SAMPLE: &str = include_str!("approvals-v1.json");

/// Gives one answer, or never any.
struct Person {
    answer: Option<Decision>,
    asked: Mutex<Vec<ApprovalRequest>>,
}

#[async_trait]
impl Approver for Person {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        self.asked.lock().unwrap().push(request.clone());
        let Some(decision) = self.answer else { return std::future::pending().await };
        decision
    }
}

struct Run {
    guard: Guard,
    context: CallContext,
    person: Arc<Person>,
    isolated: bool,
}

impl Run {
    fn new(home: &Path, settings: Value, answer: Option<Decision>) -> Self {
        let guard = Guard::new(&serde_json::from_value(settings).unwrap(), &[]).unwrap();
        let person = Arc::new(Person { answer, asked: Mutex::default() });
        let context = context(Host::new(home, Default::default())).with_approver(Some(person.clone()));
        Self { guard, context, person, isolated: false }
    }

    /// The refusal, or the note as `approval`.
    async fn check(&self, command: &str) -> Value {
        let check = CommandCheck::new(command).in_directory("/srv/app").with_isolation(self.isolated);
        match self.guard.check(&check, &self.context).await {
            Ok(note) => json!({"approval": note}),
            Err(refusal) => ToolOutput::from(refusal).value,
        }
    }

    async fn passes(&self, command: &str) -> bool {
        self.check(command).await.get("error").is_none()
    }

    fn questions(&self) -> usize {
        self.person.asked.lock().unwrap().len()
    }
}

fn context(host: Host) -> CallContext {
    let dispatcher = Dispatcher::for_registry(Arc::clone(host.registry()));
    CallContext::new(Arc::new(host), Arc::new(dispatcher))
}

fn run(settings: Value, answer: Option<Decision>) -> Run {
    Run::new(Path::new("/nonexistent/toolyard"), settings, answer)
}

fn says(result: &Value, field: &str, text: &str) -> bool {
    result[field].as_str().is_some_and(|message| message.contains(text))
}

#[tokio::test]
async fn each_answer_lasts_as_long_as_it_says() {
    for (answer, questions, questions_next_run) in
        [(Decision::Once, 2, 1), (Decision::Session, 1, 1), (Decision::Always, 1, 0)]
    {
        let home = tempfile::tempdir().unwrap();
        let first = Run::new(home.path(), json!({}), Some(answer));
        assert_eq!(first.check("ls").await, json!({"approval": null}));
        assert!(says(&first.check(RISKY).await, "approval", "approved"));
        assert!(first.passes("git push --force").await);
        assert_eq!(first.questions(), questions);
        assert!(first.passes("chmod 777 a").await);
        assert_eq!(first.questions(), questions + 1, "another class asks again");
        let next = Run::new(home.path(), json!({}), Some(Decision::Once));
        assert!(next.passes(RISKY).await);
        assert_eq!(next.questions(), questions_next_run);
    }
}

#[tokio::test]
async fn one_question_names_every_class_and_no_secret() {
    let run = run(json!({}), Some(Decision::Deny));
    run.context.host().add_secret("KEY", "made-up-key");
    let result = run.check("git reset --hard; rm -r made-up-key").await;
    assert_eq!((&result["status"], &result["pattern_key"]), (&json!("blocked"), &json!("recursive_delete,git_loss")));
    assert!(says(&result, "description", "Git") && says(&result, "error", "declined"));
    assert_eq!(run.person.asked.lock().unwrap()[0].action, "git reset --hard; rm -r [masked KEY]");
}

#[tokio::test(start_paused = true)]
async fn without_an_answer_the_refusal_names_the_flag() {
    let mut alone = run(json!({}), None);
    alone.context = alone.context.with_approver(None);
    let denying = run(json!({"mode": "deny"}), Some(Decision::Once));
    for run in [&alone, &denying, &run(json!({}), Some(Decision::Unanswered)), &run(json!({}), None)] {
        assert!(says(&run.check(RISKY).await, "error", "--approvals"));
    }
    assert_eq!(denying.questions(), 0);
    assert!(says(&run(json!({"timeout": 7}), None).check(RISKY).await, "error", "within 7 s"));
}

#[tokio::test]
async fn cancelling_ends_the_wait() {
    let run = run(json!({}), None);
    let (result, ()) = tokio::join!(biased; run.check(RISKY), async { run.context.cancellation().cancel() });
    assert!(says(&result, "error", "cancelled"));
}

#[tokio::test]
async fn modes_and_sandboxes_lift_only_what_they_may() {
    for (mode, isolated, wanted) in [
        ("off", false, [true, false, false, false]),
        ("deny", true, [true, true, false, false]),
        ("deny", false, [false; 4]),
    ] {
        let run = Run { isolated, ..run(json!({"mode": mode, "deny": ["npm publish"]}), Some(Decision::Once)) };
        let deep = "eval ".repeat(99) + "npm publish";
        for (command, wanted) in [RISKY, "reboot", "sh -c 'npm publish'", &deep].into_iter().zip(wanted) {
            assert_eq!(run.passes(command).await, wanted, "{mode} {isolated} {command}");
        }
        assert_eq!(run.questions(), 0);
    }
}

#[tokio::test]
async fn the_allowlist_takes_keys_but_not_of_outright_refusals() {
    let guard = Guard::new(&Settings::default(), &["git_loss".into(), "stop_machine".into()]).unwrap();
    let run = Run { guard, ..run(json!({}), Some(Decision::Deny)) };
    assert!(run.passes(RISKY).await);
    assert_eq!(run.check("reboot").await["pattern_key"], "stop_machine");
}

#[tokio::test]
async fn a_scheduled_run_follows_cron_mode() {
    for (cron_mode, wanted) in [("deny", false), ("approve", true)] {
        let mut run = run(json!({"cron_mode": cron_mode}), Some(Decision::Deny));
        assert!(!run.passes(RISKY).await);
        run.context =
            context(Host::new("/nonexistent/toolyard", [("TOOLYARD_CRON_SESSION".into(), "1".into())].into()));
        assert_eq!(run.passes(RISKY).await, wanted);
    }
}

#[tokio::test]
async fn a_cron_variable_that_says_off_means_off() {
    for text in ["off", "no", "False", "0"] {
        let mut run = run(json!({"cron_mode": "approve"}), None);
        run.context =
            context(Host::new("/nonexistent/toolyard", [("TOOLYARD_CRON_SESSION".into(), text.into())].into()));
        assert!(says(&run.check(RISKY).await, "error", "Nobody could be asked"), "{text}");
    }
}

#[tokio::test]
async fn another_task_gets_its_turn_while_a_costly_command_is_classified() {
    let run = run(json!({"mode": "off", "deny": ["git reset"]}), None);
    let long = "echo harmless\n".repeat(5_000);
    // Each function calls the one before it twice, so these few lines stand for 4,096 commands.
    let functions: String = (1..=12).map(|level| format!("f{level}() {{ f{0}; f{0}; }}\n", level - 1)).collect();
    let short = format!("f0() {{ echo harmless; }}\n{functions}f12\n");
    for preamble in [long, short] {
        // The test has one thread, so the task can run only if the check lets go of that thread.
        let other = tokio::spawn(async {});
        assert_eq!(run.check(&format!("{preamble}{RISKY}")).await["pattern_key"], "user_rule");
        assert!(other.is_finished());
    }
}

#[test]
fn a_bad_rule_is_named() {
    let message = Guard::new(&Settings::default(), &["ls [a".into()]).unwrap_err().to_string();
    assert!(message.starts_with("command_allowlist: \"ls [a\""), "{message}");
}

#[tokio::test]
async fn the_stored_sample_opens_however_it_was_saved() {
    for text in [SAMPLE.to_owned(), format!("\u{FEFF}{}", SAMPLE.replace('\n', "\r\n"))] {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("approvals.json"), text).unwrap();
        assert!(Run::new(home.path(), json!({"mode": "deny"}), None).passes(RISKY).await);
    }
}

#[tokio::test]
async fn a_damaged_file_is_set_aside_and_a_newer_one_left_alone() {
    let home = tempfile::tempdir().unwrap();
    let read = |name| fs::read_to_string(home.path().join(name)).unwrap();
    let newer = SAMPLE.replace('1', "2");
    for (stored, note, afterwards) in [("{\"vers", "from now on", SAMPLE), (&newer, "this run only", &newer)] {
        fs::write(home.path().join("approvals.json"), stored).unwrap();
        assert!(says(&Run::new(home.path(), json!({}), Some(Decision::Always)).check(RISKY).await, "approval", note));
        assert_eq!(read("approvals.json"), afterwards);
    }
    assert_eq!(read("approvals.damaged"), "{\"vers");
}

#[tokio::test]
async fn answers_saved_at_once_are_all_kept() {
    let home = tempfile::tempdir().unwrap();
    let commands = [RISKY, "chmod 777 a", "rm -r a", "docker stop a"];
    let save = async |command| Run::new(home.path(), json!({}), Some(Decision::Always)).passes(command).await;
    assert_eq!(futures_util::future::join_all(commands.map(save)).await, [true; 4]);
    assert!(Run::new(home.path(), json!({"mode": "deny"}), None).passes(&commands.join(";")).await);
}

#[tokio::test]
async fn a_declined_sub_agent_is_told_how_it_could_be_allowed() {
    let home = tempfile::tempdir().unwrap();
    let mut run = Run::new(home.path(), json!({}), Some(Decision::Deny));
    run.context = run.context.clone().with_agent(run.context.agent().child("child"));
    assert!(run.check(RISKY).await["error"].as_str().unwrap().contains("delegation.subagent_auto_approve"));
}
