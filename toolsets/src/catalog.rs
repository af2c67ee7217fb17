//! The tools of one runtime as each scope sees them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use parking_lot::Mutex;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{Definition, Entry, LateTools, Registry, Restriction, Scope};

use crate::builtin::LOOP_OWNED;
use crate::folding::{SearchMode, SearchSettings};
use crate::groups::{Identity, Toolsets};
use crate::names::suggestion;
use crate::search::{SEARCH_TOOL_NAMES, SearchTools};

const CACHE_ENTRIES: usize = 8;
/// The most tools that OpenAI's chat completions take in one request, which is the lowest limit among providers.
const MAX_LISTED_TOOLS: usize = 128;

/// What a name means to one caller.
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
    /// Made on first use, since most runtimes never fold a tool.
    search_tools: OnceLock<SearchTools>,
    /// The listings that were asked for lately. The most recently used comes last.
    cache: Mutex<VecDeque<Listing>>,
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
    key: Arc<Key>,
    /// Every available tool.
    every: Arc<[Definition]>,
    /// The tools that a model is shown.
    shown: Arc<[Definition]>,
}

impl Catalog {
    /// Makes a catalog. It follows later changes to the registry.
    pub fn new(registry: Arc<Registry>, toolsets: impl Into<Arc<Toolsets>>, search: SearchSettings) -> Self {
        Self { registry, toolsets: toolsets.into(), search, search_tools: OnceLock::new(), cache: Mutex::default() }
    }

    /// Finds the tool that a call names, by its name or an alias. Any [`Invoker`](toolyard_registry::Invoker) starts
    /// with this. It runs no probe, and its cost hardly depends on the number of tools.
    pub fn lookup(&self, name: &str, scope: &Scope) -> Lookup {
        match self.registry.resolve(name) {
            Some(entry) if self.allows(scope, &entry) => Lookup::Tool(entry),
            Some(_) => Lookup::OutOfScope,
            None if SEARCH_TOOL_NAMES.contains(&name) && self.may_fold(scope) => self.lookup_search_tool(name),
            None => Lookup::Unknown,
        }
    }

    fn lookup_search_tool(&self, name: &str) -> Lookup {
        let tools = self.search_tools();
        match tools.all().into_iter().find(|entry| entry.name() == name) {
            Some(entry) if Arc::ptr_eq(entry, &tools.relay) => Lookup::Relay(Arc::clone(entry)),
            Some(entry) => Lookup::Tool(Arc::clone(entry)),
            None => Lookup::Unknown,
        }
    }

    /// A [`suggestion`] for a wrong name, from among the tools in a scope.
    pub fn suggest(&self, wrong: &str, scope: &Scope) -> String {
        let entries = self.in_scope(scope);
        suggestion(wrong, entries.iter().map(|entry| entry.name()))
    }

    /// The error for a call of a name that no tool has. It names any near tool in the scope.
    pub fn unknown_tool(&self, name: &str, scope: &Scope) -> ToolError {
        let message = if LOOP_OWNED.contains(&name) {
            format!("`{name}` must be handled by the agent loop, and this host does not handle it.")
        } else {
            format!("There is no tool named `{name}`.{}", self.suggest(name, scope))
        };
        tool_error(message).with_kind(ErrorKind::UnknownTool)
    }

    /// Every available tool in a scope, ordered by name.
    pub async fn tools(&self, scope: &Scope) -> Arc<[Definition]> {
        self.listing(scope).await.every
    }

    /// The tools to show a model. They are those of [`tools`](Self::tools), unless the ones that are not core have
    /// folded behind tool search.
    pub async fn definitions(&self, scope: &Scope) -> Arc<[Definition]> {
        self.listing(scope).await.shown
    }

    /// The tools to show a model for a whole conversation. Unlike [`definitions`](Self::definitions), they include
    /// tool search whenever more tools may come, and fold when they are more than providers accept.
    pub async fn lasting_definitions(&self, scope: &Scope, late_tools: LateTools) -> Arc<[Definition]> {
        let Listing { key, shown, .. } = self.listing(scope).await;
        let is_folded = shown.iter().any(|tool| SEARCH_TOOL_NAMES.contains(&tool.name.as_str()));
        let needs_search = late_tools == LateTools::Possible || shown.len() > MAX_LISTED_TOOLS;
        if !key.may_fold || is_folded || !needs_search {
            return shown;
        }
        let has_room = shown.len() + SEARCH_TOOL_NAMES.len() <= MAX_LISTED_TOOLS;
        let listed = shown.iter().filter(|tool| has_room || self.toolsets.is_always_shown(tool));
        self.with_search(listed.cloned().collect(), &key)
    }

