//! Works out what a client's call is, who makes it and in which workspace, whichever route it came by.

use std::sync::Arc;

use rmcp::model::JsonObject;
use tokio_util::task::task_tracker::TaskTrackerToken;
use toolyard_protocol::{ErrorKind, ToolError, ToolOutput, tool_error};
use toolyard_registry::{Agent, CallContext, Entry, ResultFormat};

use super::metrics::Tally;
use super::shared::Shared;
use super::workspace_tools::{self, CLOSE, OPEN};
use super::workspaces::{Client, Lease};

/// The agent that opens and closes workspaces, as hooks and observers see it. It has no shell and no jobs.
const WORKSPACE_MANAGER: &str = "mcp-workspaces";

/// How a call's workspace is chosen.
pub(super) enum Placement {
    /// By its argument `workspace`.
    ByArgument,
    /// By the program that passes on a model's call. Such a call cannot reach the workspace tools.
    Pinned(Result<Option<String>, ToolError>),
}

/// A call that is ready to be made, or to be refused. It counts as under way until it is dropped.
pub(super) struct Invocation {
    tool: String,
    arguments: JsonObject,
    /// Set for a workspace tool, since those are in no registry.
    entry: Option<Arc<Entry>>,
    caller: CallContext,
    /// The hold on the call's workspace, if it has one, or why the call is refused.
    admission: Result<Option<Lease>, ToolError>,
    tally: Option<Tally>,
    _under_way: TaskTrackerToken,
}

impl Invocation {
    pub(super) fn new(
        shared: &Shared,
        client: Client,
        tool: &str,
        arguments: JsonObject,
        placement: Placement,
    ) -> Self {
        let tools = shared.workspace_tools.as_ref().filter(|_| matches!(placement, Placement::ByArgument));
        let manager = tools.and_then(|tools| tools.manager_for_call(client.token, tool, &arguments));
        let entry = manager.clone().or_else(|| tools?.harness_entry(tool));
        let known_tool = || entry.clone().or_else(|| shared.context.host().registry().resolve(tool));
        let mut invocation = Self {
            tool: tool.to_owned(),
            arguments,
            tally: shared.metrics.as_ref().map(|metrics| metrics.begin(known_tool().as_deref())),
            entry,
            caller: shared.context.clone(),
            admission: Ok(None),
            _under_way: shared.calls.token(),
        };
        if shared.draining.is_cancelled() && tool != CLOSE {
            let refusal = tool_error("The server is ending and takes no new calls. Nothing was run.");
            invocation.admission = Err(refusal.with_kind(ErrorKind::Unavailable));
        } else if manager.is_some() {
            invocation.caller = invocation.caller.with_agent(Agent::new(WORKSPACE_MANAGER));
        } else {
            invocation.admission = invocation.enter_workspace(shared, client, placement);
        }
        invocation
    }

    fn enter_workspace(
        &mut self,
        shared: &Shared,
        client: Client,
        placement: Placement,
    ) -> Result<Option<Lease>, ToolError> {
        let mut named = None;
        if shared.workspaces.is_some() {
            named = workspace_tools::take_argument(shared.context.host().registry(), &self.tool, &mut self.arguments)?;
        }
        let workspace = match placement {
            Placement::ByArgument => named,
            Placement::Pinned(pinned) if named.is_none() => pinned?,
            Placement::Pinned(_) => {
                let refusal = tool_error("`workspace` is not an argument here. Make the call without it.");
                return Err(refusal.with_kind(ErrorKind::InvalidArguments));
            }
        };
        shared.enter(client, workspace)
    }

    /// The context from which that of [`Invocation::run`] has to be derived.
    pub(super) fn caller(&self) -> CallContext {
        let caller = match &self.admission {
            Ok(Some(lease)) => lease.context().clone(),
            _ => self.caller.clone(),
        };
        let is_only_for_programs = self.entry.is_some() && ![OPEN, CLOSE].contains(&self.tool.as_str());
        if is_only_for_programs { caller.with_results(ResultFormat::Json) } else { caller }
    }

    pub(super) async fn run(self, context: CallContext) -> ToolOutput {
        let Self { tool, arguments, entry, admission, tally, _under_way, .. } = self;
        let names_error_kind = entry.is_some() && context.results() == ResultFormat::Json;
        let mut output = match (&admission, entry) {
            (Err(refusal), _) => refusal.clone().into(),
            (Ok(_), Some(entry)) => context.invoke_entry(entry, arguments.into()).await,
            (Ok(_), None) => context.invoke(&tool, arguments.into()).await,
        };
        if let Some(tally) = tally {
            tally.end(&output);
        }
        if let (true, Some(kind)) = (names_error_kind, output.error_kind())
            && output.value.get("kind").is_none()
        {
            output.value["kind"] = serde_json::json!(kind);
        }
        output
    }
}
