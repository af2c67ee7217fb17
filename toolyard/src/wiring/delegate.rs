//! Makes the tools for plans, sub-agents and conversations.

use std::collections::BTreeSet;
use std::sync::Arc;

use toolyard_delegate::{Dependencies, conversations};
use toolyard_registry::{BoxError, Entry, Host};
use toolyard_toolsets::Toolsets;

use super::parts::Parts;
use crate::settings::Settings;

/// Makes `todo` and `delegate_task`, and the conversation tools if the settings ask for them.
pub(super) fn tools(
    host: &Host,
    settings: &Settings,
    toolsets: &Toolsets,
    parts: &Parts,
) -> Result<Vec<Entry>, BoxError> {
    let mut delegation = settings.delegation.clone();
    delegation.context_tokens =
        delegation.context_tokens.or(settings.tools.tool_search.context_tokens.filter(|tokens| *tokens > 0));
    let mut dependencies = Dependencies::new(delegation, settings.conversations.clone());
    if let Some(model) = &parts.model {
        dependencies = dependencies.with_model(Arc::clone(model));
    }
    if let Some(runner) = &parts.agent_runner {
        dependencies = dependencies.with_runner(Arc::clone(runner));
    }
    if let Some(store) = &parts.conversation_store {
        dependencies = dependencies.with_store(Arc::clone(store));
    }
    let mut tools = toolyard_delegate::tools(host, dependencies)?;
    if names_conversations(settings, toolsets) {
        tools.extend(conversations::tools());
    }
    Ok(tools)
}

/// Whether an enabled toolset is `conversations` or includes it by name. `all` does not count, because whoever has
/// those tools can grant approvals.
fn names_conversations(settings: &Settings, toolsets: &Toolsets) -> bool {
    let mut unvisited: Vec<&String> = settings.toolsets.iter().flatten().collect();
    let mut named = BTreeSet::new();
    while let Some(name) = unvisited.pop() {
        let is_new = named.insert(name.as_str());
        if is_new && let Some(toolset) = toolsets.get(name) {
            unvisited.extend(&toolset.includes);
        }
    }
    named.contains(conversations::TOOLSET)
}
