//! The end of a run: the answer, the changed files, what it cost, and the exit code.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use rustix::fs::fstat;
use toolyard_delegate::{ExitReason, Outcome};
use toolyard_protocol::EventKind;
use toolyard_registry::CallContext;

use super::changes::Changes;
use super::event::Ending;
use super::reporter::{Reporter, Totals};
use crate::cli::output::{fail, print};
use crate::cli::screen::Output;
use crate::cli::visible::visible_prose;

/// Adds up the agent's outcome and what its sub-agents and calls did.
pub(super) fn ending(
    outcome: Outcome,
    max_iterations: u32,
    totals: &Totals,
    changes: Changes,
    context: &CallContext,
) -> Ending {
    let Outcome { mut summary, exit_reason, error, api_calls, mut tokens, .. } = outcome;
    context.host().secrets().mask_text(&mut summary);
    let has_answered = matches!(exit_reason, ExitReason::Completed | ExitReason::MaxIterations);
    let answer = if has_answered { summary.trim_end().to_owned() } else { String::new() };
    let error = match exit_reason {
        ExitReason::Completed if answer.is_empty() => Some("the model ended its turn without an answer".into()),
        ExitReason::Completed => None,
        ExitReason::MaxIterations => {
            Some(format!("stopped at the limit of {max_iterations} iterations; raise --max-iterations"))
        }
        _ => error.or_else(|| Some("interrupted".into())),
    };
    tokens += totals.sub_agent_tokens;
    Ending {
        exit_reason,
        answer,
        error,
        changes,
        requests: api_calls.saturating_add(totals.sub_agent_requests),
        tokens,
        sub_agent_tokens: totals.sub_agent_tokens,
    }
}

/// Prints the answer to stdout, unless it has just streamed to the very place where stdout goes.
pub(super) fn print_answer(answer: &str, reporter: &Reporter) -> io::Result<()> {
    reporter.screen.finish_line();
    if answer.is_empty() || (reporter.has_just_shown(answer) && stdout_is_stderr()) {
        return Ok(());
    }
    if io::stdout().is_terminal() { print(&visible_prose(answer)) } else { print(answer) }
}

fn stdout_is_stderr() -> bool {
    let (Ok(stdout), Ok(stderr)) = (fstat(io::stdout()), fstat(io::stderr())) else { return false };
    (stdout.st_dev, stdout.st_ino) == (stderr.st_dev, stderr.st_ino)
}

/// Shows in full what sub-agents had finished when the agent stopped, which nobody would see otherwise.
pub(super) fn show_unread_results(reporter: &Reporter, context: &CallContext) {
    let events = context.host().events().take(context.agent().id());
    let delegations = events.iter().filter(|event| event.kind == EventKind::DelegationCompleted);
    for result in delegations.filter_map(|event| event.data["results"].as_array()).flatten() {
        if result["status"] == "completed" {
            let id = result["agent_id"].as_str().unwrap_or_default();
            reporter.screen.show(Output::Lines(visible_prose(&format!("[{id}] had finished: {}", result["summary"]))));
        }
    }
}

/// Says why the run failed, if it did, and chooses the exit code.
pub(super) fn exit_code(error: Option<&str>) -> ExitCode {
    error.map_or(ExitCode::SUCCESS, |error| fail(visible_prose(error)))
}
