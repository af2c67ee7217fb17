//! `toolyard run`.
//!
//! Agents, calls and edits report to the `reporter`. It prints each `event` as JSON, or has the `view` word it.

mod briefing;
mod changes;
mod conclusion;
mod event;
mod layout;
mod reporter;
mod view;
mod wording;

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use toolyard_delegate::{AgentLoop, AgentRunner, Assignment, Briefing, Supervisor, Transcript, model};
use toolyard_fileops::EditViewer;
use toolyard_registry::{BoxError, CallContext, Need};

use self::briefing::{Project, briefing};
use self::changes::Changes;
use self::event::Event;
use self::reporter::{Form, Reporter};
use self::view::View;
use super::output::refuse;
use super::screen::Screen;
use crate::{Runtime, RuntimeBuilder};

const MAX_GOAL_BYTES: u64 = 4 << 20;
/// What `--continue` says if it is given no goal.
const GO_ON: &str = "Go on from where you stopped.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// What the agent should achieve, or `-` to read it from stdin
    #[arg(required_unless_present = "continue")]
    goal: Option<String>,
    /// Go on with this project's last conversation
    #[arg(long = "continue", id = "continue")]
    continues: bool,
    /// The most replies to ask the model for [default: delegation.max_iterations, 50]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_iterations: Option<u32>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    /// Print events to stdout, one JSON object to a line, in place of the progress and the answer
    #[arg(long)]
    json: bool,
}

/// An agent that is ready to start.
struct Prepared {
    agent: AgentLoop,
    assignment: Assignment,
    project: PathBuf,
}

/// Has the runtime report its agents, calls and edits.
pub(super) fn prepare(builder: RuntimeBuilder, args: &Args, screen: &Arc<Screen>) -> RuntimeBuilder {
    let form = if args.json {
        Form::Json
    } else if args.quiet {
        Form::Quiet
    } else {
        Form::Text(View::new())
    };
    let reporter = Arc::new(Reporter::new(Arc::clone(screen), form));
    builder
        .observer(reporter.clone())
        .service::<Arc<dyn Supervisor>>(reporter.clone())
        .service::<Arc<dyn EditViewer>>(reporter.clone())
        .service(reporter)
}

pub(super) async fn run(args: Args, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let reporter: Arc<Reporter> = runtime.host().require()?;
    let agent_id = context.agent().id().to_owned();
    let context = context.with_progress({
        let reporter = Arc::clone(&reporter);
        let agent_id = agent_id.clone();
        move |line| reporter.report_progress(&agent_id, line)
    });
    let preparing = prepare_agent(&args, runtime, &context, &reporter);
    let Prepared { agent, assignment, project } = match context.cancellation().run_until_cancelled(preparing).await {
        Some(Ok(prepared)) => prepared,
        Some(Err(cause)) => return Ok(refuse(cause)),
        None => return Ok(ExitCode::FAILURE),
    };

    let outcome = agent.run(&assignment, &context).await;

    let totals = reporter.totals();
    let changes = Changes::of(&totals.activity, &project, runtime).await;
    let ending = conclusion::ending(outcome, assignment.max_iterations, &totals, changes, &context);
    if !args.json {
        conclusion::show_unread_results(&reporter, &context);
        conclusion::print_answer(&ending.answer, &reporter)?;
    }
    let error = ending.error.clone();
    reporter.report(&agent_id, &Event::RunEnded(ending));
    Ok(conclusion::exit_code(error.as_deref()))
}

async fn prepare_agent(
    args: &Args,
    runtime: &Runtime,
    context: &CallContext,
    reporter: &Reporter,
) -> Result<Prepared, BoxError> {
    let host = runtime.host();
    let model = model::configured(host)?;
    let goal = goal(args).await?;
    let project = Project::of(runtime)?;
    let transcript = if args.continues {
        Some(Transcript::resume(host, &project.root)?)
    } else {
        Transcript::begin(host, &project.root)
    };
    context.resolve(&Need::EveryTool).await.map_err(|cause| cause.to_string())?;

    let instructions = project.instructions(runtime, context).await;
    let briefing = briefing(runtime, &context.tools().await, &instructions);
    let max_iterations = args.max_iterations.unwrap_or(runtime.settings().delegation.max_iterations);
    let mut assignment = Assignment::new(goal).with_max_iterations(max_iterations);
    assignment.system += &format!("\n\n{briefing}");
    host.provide(Briefing(briefing));

    let started = Event::RunStarted {
        model: model.name().into(),
        backend: runtime.settings().terminal.backend.clone(),
        project: project.root.display().to_string(),
        instructions: instructions.into_iter().map(|file| file.path).collect(),
        continued: args.continues,
    };
    reporter.report(context.agent().id(), &started);
    Ok(Prepared { agent: AgentLoop::new(model).with_transcript(transcript), assignment, project: project.root })
}

async fn goal(args: &Args) -> Result<String, BoxError> {
    let goal = match args.goal.as_deref().unwrap_or(GO_ON) {
        "-" => tokio::task::spawn_blocking(read_goal).await??,
        goal => goal.to_owned(),
    };
    if goal.trim().is_empty() {
        return Err("the goal is empty; say what the agent should achieve".into());
    }
    Ok(goal)
}

fn read_goal() -> Result<String, BoxError> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_GOAL_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_GOAL_BYTES {
        return Err("the goal on stdin is over the limit of 4 MiB; put it in a file and name that in the goal".into());
    }
    let text = String::from_utf8(bytes).map_err(|_| "the goal on stdin is not UTF-8 text")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned())
}
