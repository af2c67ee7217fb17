//! Sets up sub-agents and the conversation store.

use std::collections::BTreeSet;
use std::sync::Arc;

use toolyard_delegate::conversations::{self, ConversationStore};
use toolyard_delegate::{AgentRunner, model::Model};
use toolyard_registry::{BoxError, Host};
use toolyard_toolsets::Toolsets;

use crate::{RuntimeBuilder, Settings};

impl RuntimeBuilder {
    /// Uses this model in place of the one in the settings.
    pub fn model(self, model: Arc<dyn Model>) -> Self {
        self.service(model)
    }

    /// Runs sub-agents with the host's own loop, in place of the built-in one.
    pub fn agent_runner(self, runner: Arc<dyn AgentRunner>) -> Self {
        self.service(runner)
    }

    /// Keeps conversations in this store, in place of SQLite.
    pub fn conversation_store(self, store: Arc<dyn ConversationStore>) -> Self {
        self.service(store)
    }
}

pub(crate) fn install(host: &Arc<Host>, settings: &Settings) -> Result<(), BoxError> {
    if names_conversations(settings, &*host.require::<Arc<Toolsets>>()?) {
        conversations::tools().into_iter().try_for_each(|entry| host.registry().register(entry))?;
    }
    Ok(())
}

/// Whether an enabled toolset is `conversations` or includes it by name. `all` does not.
fn names_conversations(settings: &Settings, toolsets: &Toolsets) -> bool {
    let mut unvisited: Vec<&String> = settings.toolsets.iter().flatten().collect();
    let mut named = BTreeSet::new();
    while let Some(name) = unvisited.pop() {
        if named.insert(name.as_str()) {
            unvisited.extend(toolsets.get(name).into_iter().flat_map(|toolset| &toolset.includes));
        }
    }
    named.contains(conversations::TOOLSET)
}
