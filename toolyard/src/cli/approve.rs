//! `toolyard approve`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use toolyard_dispatch::guard::{Question, Questions};
use toolyard_environments::descends_from_a_command;
use toolyard_registry::{BoxError, Decision};

use super::output::print;
use super::visible::{quoted_block, visible, visible_json};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The id that the refusal gave. The agent's retry then runs once. Without an id, the open questions are listed
    id: Option<String>,
    /// Allow the same kind of action, or the same paths or host, until the agent's toolyard ends
    #[arg(long, requires = "id", group = "answer")]
    session: bool,
    /// Allow the same kind of action, or the same paths or host, from now on
    #[arg(long, requires = "id", group = "answer")]
    always: bool,
    /// Refuse, or take back a yes that has not been used
    #[arg(long, requires = "id", group = "answer")]
    deny: bool,
    /// List one JSON object a line
    #[arg(long, conflicts_with = "id")]
    json: bool,
}

impl Args {
    /// The answer that the flags give, and the words for it.
    fn answer(&self) -> (Decision, &'static str) {
        match self {
            Self { deny: true, .. } => (Decision::Deny, "Declined."),
            Self { always: true, .. } => (Decision::Always, "Approved from now on, once the agent repeats its call."),
            Self { session: true, .. } => (Decision::Session, "Approved for the run, once the agent repeats its call."),
            _ => (Decision::Once, "Approved. Tell the agent to repeat its call, which will run once."),
        }
    }
}

pub(super) async fn run(args: Args, home: &Path, variables: &BTreeMap<String, String>) -> Result<ExitCode, BoxError> {
    let questions = Questions::in_home(home);
    let Some(id) = &args.id else { return list(&questions, &args).await };
    if descends_from_a_command(variables) {
        return Err(
            "a command that toolyard runs cannot answer its questions; a person must, in a terminal of their own"
                .into(),
        );
    }
    let (decision, words) = args.answer();
    let Some(question) = questions.answer(id, decision).await? else {
        let (id, home) = (visible(id), home.display());
        return Err(format!(
            "no question in {home} has the id {id}. It may have been used, or be over an hour old; `toolyard approve` \
             lists those that are open"
        )
        .into());
    };
    print(&format!("{}{words}", describe(&question)))?;
    Ok(ExitCode::SUCCESS)
}

async fn list(questions: &Questions, args: &Args) -> Result<ExitCode, BoxError> {
    let open = questions.unanswered().await.map_err(|cause| format!("questions.json cannot be read: {cause}"))?;
    for question in &open {
        print(&if args.json { as_json(question)? } else { describe(question) })?;
    }
    match open.as_slice() {
        _ if args.json => {}
        [] => print("No question is open.")?,
        _ => print("Allow one with `toolyard approve ID`, or refuse it with `toolyard approve ID --deny`.")?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Words a question. The reason comes after the action, so that a long action cannot push it off the screen.
fn describe(question: &Question) -> String {
    let [id, agent, place, reason] =
        [&question.id, &question.agent, &question.place, &question.reason].map(|text| visible(text));
    let location = if place.is_empty() { String::new() } else { format!(", in {place}") };
    format!("{id}  agent {agent}{location}:\n{}  This needs approval: {reason}.\n", quoted_block(&question.action))
}

fn as_json(question: &Question) -> serde_json::Result<String> {
    let Question { id, time, agent, action, place, reason, .. } = question;
    visible_json(&json!({"id": id, "time": time, "agent": agent, "action": action, "place": place, "reason": reason}))
}
