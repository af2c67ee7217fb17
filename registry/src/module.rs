//! Discovery: tools announce themselves, so that no central list names them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{BoxError, Entry, Host, panic_message};

/// A group of tools that is linked into the program. Declare one with [`tool_module!`](crate::tool_module).
#[doc(hidden)]
#[derive(Debug)]
pub struct Module {
    name: &'static str,
    load: fn(&Host) -> Result<Vec<Entry>, BoxError>,
}

inventory::collect!(Module);

impl Module {
    pub const fn new(name: &'static str, load: fn(&Host) -> Result<Vec<Entry>, BoxError>) -> Self {
        Self { name, load }
    }
}

/// Declares a module of tools: its name, and a `fn(&Host) -> Result<Vec<Entry>, BoxError>` that makes them.
#[macro_export]
macro_rules! tool_module {
    ($name:expr, $load:expr) => {
        $crate::inventory::submit! { $crate::Module::new($name, $load) }
    };
}

/// A module, or one of its tools, that was skipped.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadFailure {
    /// The module's name.
    pub module: String,
    /// What went wrong.
    pub reason: String,
}

impl Host {
    /// Loads every linked module, in order of name. One that fails is logged and skipped.
    pub fn discover(&self) -> Vec<LoadFailure> {
        let mut modules: Vec<&Module> = inventory::iter::<Module>().collect();
        modules.sort_by_key(|module| module.name);
        let mut failures = Vec::new();
        for module in modules {
            let mut skip = |reason: String| {
                tracing::warn!(module = module.name, "tools were skipped: {reason}");
                failures.push(LoadFailure { module: module.name.to_owned(), reason });
            };
            match catch_unwind(AssertUnwindSafe(|| (module.load)(self))) {
                Ok(Ok(entries)) => entries
                    .into_iter()
                    .filter_map(|entry| self.registry().register(entry).err())
                    .for_each(|refusal| skip(refusal.to_string())),
                Ok(Err(cause)) => skip(cause.to_string()),
                Err(panic) => skip(format!("it crashed: {}", panic_message(&*panic))),
            }
        }
        failures
    }
}
