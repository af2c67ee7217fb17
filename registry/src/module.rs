//! Discovery: tools announce themselves, so that no central list names them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::failure::{BoxError, panic_message};
use crate::types::{Entry, Host};

/// A group of tools that is linked into the program. Declare one with [`tool_module!`](crate::tool_module).
#[doc(hidden)]
#[derive(Debug)]
pub struct Module {
    name: &'static str,
    /// The path of the Rust module that declares it, which starts with the name of its crate.
    rust_path: &'static str,
    load: fn(&Host) -> Result<Vec<Entry>, BoxError>,
}

inventory::collect!(Module);

impl Module {
    pub const fn new(name: &'static str, load: fn(&Host) -> Result<Vec<Entry>, BoxError>) -> Self {
        Self { name, rust_path: "", load }
    }

    pub const fn declared_in(self, rust_path: &'static str) -> Self {
        Self { rust_path, ..self }
    }

    fn crate_name(&self) -> &str {
        self.rust_path.split("::").next().unwrap_or_default()
    }

    /// Registers the module's tools, and returns the reason for each failure.
    fn register(&self, host: &Host) -> Vec<String> {
        let entries = match catch_unwind(AssertUnwindSafe(|| (self.load)(host))) {
            Ok(Ok(entries)) => entries,
            Ok(Err(cause)) => return vec![cause.to_string()],
            Err(panic) => return vec![format!("it crashed: {}", panic_message(&*panic))],
        };
        let mut reasons = Vec::new();
        for entry in entries {
            if let Err(refusal) = host.registry().register(entry) {
                reasons.push(refusal.to_string());
            }
        }
        reasons
    }
}

/// Declares a module of tools: its name, and a `fn(&Host) -> Result<Vec<Entry>, BoxError>` that makes them.
#[macro_export]
macro_rules! tool_module {
    ($name:expr, $load:expr) => {
        $crate::inventory::submit! { $crate::Module::new($name, $load).declared_in(::core::module_path!()) }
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
        self.discover_except(&[])
    }

    /// Loads every linked module but those that these crates declare, for a host that sets their tools up itself.
    /// A crate is named as in a Rust path, such as `toolyard_web`.
    pub fn discover_except(&self, crates: &[&str]) -> Vec<LoadFailure> {
        let mut modules: Vec<&Module> = inventory::iter::<Module>().collect();
        modules.retain(|module| !crates.contains(&module.crate_name()));
        modules.sort_by_key(|module| module.name);
        let mut failures = Vec::new();
        for module in modules {
            for reason in module.register(self) {
                tracing::warn!(module = module.name, "tools were skipped: {reason}");
                failures.push(LoadFailure { module: module.name.to_owned(), reason });
            }
        }
        failures
    }
}
