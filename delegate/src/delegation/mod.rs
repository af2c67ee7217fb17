//! The `delegate_task` tool.

mod batch;
mod child;
mod family;
mod plan;
mod report;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use toolyard_protocol::{Budget, ToolResult, tool_error, tool_result};
use toolyard_registry::{BoxError, CallContext, CancellationToken, Entry, Host, Probe, Tool, tool_module};

use self::batch::Batch;
pub(crate) use self::family::{Families, Family};
use self::plan::{Args, Plan};
use crate::{AgentLoop, AgentRunner, Settings, model};

const DISPATCHED: &str = "The sub-agents are at work. Their summaries will reach you in a later message, \
    so do not poll or sleep: go on with other work, or end your turn.";
const POOL_FULL: &str = "Too many delegations were in the background already, so this one was waited for.";
/// Room in a result for what goes with one summary, the trace above all.
const REPORT_CHARS: usize = 30_000;

tool_module!("delegate", load);

fn load(host: &Host) -> Result<Vec<Entry>, BoxError> {
    let settings: Settings = host.service().unwrap_or_default();
    settings.check()?;
    let runner = match host.service::<Arc<dyn AgentRunner>>() {
        Some(runner) => Ok(runner),
        None => {
            model::configured(host).map(|model| Arc::new(AgentLoop::new(model)) as _).map_err(|why| why.to_string())
        }
    };
    let verdict = runner.as_ref().map(drop).map_err(Clone::clone);
    let chars = (2 * settings.max_summary_chars + REPORT_CHARS).saturating_mul(settings.max_concurrent_children);
    let entry = Entry::new(DelegateTask { settings: Arc::new(settings), runner, families: Families::of(host) });
    let probe = Probe::new(move || std::future::ready(verdict.clone()));
    Ok(vec![entry.with_probe(probe).with_budget(Budget::default().chars(chars))])
}

struct DelegateTask {
    settings: Arc<Settings>,
    runner: Result<Arc<dyn AgentRunner>, String>,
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
            "The call returns at once and the summaries come in a later message, unless you are a sub-agent: then it waits."
        } else {
            "The call waits, and returns the summaries."
        };
        format!(
            "Hands work to sub-agents. Use it for independent pieces that can run side by side, or for a long search \
             of which you need only the conclusion. Give one `goal`, or up to {width} `tasks`; at most {width} \
             sub-agents work at once, each for up to {steps} steps{time}. A sub-agent shares your files but has its own \
             shell, sees nothing of this conversation and cannot ask questions, so put all it needs in `goal` and \
             `context`. You get only its summary, which is its own account: check what matters. {nesting} {delivery}"
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let runner =
            self.runner.clone().map_err(|why| tool_error(format!("There is nothing to delegate to: {why}.")))?;
        let Plan { mut children, mut notes } = plan::plan(args, context, &self.settings).await?;
        if context.cancellation().is_cancelled() {
            return Err(tool_error("Cancelled before any sub-agent started."));
        }
        let family = self.families.family(context.agent());
        let mut background = self.settings.background && context.agent().ancestors().next().is_none();
        if background && family.batches.len() >= self.settings.max_concurrent_children {
            background = false;
            notes.push(POOL_FULL.into());
        }
        if background && !family.is_led_by_a_loop() {
            children.iter_mut().for_each(child::Child::silence);
        }
        for child in &children {
            context.host().start_agent(child.context.agent()).await;
        }
        let batch = Batch::new(children, runner, &self.settings, &family, context);
        let mut result = if background {
            notes.push(DISPATCHED.into());
            dispatch(batch, &family)
        } else {
            wait_for(batch, &family, context).await?
        };
        if !notes.is_empty() {
            result["note"] = notes.join(" ").into();
        }
        Ok(tool_result(result))
    }
}

fn dispatch(batch: Batch, family: &Family) -> Value {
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

/// The batch has a task of its own, so that its children are cleaned up even if this future is dropped.
async fn wait_for(batch: Batch, family: &Family, context: &CallContext) -> Result<Value, toolyard_protocol::ToolError> {
    let cancellation = batch.cancellation().clone();
    let _stops_children_if_dropped = cancellation.clone().drop_guard();
    let (sender, receiver) = oneshot::channel();
    family.batches.spawn(batch.deliver_to(sender));
    let results = relay_cancellation(context.cancellation(), &cancellation, receiver).await;
    results.map_err(|_| tool_error("The runtime ended before the sub-agents did."))
}

/// Runs `work` to its end, cancelling `to` if `from` is cancelled meanwhile.
async fn relay_cancellation<T>(from: &CancellationToken, to: &CancellationToken, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        () = from.cancelled() => to.cancel(),
        done = &mut work => return done,
    }
    work.await
}
