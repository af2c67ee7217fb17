//! The parts that a host supplies in place of the built-in ones.

use std::any::{Any, type_name};
use std::sync::Arc;

#[cfg(feature = "delegate")]
use toolyard_delegate::{AgentRunner, conversations::ConversationStore, model::Model};
use toolyard_environments::{Backends, Pool, Provider};
use toolyard_fileops::FileStateRegistry;
use toolyard_registry::CommandGuard;
#[cfg(feature = "web")]
use toolyard_web::SearchProvider;

/// What a host has chosen for the built-in tools. Where it has chosen nothing, the settings decide.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) backends: Backends,
    pub(crate) provider: Option<Arc<dyn Provider>>,
    /// Whether the process ends after a call or two.
    pub(crate) short_lived: bool,
    /// The folder whose history is kept, if any.
    #[cfg(feature = "history")]
    pub(crate) history: Option<super::history::Scope>,
    pub(crate) command_guard: Option<Arc<dyn CommandGuard>>,
    pub(crate) file_state: Option<Arc<FileStateRegistry>>,
    #[cfg(feature = "web")]
    pub(crate) search_provider: Option<Arc<dyn SearchProvider>>,
    #[cfg(feature = "delegate")]
    pub(crate) model: Option<Arc<dyn Model>>,
    #[cfg(feature = "delegate")]
    pub(crate) agent_runner: Option<Arc<dyn AgentRunner>>,
    #[cfg(feature = "delegate")]
    pub(crate) conversation_store: Option<Arc<dyn ConversationStore>>,
}

impl Parts {
    /// Takes a service as one of the parts if it has that part's type, since a host may supply any of them that way.
    pub(crate) fn adopt<T: Any>(&mut self, service: &T) {
        adopt_as(&mut self.provider, service);
        adopt_as(&mut self.command_guard, service);
        adopt_as(&mut self.file_state, service);
        #[cfg(feature = "web")]
        adopt_as(&mut self.search_provider, service);
        #[cfg(feature = "delegate")]
        {
            adopt_as(&mut self.model, service);
            adopt_as(&mut self.agent_runner, service);
            adopt_as(&mut self.conversation_store, service);
        }
        if comes_from_settings(service) {
            let name = type_name::<T>();
            tracing::warn!("the service {name} is ignored, since the builder makes its own from the settings");
        }
    }
}

fn adopt_as<Part: Any + Clone>(part: &mut Option<Part>, service: &dyn Any) {
    if let Some(supplied) = service.downcast_ref::<Part>() {
        *part = Some(supplied.clone());
    }
}

/// Whether the builder will replace a service by one that it makes from the settings.
fn comes_from_settings(service: &dyn Any) -> bool {
    let matches = [
        service.is::<Pool>(),
        service.is::<toolyard_fileops::Settings>(),
        #[cfg(feature = "codeexec")]
        service.is::<toolyard_codeexec::Settings>(),
        #[cfg(feature = "web")]
        service.is::<toolyard_web::Settings>(),
        #[cfg(feature = "delegate")]
        service.is::<toolyard_delegate::Settings>(),
        #[cfg(feature = "delegate")]
        service.is::<toolyard_delegate::ConversationSettings>(),
    ];
    matches.contains(&true)
}
