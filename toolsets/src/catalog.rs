//! The tools of one runtime as each scope sees them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use futures_util::future::join_all;
use toolyard_registry::{Definition, Entry, Registry, Restriction, Scope};

use crate::search::{self, BRIDGE_NAMES};
use crate::{SearchMode, SearchSettings, Toolsets, suggestion};

const CACHE_ENTRIES: usize = 8;

/// What a name means to one caller. Only the `dispatch` crate of the same release uses it.
#[doc(hidden)]
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Lookup {
    /// A tool that the caller may call.
    Tool(Arc<Entry>),
    /// `tool_call`, whose handler calls another tool through the caller's context and returns its finished result.
    Relay(Arc<Entry>),
    /// A tool that the caller's scope leaves out.
    OutOfScope,
    /// No tool has the name.
    Unknown,
}

/// A registry seen through toolsets and tool search.
#[derive(Debug)]
pub struct Catalog {
    registry: Arc<Registry>,
    toolsets: Arc<Toolsets>,
    search: SearchSettings,
    bridge: OnceLock<[Arc<Entry>; 3]>,
    /// The most recently used comes last.
    cache: Mutex<VecDeque<(Key, Listing)>>,
}

/// All that a listing depends on. Scopes and probes matter only through the names they leave.
#[derive(Debug, PartialEq)]
struct Key {
    generation: u64,
    names: BTreeSet<String>,
    may_fold: bool,
}

#[derive(Debug, Clone)]
struct Listing {
    every: Arc<[Definition]>,
    shown: Arc<[Definition]>,
}

impl Catalog {
    /// Makes a catalog. It follows later changes to the registry.
    pub fn new(registry: Arc<Registry>, toolsets: impl Into<Arc<Toolsets>>, search: SearchSettings) -> Self {
        Self { registry, toolsets: toolsets.into(), search, bridge: OnceLock::new(), cache: Mutex::default() }
    }

    /// Finds a tool for a call. It runs no probe, and its cost hardly depends on the number of tools.
    #[doc(hidden)]
    pub fn lookup(&self, name: &str, scope: &Scope) -> Lookup {
        match self.registry.get(name) {
            Some(entry) if self.allows(scope, &entry) => Lookup::Tool(entry),
            Some(_) => Lookup::OutOfScope,
            None => match BRIDGE_NAMES.iter().position(|bridge| *bridge == name) {
                Some(0) if self.may_fold(scope) => Lookup::Relay(Arc::clone(&self.bridge()[0])),
                Some(index) if self.may_fold(scope) => Lookup::Tool(Arc::clone(&self.bridge()[index])),
                _ => Lookup::Unknown,
            },
        }
    }

    /// A [`suggestion`] from among the tools in a scope.
    #[doc(hidden)]
    pub fn suggest(&self, wrong: &str, scope: &Scope) -> String {
        let entries = self.in_scope(scope);
        suggestion(wrong, entries.iter().map(|entry| entry.name()))
    }

    /// Every available tool in a scope, ordered by name.
    pub async fn tools(&self, scope: &Scope) -> Arc<[Definition]> {
        self.listing(scope).await.every
    }

    /// What a model is shown: the same, unless the tools that are not core have folded behind tool search.
    pub async fn definitions(&self, scope: &Scope) -> Arc<[Definition]> {
        self.listing(scope).await.shown
    }

    /// The tools in a scope whose probes fail, each with the reason.
    pub async fn unavailable(&self, scope: &Scope) -> Vec<(String, String)> {
        let entries = self.in_scope(scope);
        let verdicts = entries.iter().zip(probe_all(&entries).await);
        verdicts.filter_map(|(entry, verdict)| Some((entry.name().to_owned(), verdict.err()?))).collect()
    }

    async fn listing(&self, scope: &Scope) -> Listing {
        // Read first: a listing may be newer than its generation, but never older.
        let generation = self.registry.generation();
        let entries = self.in_scope(scope);
        let verdicts = probe_all(&entries).await;
        let available: Vec<_> =
            entries.iter().zip(verdicts).filter_map(|(entry, ok)| ok.ok().map(|()| entry)).collect();
        let names = available.iter().map(|entry| entry.name().to_owned()).collect();
        let key = Key { generation, names, may_fold: self.may_fold(scope) };

        let cached = self.with_cache(|cache| cache.iter().find(|(known, _)| *known == key).map(|hit| hit.1.clone()));
        let listing = cached.unwrap_or_else(|| self.assemble(&available, &key));
        self.with_cache(|cache| {
            cache.retain(|(known, _)| *known != key && known.generation >= generation);
            if cache.len() == CACHE_ENTRIES {
                cache.pop_front();
            }
            cache.push_back((key, listing.clone()));
        });
        listing
    }

    fn assemble(&self, entries: &[&Arc<Entry>], key: &Key) -> Listing {
        let define = |entry: &Arc<Entry>| {
            Definition::new(entry.name(), entry.toolset(), entry.schema_for(&key.names), entry.effect())
        };
        let every: Arc<[Definition]> = entries.iter().copied().map(define).collect();
        let (core, foldable): (Vec<_>, Vec<_>) =
            every.iter().partition(|tool| self.toolsets.is_core(&tool.name, &tool.toolset));
        if !key.may_fold || !self.search.folds(&foldable) {
            return Listing { shown: Arc::clone(&every), every };
        }
        let mut shown: Vec<_> = core.into_iter().cloned().chain(self.bridge().iter().map(define)).collect();
        shown.sort_by(|a, b| a.name.cmp(&b.name));
        Listing { shown: shown.into(), every }
    }

    /// Tool search adds nothing to a scope, so every scope has it unless it is taken out by name.
    fn may_fold(&self, scope: &Scope) -> bool {
        let removes_bridge = |restriction: &Restriction| match restriction {
            Restriction::WithoutTools(names) => names.iter().any(|name| BRIDGE_NAMES.contains(&name.as_str())),
            _ => false,
        };
        self.search.enabled != SearchMode::Off
            && !scope.restrictions().iter().any(removes_bridge)
            && BRIDGE_NAMES.iter().all(|name| self.registry.get(name).is_none())
    }

    fn bridge(&self) -> &[Arc<Entry>; 3] {
        self.bridge.get_or_init(|| search::bridge(&self.toolsets, &self.search))
    }

    fn allows(&self, scope: &Scope, entry: &Entry) -> bool {
        self.toolsets.allows(scope, entry.name(), entry.toolset())
    }

    fn in_scope(&self, scope: &Scope) -> Vec<Arc<Entry>> {
        self.registry.entries().into_iter().filter(|entry| self.allows(scope, entry)).collect()
    }

    fn with_cache<T>(&self, work: impl FnOnce(&mut VecDeque<(Key, Listing)>) -> T) -> T {
        work(&mut self.cache.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

async fn probe_all(entries: &[Arc<Entry>]) -> Vec<Result<(), String>> {
    join_all(entries.iter().map(|entry| probe(entry))).await
}

async fn probe(entry: &Entry) -> Result<(), String> {
    match entry.probe() {
        Some(probe) => probe.check().await,
        None => Ok(()),
    }
}
