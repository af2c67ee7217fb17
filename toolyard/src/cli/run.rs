//! `toolyard run`.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use toolyard_delegate::{AgentLoop, AgentRunner, Assignment, ExitReason, Outcome, model};
use toolyard_protocol::EventKind;
use toolyard_registry::{BoxError, CallContext};

use super::{USAGE, fail, mcp, print};
use crate::Runtime;

const MAX_GOAL_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// What the agent should achieve, or `-` to read it from stdin
    goal: String,
    /// The most replies to ask the model for [default: delegation.max_iterations, 50]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_iterations: Option<u32>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
}

pub(super) async fn run(args: Args, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let (agent, assignment) = match context.cancellation().run_until_cancelled(prepare(&args, runtime)).await {
        Some(Ok(prepared)) => prepared,
        Some(Err(cause)) => {
            fail(cause);
            return Ok(USAGE.into());
        }
        None => return Ok(ExitCode::FAILURE),
    };
    let context = if args.quiet { context } else { context.with_progress(show) };
    let outcome = agent.run(&assignment, &context).await;
    show_unread_results(&context);
    let Outcome { api_calls, tokens, .. } = &outcome;
    context.report_progress(&format!("{api_calls} request(s), {} tokens in, {} out", tokens.input, tokens.output));
    conclude(outcome, &assignment, &context)
}

async fn prepare(args: &Args, runtime: &Runtime) -> Result<(AgentLoop, Assignment), BoxError> {
    let agent = AgentLoop::new(model::configured(runtime.host())?);
    let goal = match args.goal.as_str() {
        "-" => tokio::task::spawn_blocking(read_goal).await??,
        goal => goal.to_owned(),
    };
    if goal.trim().is_empty() {
        return Err("the goal is empty; say what the agent should achieve".into());
    }
    let mut assignment = Assignment::new(goal);
    assignment.max_iterations = args.max_iterations.unwrap_or(runtime.settings().delegation.max_iterations);
    mcp::before_listing(runtime).await;
    Ok((agent, assignment))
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

fn show(line: &str) {
    writeln!(io::stderr(), "· {line}").ok();
}

/// What sub-agents had finished when the agent stopped would otherwise be seen by nobody.
fn show_unread_results(context: &CallContext) {
    let events = context.host().events().take(context.agent().id());
    let delegations = events.iter().filter(|event| event.kind == EventKind::DelegationCompleted);
    for result in delegations.filter_map(|event| event.data["results"].as_array()).flatten() {
        if result["status"] == "completed" {
            let id = result["agent_id"].as_str().unwrap_or_default();
            show(&format!("[{id}] had finished: {}", result["summary"]));
        }
    }
}

fn conclude(outcome: Outcome, assignment: &Assignment, context: &CallContext) -> Result<ExitCode, BoxError> {
    let Outcome { mut summary, exit_reason, error, .. } = outcome;
    context.host().secrets().mask_text(&mut summary);
    let answer = summary.trim_end();
    if matches!(exit_reason, ExitReason::Completed | ExitReason::MaxIterations) && !answer.is_empty() {
        print(answer)?;
    }
    Ok(match exit_reason {
        ExitReason::Completed if answer.is_empty() => fail("the model ended its turn without an answer"),
        ExitReason::Completed => ExitCode::SUCCESS,
        ExitReason::MaxIterations => {
            fail(format!("stopped at the limit of {} iterations; raise --max-iterations", assignment.max_iterations))
        }
        _ => fail(error.as_deref().unwrap_or("interrupted")),
    })
}
