//! Turns tasks into sub-agents: their prompts, their tools and who approves for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{ApprovalRequest, Approver, CallContext, Decision, Entry, Fact, Origin, Restriction};

use super::arguments::{Args, Role};
use super::child::Child;
use crate::conversations;
use crate::events::Briefing;
use crate::runner::Assignment;
use crate::settings::Settings;
use crate::text::new_id;

const CHILD_PROMPT: &str = "You are a sub-agent. Another agent has handed you one piece of work, which is the first \
    message. Do that and nothing more. Nobody can answer your questions. Other agents may be changing the same files: \
    if a write is refused as stale, read the file again and redo your change. When a tool refuses something else, \
    report it rather than working around it.\n\nOnly your last reply is passed on. Make it a short summary that \
    stands alone: what you did and found, which files you changed, and what failed or is left.";
const ORCHESTRATOR_PROMPT: &str = "You may split your work among sub-agents of your own with delegate_task. \
    It waits for them; combine their summaries into yours.";

pub(super) struct Plan {
    pub(super) children: Vec<Child>,
    /// Where the parent gets less than it asked for.
    pub(super) notes: Vec<String>,
}

/// Plans a sub-agent for each task. If one of them cannot be planned, none is.
pub(super) async fn plan(args: Args, parent: &CallContext, settings: &Settings) -> Result<Plan, ToolError> {
    let child_depth = parent.agent().ancestors().count() + 1;
    let deepest = if settings.orchestrator_enabled { settings.max_spawn_depth } else { 1 };
    if child_depth > deepest {
        let message = format!("Sub-agents may be only {deepest} level(s) deep. Do this work yourself.");
        return Err(tool_error(message).with_kind(ErrorKind::LimitReached));
    }
    let mut plan = Plan { children: Vec::new(), notes: Vec::new() };
    for (index, task) in args.into_tasks(settings)?.into_iter().enumerate() {
        let mut role = task.role.unwrap_or(Role::Leaf);
        if role == Role::Orchestrator && child_depth == deepest {
            role = Role::Leaf;
            plan.notes.push(format!("Task {index} runs as a leaf: the settings allow no deeper delegation."));
        }
        let mut context = child_context(parent, role, settings);
        if let Some(requested) = &task.toolsets {
            let mut granted = grant_toolsets(&context, requested, index, &mut plan.notes).await?;
            if role == Role::Orchestrator {
                granted.extend(delegating_toolsets(&context));
            }
            context = context.narrowed(Restriction::OnlyToolsets(granted));
        } else if !settings.inherit_mcp_toolsets {
            context = without_outside_tools(context);
        }
        let system = system_prompt(role, task.context.as_deref(), parent.host().service());
        let assignment = Assignment { system, goal: task.goal, max_iterations: settings.max_iterations };
        plan.children.push(Child { index, assignment, context });
    }
    Ok(plan)
}

fn system_prompt(role: Role, context: Option<&str>, briefing: Option<Briefing>) -> String {
    let mut paragraphs = vec![CHILD_PROMPT.to_owned()];
    if role == Role::Orchestrator {
        paragraphs.push(ORCHESTRATOR_PROMPT.to_owned());
    }
    paragraphs.extend(briefing.map(|Briefing(text)| text));
    if let Some(context) = context {
        paragraphs.push(format!("Context from the agent that sent you:\n{context}"));
    }
    paragraphs.join("\n\n")
}

/// Derives a sub-agent's context from that of the call, which thereby becomes the parent of the sub-agent's calls.
fn child_context(parent: &CallContext, role: Role, settings: &Settings) -> CallContext {
    let is_withheld =
        |entry: &Entry| entry.has(Fact::TopLevelOnly) || (role == Role::Leaf && entry.has(Fact::Delegates));
    let withheld = tool_names(parent, is_withheld);

    let id = new_id("sub");
    let listener = parent.clone();
    parent
        .clone()
        .with_agent(parent.agent().child(&id))
        .narrowed(Restriction::WithoutTools(withheld))
        // With the conversation tools, sub-agents could grant each other's approvals.
        .narrowed(Restriction::WithoutToolsets(vec![conversations::TOOLSET.into()]))
        .with_approver(child_approver(settings))
        .with_progress(move |line| listener.report_progress(&format!("[{id}] {line}")))
}

/// Chooses who answers a sub-agent's approvals. With nobody here, the question is left to watchers.
fn child_approver(settings: &Settings) -> Option<Arc<dyn Approver>> {
    if settings.subagent_auto_approve {
        Some(Arc::new(FixedAnswer(Decision::Once)))
    } else if settings.subagent_ask_watchers {
        None
    } else {
        Some(Arc::new(FixedAnswer(Decision::Deny)))
    }
}

/// Returns those of the requested toolsets in which the sub-agent would have a tool, and adds a note about the others.
/// Fails if that leaves none.
async fn grant_toolsets(
    context: &CallContext,
    requested: &[String],
    task_index: usize,
    notes: &mut Vec<String>,
) -> Result<Vec<String>, ToolError> {
    let mut granted = Vec::new();
    let mut missing = Vec::new();
    for name in requested {
        let tools = context.clone().narrowed(Restriction::OnlyToolsets(vec![name.clone()])).tools().await;
        if tools.is_empty() {
            missing.push(name.as_str());
        } else {
            granted.push(name.clone());
        }
    }
    if missing.is_empty() {
        return Ok(granted);
    }
    let missing = missing.join(", ");
    let lack = format!("Task {task_index} gets no tools from {missing}: unknown, not yours or not for sub-agents.");
    if granted.is_empty() {
        let available: BTreeSet<String> = context.tools().await.iter().map(|tool| tool.toolset.clone()).collect();
        let advice = "Nothing was started. Leave out `toolsets`, or choose from `available_toolsets`.";
        let refusal = tool_error(format!("{lack} {advice}")).with_kind(ErrorKind::OutOfScope);
        return Err(refusal.with("available_toolsets", available));
    }
    notes.push(lack);
    Ok(granted)
}

/// The toolsets that an orchestrator needs in order to delegate.
fn delegating_toolsets(context: &CallContext) -> Vec<String> {
    let entries = context.host().registry().entries();
    entries.iter().filter(|entry| entry.has(Fact::Delegates)).map(|entry| entry.toolset().to_owned()).collect()
}

/// Takes away the tools of MCP servers. It lists what stays, so that a server that connects later is left out too.
fn without_outside_tools(context: CallContext) -> CallContext {
    let own_tools = tool_names(&context, |entry| !matches!(entry.origin(), Origin::Mcp(_)));
    context.narrowed(Restriction::OnlyTools(own_tools))
}

fn tool_names(context: &CallContext, is_chosen: impl Fn(&Entry) -> bool) -> Vec<String> {
    let entries = context.host().registry().entries();
    entries.iter().filter(|entry| is_chosen(entry)).map(|entry| entry.name().to_owned()).collect()
}

/// Gives one answer to every approval, for a sub-agent, which has no person to ask.
struct FixedAnswer(Decision);

#[async_trait]
impl Approver for FixedAnswer {
    async fn approve(&self, _: &ApprovalRequest) -> Decision {
        self.0
    }
}
