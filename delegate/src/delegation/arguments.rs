//! The arguments of `delegate_task`, and the list of tasks that they come to.

use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::Need;

use crate::settings::Settings;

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
pub(super) struct Task {
    /// What this sub-agent should achieve.
    pub(super) goal: String,
    /// What it needs to know.
    pub(super) context: Option<String>,
    /// In place of the call's `toolsets`.
    pub(super) toolsets: Option<Vec<String>>,
    /// In place of the call's `role`.
    pub(super) role: Option<Role>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Leaf,
    Orchestrator,
}

impl Args {
    /// Returns the tasks, each with the call's defaults filled in. An empty list counts as one that was left out.
    pub(super) fn into_tasks(self, settings: &Settings) -> Result<Vec<Task>, ToolError> {
        let invalid = |message: String| tool_error(message).with_kind(ErrorKind::InvalidArguments);
        let mut tasks = match (unless_empty(self.tasks), self.goal) {
            (Some(tasks), _) => tasks,
            (None, Some(goal)) => vec![Task { goal, ..Task::default() }],
            (None, None) => return Err(invalid("Give a `goal`, or a list of `tasks` that each have one.".into())),
        };
        let limit = settings.max_concurrent_children;
        if tasks.len() > limit {
            let message = format!(
                "Too many tasks: {}, and one call takes at most {limit} (delegation.max_concurrent_children). \
                 None was started. Combine some, or send them in several calls.",
                tasks.len()
            );
            return Err(tool_error(message).with_kind(ErrorKind::LimitReached));
        }
        let shared_toolsets = unless_empty(self.toolsets);
        for (index, task) in tasks.iter_mut().enumerate() {
            if task.goal.trim().is_empty() {
                return Err(invalid(format!("The `goal` of task {index} is empty. Say what it should achieve.")));
            }
            task.toolsets = unless_empty(task.toolsets.take()).or_else(|| shared_toolsets.clone());
            task.role = task.role.or(self.role);
            task.context = joined(self.context.as_deref(), task.context.as_deref());
        }
        Ok(tasks)
    }

    /// The tools that the sub-agents will be given, so that dispatch can first wait for the servers that have them.
    pub(super) fn needs(self, settings: &Settings) -> Vec<Need> {
        let tasks = self.into_tasks(settings).unwrap_or_default();
        let need = |task: Task| match task.toolsets {
            Some(toolsets) => Some(Need::Toolsets(toolsets)),
            None => settings.inherit_mcp_toolsets.then_some(Need::EveryTool),
        };
        tasks.into_iter().filter_map(need).collect()
    }
}

fn unless_empty<T>(list: Option<Vec<T>>) -> Option<Vec<T>> {
    list.filter(|list| !list.is_empty())
}

/// Joins the context of the call and that of one task into paragraphs, leaving out one that is blank.
fn joined(shared: Option<&str>, own: Option<&str>) -> Option<String> {
    let parts: Vec<&str> = [shared, own].into_iter().flatten().filter(|part| !part.trim().is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}
