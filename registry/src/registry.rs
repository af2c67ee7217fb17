//! The table of tools.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::facts::Origin;
use crate::types::{Entry, Registry};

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

// The table is a valid one after each step of a change, so a panic cannot leave it broken.
impl UnwindSafe for Registry {}
impl RefUnwindSafe for Registry {}

impl Registry {
    /// Adds a tool. It replaces one of the same toolset, or an MCP tool if it is one itself.
    pub fn register(&self, entry: Entry) -> Result<(), RegisterError> {
        let mut entries = self.entries.write();
        insert(&mut entries, entry)?;
        self.touch();
        Ok(())
    }

    /// Adds a tool, replacing any of that name.
    pub fn register_override(&self, entry: Entry) -> Result<(), RegisterError> {
        let mut entries = self.entries.write();
        if let Some(old) = entries.remove(&entry.name) {
            tracing::warn!(tool = entry.name, "toolset {} overrides toolset {}", entry.toolset, old.toolset);
        }
        insert(&mut entries, entry)?;
        self.touch();
        Ok(())
    }

    /// Removes a tool, and says whether it was there.
    pub fn deregister(&self, name: &str) -> bool {
        let mut entries = self.entries.write();
        let was_there = entries.remove(name).is_some();
        if was_there {
            self.touch();
        }
        was_there
    }

    /// Swaps all the tools of a toolset in one step, and returns the refusals.
    pub fn replace_toolset(&self, toolset: &str, tools: Vec<Entry>) -> Vec<RegisterError> {
        let mut entries = self.entries.write();
        entries.retain(|_, entry| entry.toolset != toolset);
        let mut refusals = Vec::new();
        for entry in tools {
            if let Err(refusal) = insert(&mut entries, entry) {
                refusals.push(refusal);
            }
        }
        self.touch();
        refusals
    }

    /// The tool with exactly this name.
    pub fn get(&self, name: &str) -> Option<Arc<Entry>> {
        self.entries.read().get(name).cloned()
    }

    /// The tool with this name, or else one that accepts it as an [alias](Entry::with_alias).
    pub fn resolve(&self, name: &str) -> Option<Arc<Entry>> {
        let entries = self.entries.read();
        let by_alias = || entries.values().find(|entry| entry.aliases.iter().any(|alias| alias == name));
        entries.get(name).or_else(by_alias).cloned()
    }

    /// Every tool, ordered by name.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        self.entries.read().values().cloned().collect()
    }

    /// A counter that grows with every change.
    pub fn generation(&self) -> u64 {
        *self.generation.borrow()
    }

    /// Waits until the generation differs from `seen`, and returns it.
    pub async fn changed_since(&self, seen: u64) -> u64 {
        let mut generations = self.generation.subscribe();
        let changed = generations.wait_for(|now| *now != seen).await;
        changed.map_or(seen, |now| *now)
    }

    /// Starts a new generation, for a change that the registry cannot see.
    pub fn touch(&self) {
        self.generation.send_modify(|generation| *generation += 1);
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Registry").field("entries", &self.entries()).finish_non_exhaustive()
    }
}

fn insert(entries: &mut Entries, entry: Entry) -> Result<(), RegisterError> {
    let name = entry.name.clone();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !is_plain || !(1..=MAX_NAME_LENGTH).contains(&name.len()) {
        return Err(RegisterError::InvalidName(name));
    }
    if let Some(old) = entries.get(&name) {
        let both_mcp = matches!((&old.origin, &entry.origin), (Origin::Mcp(_), Origin::Mcp(_)));
        if old.toolset != entry.toolset && !both_mcp {
            return Err(RegisterError::Clash { name, holder: old.toolset.clone() });
        }
    }
    entries.insert(name, Arc::new(entry));
    Ok(())
}