    /// The tools in a scope whose probes fail, each with the reason.
    pub async fn unavailable(&self, scope: &Scope) -> Vec<(String, String)> {
        let entries = self.in_scope(scope);
        let verdicts = probe_all(&entries).await;
        let mut unavailable = Vec::new();
        for (entry, verdict) in entries.iter().zip(verdicts) {
            if let Err(reason) = verdict {
                unavailable.push((entry.name().to_owned(), reason));
            }
        }
        unavailable
    }

    async fn listing(&self, scope: &Scope) -> Listing {
        // The generation is read first, so that a listing may be newer than its generation but never older.
        let generation = self.registry.generation();
        let entries = self.in_scope(scope);
        let verdicts = probe_all(&entries).await;
        let passed = entries.into_iter().zip(verdicts).filter(|(_, verdict)| verdict.is_ok());
        let available: Vec<Arc<Entry>> = passed.map(|(entry, _)| entry).collect();
        let names = available.iter().map(|entry| entry.name().to_owned()).collect();
        let key = Key { generation, names, may_fold: self.may_fold(scope) };

        // The lock is not held while a listing is assembled, because that runs the tools' dynamic schemas.
        let cached = self.cache.lock().iter().find(|listing| *listing.key == key).cloned();
        let listing = cached.unwrap_or_else(|| self.assemble(&available, key));
        self.remember(listing.clone());
        listing
    }

    /// Puts a listing last in the cache, and drops those of older generations.
    fn remember(&self, listing: Listing) {
        let mut cache = self.cache.lock();
        cache.retain(|known| known.key != listing.key && known.key.generation >= listing.key.generation);
        if cache.len() == CACHE_ENTRIES {
            cache.pop_front();
        }
        cache.push_back(listing);
    }

    fn assemble(&self, entries: &[Arc<Entry>], key: Key) -> Listing {
        let every: Arc<[Definition]> = entries.iter().map(|entry| entry.definition(&key.names)).collect();
        let (core, foldable): (Vec<_>, Vec<_>) = every.iter().partition(|tool| self.toolsets.is_always_shown(tool));
        if !key.may_fold || !self.search.folds(&foldable) {
            return Listing { key: Arc::new(key), shown: Arc::clone(&every), every };
        }
        let shown = self.with_search(core.into_iter().cloned().collect(), &key);
        Listing { key: Arc::new(key), shown, every }
    }

    /// Adds the three tools of tool search to a list, and orders it by name.
    fn with_search(&self, mut tools: Vec<Definition>, key: &Key) -> Arc<[Definition]> {
        tools.extend(self.search_tools().all().map(|entry| entry.definition(&key.names)));
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        tools.into()
    }

    /// Whether a scope has tool search. It reaches nothing that is out of scope, so every scope has it, unless it is
    /// switched off, taken out by name, or a registered tool has one of its names.
    fn may_fold(&self, scope: &Scope) -> bool {
        let removes_search = |restriction: &Restriction| match restriction {
            Restriction::WithoutTools(names) => names.iter().any(|name| SEARCH_TOOL_NAMES.contains(&name.as_str())),
            _ => false,
        };
        self.search.enabled != SearchMode::Off
            && !scope.restrictions().iter().any(removes_search)
            && SEARCH_TOOL_NAMES.iter().all(|name| self.registry.get(name).is_none())
    }

    fn search_tools(&self) -> &SearchTools {
        self.search_tools.get_or_init(|| SearchTools::new(&self.toolsets, &self.search))
    }

    fn allows(&self, scope: &Scope, entry: &Entry) -> bool {
        self.toolsets.allows(scope, &Identity::of(entry, &self.registry))
    }

    fn in_scope(&self, scope: &Scope) -> Vec<Arc<Entry>> {
        self.registry.entries().into_iter().filter(|entry| self.allows(scope, entry)).collect()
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
