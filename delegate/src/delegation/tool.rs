//! The tool's entry, and the choice between waiting for sub-agents and leaving them in the background.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use toolyard_protocol::{Budget, ErrorKind, ToolError, ToolResult, page_tokens, tool_error, tool_result};
use toolyard_registry::{CallContext, Entry, Fact, Probe, Tool};

use super::arguments::Args;
use super::batch::Batch;
use super::child::{Child, Conditions};
use super::plan::{self, Plan};
use super::text::render;
use crate::family::{Families, Family, relay_cancellation};
use crate::model::ModelError;
use crate::runner::AgentRunner;
use crate::settings::Settings;

const DISPATCHED: &str = "The sub-agents are at work. Their summaries will reach you in a later message, \
    so do not poll or sleep: go on with other work, or end your turn.";
const POOL_FULL: &str = "Too many delegations were in the background already, so this one was waited for.";
/// Room in a result for what goes with one summary, the trace above all.
const REPORT_CHARS: usize = 30_000;

/// Makes the tool. Without a runner it is unavailable, and the error says why there is none.
pub(crate) fn entry(
    settings: Settings,
    summary_retention: Option<Duration>,
    runner: Result<Arc<dyn AgentRunner>, ModelError>,
    families: Arc<Families>,
) -> Entry {
    let availability = runner.as_ref().map(drop).map_err(ToString::to_string);
    let budget = budget(&settings);
    let settings = Arc::new(settings);
    Entry::new(DelegateTask { settings: Arc::clone(&settings), summary_retention, runner, families })
        .with_probe(Probe::new(move || std::future::ready(availability.clone())))
        .with_budget(budget)
        .with_fact(Fact::Delegates)
        .with_needs(move |arguments| Args::deserialize(arguments).map(|args| args.needs(&settings)).unwrap_or_default())
        .with_text(render)
}

/// Makes room for the longest summaries that the settings allow.
fn budget(settings: &Settings) -> Budget {
    let summary_chars =
        |settings: &Settings| settings.max_summary_chars.saturating_mul(settings.max_concurrent_children);
    // JSON may have to escape every character of a summary.
    let chars = 2 * summary_chars(settings) + REPORT_CHARS * settings.max_concurrent_children;
    let tokens = page_tokens(summary_chars(settings), summary_chars(&Settings::default()));
    Budget::default().chars(chars).text_tokens(tokens)
}

struct DelegateTask {
    settings: Arc<Settings>,
    summary_retention: Option<Duration>,
    runner: Result<Arc<dyn AgentRunner>, ModelError>,
    families: Arc<Families>,
}

#[async_trait]
impl Tool for DelegateTask {
    type Args = Args;
    const NAME: &str = "delegate_task";
    const TOOLSET: &str = "delegation";

    fn description(&self) -> String {
        let Settings { max_concurrent_children: width, max_spawn_depth: depth, max_iterations: steps, .. } =
            *self.settings;
        let time = match self.settings.child_timeout_seconds {
            0 => String::new(),
            seconds => format!(" and {seconds} seconds"),
        };
        let nesting = if depth > 1 && self.settings.orchestrator_enabled {
            format!("One with role=\"orchestrator\" can delegate in turn, to at most {depth} levels of sub-agents.")
        } else {
            "Sub-agents cannot delegate in turn, whatever their role.".into()
        };
        let delivery = if self.settings.background {
            "The call returns at once and the summaries come in a later message, unless you are a sub-agent: \
             then it waits."
        } else {
            "The call waits, and returns the summaries."
        };
        format!(
            "Hands work to sub-agents. Use it for independent pieces that can run side by side, or for a long search \
             of which you need only the conclusion. Give one `goal`, or up to {width} `tasks`; at most {width} \
             sub-agents work at once, each for up to {steps} steps{time}. A sub-agent shares your files but has its \
             own shell, sees nothing of this conversation and cannot ask questions, so put all it needs in `goal` and \
             `context`. You get only its summary, which is its own account: check what matters. {nesting} {delivery}"
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let runner = self.runner.clone().map_err(|why| {
            tool_error(format!("There is nothing to delegate to: {why}.")).with_kind(ErrorKind::Unavailable)
        })?;
        let Plan { mut children, mut notes } = plan::plan(args, context, &self.settings).await?;
        if context.cancellation().is_cancelled() {
            return Err(tool_error("Cancelled before any sub-agent started.").with_kind(ErrorKind::Cancelled));
        }

        let family = self.families.family(context.agent());
        let is_top_level = context.agent().ancestors().next().is_none();
        let mut in_background = self.settings.background && is_top_level;
        if in_background && family.batches.len() >= self.settings.max_concurrent_children {
            in_background = false;
            notes.push(POOL_FULL.into());
        }
        if in_background && !family.has_parent_loop() {
            children.iter_mut().for_each(Child::silence);
        }
        for child in &children {
            context.host().start_agent(child.context.agent()).await;
        }

        let settings = Arc::clone(&self.settings);
        let conditions = Conditions { runner, settings, summary_retention: self.summary_retention };
        let batch = Batch::new(children, conditions, &family, context);
        let mut result = if in_background {
            notes.push(DISPATCHED.into());
            start_in_background(batch, &family)
        } else {
            wait_for(batch, &family, context).await?
        };
        if !notes.is_empty() {
            result["note"] = notes.join(" ").into();
        }
        Ok(tool_result(result))
    }
}

/// Starts a batch whose results will come as events, and returns the receipt for it.
fn start_in_background(batch: Batch, family: &Family) -> Value {
    let goals = batch.goals();
    let receipt = json!({
        "status": "dispatched",
        "mode": "background",
        "count": goals.len(),
        "delegation_id": batch.id(),
        "goals": goals,
    });
    family.batches.spawn(batch.deliver_as_events());
    receipt
}

/// Runs a batch and returns its results. It has a task of its own, so that its sub-agents are cleaned up even if this
/// future is dropped.
async fn wait_for(batch: Batch, family: &Family, context: &CallContext) -> Result<Value, ToolError> {
    let cancellation = batch.cancellation().clone();
    let _stops_children_if_dropped = cancellation.clone().drop_guard();
    let (sender, receiver) = oneshot::channel();
    family.batches.spawn(batch.deliver_to(sender));
    let results = relay_cancellation(context.cancellation(), &cancellation, receiver).await;
    results.map_err(|_| tool_error("The runtime ended before the sub-agents did.").with_kind(ErrorKind::Cancelled))
}
