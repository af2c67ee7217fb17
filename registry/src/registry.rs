//! The table of tools.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use tokio::sync::watch;

use crate::{Entry, Origin};

const MAX_NAME_LENGTH: usize = 64;

type Entries = BTreeMap<String, Arc<Entry>>;

/// Why a tool was not registered.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegisterError {
    /// Another toolset has a tool of that name.
    #[error("the toolset `{holder}` already has a tool named `{name}`; rename yours or use `register_override`")]
    Clash {
        /// The tool's name.
        name: String,
        /// The toolset that has it.
        holder: String,
    },
    /// Model providers would reject the name.
    #[error("`{0}` is not a usable tool name: use 1 to 64 letters, digits, `_` or `-`")]
    InvalidName(String),
}

/// The tools of one runtime, by name.
#[derive(Debug, Default)]
pub struct Registry {
    entries: RwLock<Entries>,
    generation: watch::Sender<u64>,
}

impl Registry {
    /// Adds a tool. It replaces one of the same toolset, or an MCP tool if it is one itself.
    pub fn register(&self, entry: Entry) -> Result<(), RegisterError> {
        self.change(|entries| insert(entries, entry))
    }

    /// Adds a tool, replacing any of that name.
    pub fn register_override(&self, entry: Entry) -> Result<(), RegisterError> {
        self.change(|entries| {
            if let Some(old) = entries.remove(entry.name()) {
                tracing::warn!(tool = entry.name(), "toolset {} overrides toolset {}", entry.toolset(), old.toolset());
            }
            insert(entries, entry)
        })
    }

    /// Removes a tool, and says whether it was there.
    pub fn deregister(&self, name: &str) -> bool {
        self.change(|entries| entries.remove(name).ok_or(())).is_ok()
    }

    /// Swaps all the tools of a toolset in one step, and returns the refusals.
    pub fn replace_toolset(&self, toolset: &str, tools: Vec<Entry>) -> Vec<RegisterError> {
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|_, entry| entry.toolset() != toolset);
        let refusals = tools.into_iter().filter_map(|entry| insert(&mut entries, entry).err()).collect();
        self.touch();
        refusals
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<Arc<Entry>> {
        self.read().get(name).cloned()
    }

    /// Every tool, ordered by name.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        self.read().values().cloned().collect()
    }

    /// A counter that grows with every change.
    pub fn generation(&self) -> u64 {
        *self.generation.borrow()
    }

    /// Waits until the generation differs from `seen`, and returns it.
    pub async fn changed_since(&self, seen: u64) -> u64 {
        self.generation.subscribe().wait_for(|now| *now != seen).await.map_or(seen, |now| *now)
    }

    /// Starts a new generation, for a change that the registry cannot see.
    pub fn touch(&self) {
        self.generation.send_modify(|generation| *generation += 1);
    }

    fn read(&self) -> RwLockReadGuard<'_, Entries> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T, E>(&self, change: impl FnOnce(&mut Entries) -> Result<T, E>) -> Result<T, E> {
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        change(&mut entries).inspect(|_| self.touch())
    }
}

fn insert(entries: &mut Entries, entry: Entry) -> Result<(), RegisterError> {
    let name = entry.name();
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !plain || !(1..=MAX_NAME_LENGTH).contains(&name.len()) {
        return Err(RegisterError::InvalidName(name.to_owned()));
    }
    if let Some(old) = entries.get(name) {
        let both_mcp = matches!((old.origin(), entry.origin()), (Origin::Mcp(_), Origin::Mcp(_)));
        if old.toolset() != entry.toolset() && !both_mcp {
            return Err(RegisterError::Clash { name: name.to_owned(), holder: old.toolset().to_owned() });
        }
    }
    entries.insert(name.to_owned(), Arc::new(entry));
    Ok(())
}
