//! Makes this crate's tools from what they need.

use std::fmt;
use std::sync::Arc;

use toolyard_registry::{BoxError, Entry, Host, tool_module};

use crate::agent::AgentLoop;
use crate::conversations::{self, ConversationStore};
use crate::family::Families;
use crate::model::{self, Model};
use crate::runner::AgentRunner;
use crate::settings::{ConversationSettings, Settings};
use crate::{delegation, todo};

/// What [`tools`] needs: the settings, and whichever parts the host replaces with its own.
#[derive(Clone)]
pub struct Dependencies {
    settings: Settings,
    conversations: ConversationSettings,
    model: Option<Arc<dyn Model>>,
    runner: Option<Arc<dyn AgentRunner>>,
    store: Option<Arc<dyn ConversationStore>>,
}

impl Dependencies {
    /// Uses the model that the settings name, the built-in agent loop and the SQLite store.
    pub fn new(settings: Settings, conversations: ConversationSettings) -> Self {
        Self { settings, conversations, model: None, runner: None, store: None }
    }

    /// Uses this model in place of the one in the settings.
    #[must_use]
    pub fn with_model(self, model: Arc<dyn Model>) -> Self {
        Self { model: Some(model), ..self }
    }

    /// Runs sub-agents with the host's own loop in place of [`AgentLoop`].
    #[must_use]
    pub fn with_runner(self, runner: Arc<dyn AgentRunner>) -> Self {
        Self { runner: Some(runner), ..self }
    }

    /// Keeps conversations in this store in place of SQLite.
    #[must_use]
    pub fn with_store(self, store: Arc<dyn ConversationStore>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Collects the dependencies that a host offers as services. Settings that it does not offer have their defaults.
    fn offered_by(host: &Host) -> Self {
        Self {
            settings: host.service().unwrap_or_default(),
            conversations: conversations::settings_of(host),
            model: host.service(),
            runner: host.service(),
            store: host.service(),
        }
    }
}

impl fmt::Debug for Dependencies {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Dependencies").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// Makes `todo` and `delegate_task`, for the caller to register. Fails if a setting is out of range.
///
/// The host is told to end sub-agents and forget plans when their agent, workspace or runtime ends. It is also offered
/// the model and the store, where [`model::configured`], [`conversations::store`] and [`AgentLoop`] find them.
pub fn tools(host: &Host, dependencies: Dependencies) -> Result<Vec<Entry>, BoxError> {
    Ok(vec![delegate_task(host, dependencies)?, todo::entry(host)])
}

tool_module!("delegate", |host| Ok(vec![delegate_task(host, Dependencies::offered_by(host))?]));
tool_module!("todo", |host| Ok(vec![todo::entry(host)]));

fn delegate_task(host: &Host, dependencies: Dependencies) -> Result<Entry, BoxError> {
    let Dependencies { settings, conversations: recording, model, runner, store } = dependencies;
    settings.check()?;
    host.provide(settings.clone());
    host.provide(recording.clone());
    host.provide(store.unwrap_or_else(|| conversations::built_in_store(host, &recording)));

    let model = model.map_or_else(|| model::from_settings(&settings, host), Ok);
    if let Ok(model) = &model {
        host.provide(Arc::clone(model));
    }
    let runner = match runner {
        Some(runner) => Ok(runner),
        None => model.map(|model| Arc::new(AgentLoop::new(model)) as Arc<dyn AgentRunner>),
    };

    let families = Arc::new(Families::new(settings.max_concurrent_children, host.ending()));
    host.provide(Arc::clone(&families));
    host.add_lifecycle(families.clone());
    Ok(delegation::entry(settings, recording.retention(), runner, families))
}
