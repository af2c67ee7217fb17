//! Turns a call's arguments into children: their prompts, their tools and who approves for them.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{ApprovalRequest, Approver, CallContext, Decision, Origin, Restriction, Tool};

use super::DelegateTask;
use super::child::Child;
use crate::text::new_id;
use crate::{Assignment, Settings, conversations};

const NEVER_FOR_A_CHILD: [&str; 5] = ["clarify", "memory", "send_message", "execute_code", "cronjob"];

const CHILD_PROMPT: &str = "You are a sub-agent. Another agent has handed you one piece of work, which is the first \
    message. Do that and nothing more. Nobody can answer your questions. Other agents may be changing the same files: \
    if a write is refused as stale, read the file again and redo your change. When a tool refuses something else, \
    report it rather than working around it.\n\nOnly your last reply is passed on. Make it a short summary that \
    stands alone: what you did and found, which files you changed, and what failed or is left.";
const ORCHESTRATOR_PROMPT: &str = "You may split your work among sub-agents of your own with delegate_task. \
    It waits for them; combine their summaries into yours.";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// What one sub-agent should achieve.
    goal: Option<String>,
    /// What it needs to know: paths, error messages, constraints. With `tasks`, every task gets this too.
    context: Option<String>,
    /// The toolsets it may use, such as ["terminal", "file"]. It never gets a tool that you lack. Default: yours.
    toolsets: Option<Vec<String>>,
    /// A leaf, the default, works alone. An orchestrator may delegate, within the limits.
    role: Option<Role>,
    /// Several pieces of work to do in parallel, in place of `goal`.
    tasks: Option<Vec<Task>>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Task {
    /// What this sub-agent should achieve.
    goal: String,
    /// What it needs to know.
    context: Option<String>,
    /// In place of the call's `toolsets`.
    toolsets: Option<Vec<String>>,
    /// In place of the call's `role`.
    role: Option<Role>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Role {
    Leaf,
    Orchestrator,
}

pub(super) struct Plan {
    pub(super) children: Vec<Child>,
    /// Where the parent gets less than it asked for.
    pub(super) notes: Vec<String>,
}

/// Plans every child or none.
pub(super) async fn plan(args: Args, parent: &CallContext, settings: &Settings) -> Result<Plan, ToolError> {
    let child_depth = parent.agent().ancestors().count() + 1;
    let deepest = if settings.orchestrator_enabled { settings.max_spawn_depth } else { 1 };
    if child_depth > deepest {
        return Err(tool_error(format!("Sub-agents may be only {deepest} level(s) deep. Do this work yourself.")));
    }
    let mut plan = Plan { children: Vec::new(), notes: Vec::new() };
    for (index, task) in tasks(args, settings)?.into_iter().enumerate() {
        let mut role = task.role.unwrap_or(Role::Leaf);
        if role == Role::Orchestrator && child_depth == deepest {
            role = Role::Leaf;
            plan.notes.push(format!("Task {index} runs as a leaf: the settings allow no deeper delegation."));
        }
        let mut context = child_context(parent, role, settings);
        context = match &task.toolsets {
            Some(toolsets) => only(context, toolsets, role, index, &mut plan.notes).await?,
            None if settings.inherit_mcp_toolsets => context,
            None => without_mcp(context),
        };
        let system = system_prompt(role, task.context.as_deref());
        let assignment = Assignment { system, goal: task.goal, max_iterations: settings.max_iterations };
        plan.children.push(Child { index, assignment, context });
    }
    Ok(plan)
}

/// The tasks, each with the call's defaults filled in. An empty list counts as one that was left out.
fn tasks(args: Args, settings: &Settings) -> Result<Vec<Task>, ToolError> {
    let mut tasks = match (args.tasks.filter(|tasks| !tasks.is_empty()), args.goal) {
        (Some(tasks), _) => tasks,
        (None, Some(goal)) => vec![Task { goal, ..Task::default() }],
        (None, None) => return Err(tool_error("Give a `goal`, or a list of `tasks` that each have one.")),
    };
    let (count, limit) = (tasks.len(), settings.max_concurrent_children);
    if count > limit {
        return Err(tool_error(format!(
            "Too many tasks: {count}, and one call takes at most {limit} (delegation.max_concurrent_children). \
             None was started. Combine some, or send them in several calls."
        )));
    }
    for (index, task) in tasks.iter_mut().enumerate() {
        if task.goal.trim().is_empty() {
            return Err(tool_error(format!("The `goal` of task {index} is empty. Say what it should achieve.")));
        }
        let named = |toolsets: &Vec<String>| !toolsets.is_empty();
        task.toolsets = task.toolsets.take().filter(named).or_else(|| args.toolsets.clone().filter(named));
        task.role = task.role.or(args.role);
        let parts = [args.context.clone(), task.context.take()].into_iter().flatten();
        task.context = parts.filter(|part| !part.trim().is_empty()).reduce(|shared, own| shared + "\n\n" + &own);
    }
    Ok(tasks)
}

fn system_prompt(role: Role, context: Option<&str>) -> String {
    let orchestration = (role == Role::Orchestrator).then(|| ORCHESTRATOR_PROMPT.to_owned());
    let context = context.map(|context| format!("Context from the agent that sent you:\n{context}"));
    [Some(CHILD_PROMPT.to_owned()), orchestration, context].into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn child_context(parent: &CallContext, role: Role, settings: &Settings) -> CallContext {
    let delegation = (role == Role::Leaf).then_some(DelegateTask::NAME);
    let blocked = NEVER_FOR_A_CHILD.into_iter().chain(delegation).map(Into::into).collect();
    let approver: Option<Arc<dyn Approver>> = match (settings.subagent_auto_approve, settings.subagent_ask_watchers) {
        (true, _) => Some(Arc::new(Always(Decision::Once))),
        (false, true) => None,
        (false, false) => Some(Arc::new(Always(Decision::Deny))),
    };
    let (id, listener) = (new_id("sub"), parent.clone());
    parent
        .clone()
        .with_agent(parent.agent().child(&id))
        .narrowed(Restriction::WithoutTools(blocked))
        // With these, children could grant each other's approvals.
        .narrowed(Restriction::WithoutToolsets(vec![conversations::TOOLSET.into()]))
        .with_approver(approver)
        .with_progress(move |line| listener.report_progress(&format!("[{id}] {line}")))
}

async fn only(
    context: CallContext,
    toolsets: &[String],
    role: Role,
    index: usize,
    notes: &mut Vec<String>,
) -> Result<CallContext, ToolError> {
    let (mut granted, mut missing) = (Vec::new(), Vec::new());
    for name in toolsets {
        let tools = context.clone().narrowed(Restriction::OnlyToolsets(vec![name.clone()])).tools().await;
        if tools.is_empty() { &mut missing } else { &mut granted }.push(name.clone());
    }
    let lack =
        format!("Task {index} gets no tools from {}: unknown, not yours or not for sub-agents.", missing.join(", "));
    if granted.is_empty() {
        let mut available: Vec<String> = context.tools().await.iter().map(|tool| tool.toolset.clone()).collect();
        available.sort();
        available.dedup();
        let advice = "Nothing was started. Leave out `toolsets`, or choose from `available_toolsets`.";
        return Err(tool_error(format!("{lack} {advice}")).with("available_toolsets", available));
    }
    notes.extend((!missing.is_empty()).then_some(lack));
    granted.extend((role == Role::Orchestrator).then(|| DelegateTask::TOOLSET.into()));
    Ok(context.narrowed(Restriction::OnlyToolsets(granted)))
}

/// Lists what stays rather than what goes, so that a server that connects later is left out too.
fn without_mcp(context: CallContext) -> CallContext {
    let entries = context.host().registry().entries();
    let kept = entries.iter().filter(|entry| !matches!(entry.origin(), Origin::Mcp(_)));
    context.narrowed(Restriction::OnlyTools(kept.map(|entry| entry.name().into()).collect()))
}

/// Answers for a child, which has no person to ask.
struct Always(Decision);

#[async_trait]
impl Approver for Always {
    async fn approve(&self, _: &ApprovalRequest) -> Decision {
        self.0
    }
}
