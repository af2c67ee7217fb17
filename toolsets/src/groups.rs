//! Groups of tools, and what a scope makes of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolyard_registry::{Definition, Entry, Registry, Restriction, Scope};

use crate::builtin::{ATOMIC, BUNDLES, COMPOSITE, CORE, GATEWAY, PLATFORMS};
use crate::names::suggestion;

const EVERYTHING: [&str; 2] = ["all", "*"];
/// The toolset `mcp-NAME` also answers to `NAME`, unless that is a group.
const MCP_PREFIX: &str = "mcp-";

/// A named group: some tools, and some other groups.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Toolset {
    /// What the toolset is for.
    pub description: String,
    /// Names of tools.
    pub tools: Vec<String>,
    /// Names of toolsets.
    pub includes: Vec<String>,
}

impl Toolset {
    /// Says what the toolset is for.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Adds tools.
    #[must_use]
    pub fn with_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds other toolsets.
    #[must_use]
    pub fn including(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.includes.extend(names.into_iter().map(Into::into));
        self
    }

    fn from_row(description: &str, tools: &str, includes: &str) -> Self {
        let described = Self::default().with_description(description);
        described.with_tools(tools.split_whitespace()).including(includes.split_whitespace())
    }
}

/// A name that is neither a group nor the toolset of a registered tool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownToolset {
    name: String,
    suggestion: String,
}

impl fmt::Display for UnknownToolset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "There is no toolset named `{}`.{}", self.name, self.suggestion)
    }
}

impl std::error::Error for UnknownToolset {}

/// Every group by name. The default holds the built-in ones.
#[derive(Debug, Clone)]
pub struct Toolsets {
    groups: BTreeMap<String, Group>,
}

#[derive(Debug, Clone)]
struct Group {
    definition: Toolset,
    kind: Kind,
    /// The group's members, worked out on first use.
    members: OnceLock<Members>,
    /// The members that the group has without following any bundle. Disabling the group takes these even if they are
    /// core tools.
    members_outside_bundles: OnceLock<Members>,
}

impl Group {
    fn new(definition: Toolset, kind: Kind) -> Self {
        Self { definition, kind, members: OnceLock::new(), members_outside_bundles: OnceLock::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Disabling the group disables all its tools.
    Plain,
    /// The group is all that one sort of agent gets. Disabling it leaves the core tools.
    Bundle,
}

/// A group with its includes followed to the end. It does not depend on what is registered.
#[derive(Debug, Clone, Default)]
struct Members {
    /// Whether the group includes `all`.
    everything: bool,
    tools: BTreeSet<String>,
    toolsets: BTreeSet<String>,
}

impl Members {
    fn has(&self, tool: &Identity<'_>) -> bool {
        self.everything || self.toolsets.contains(tool.toolset) || tool.names().any(|name| self.tools.contains(name))
    }
}

/// The names by which a group or a scope can mean one tool.
pub(crate) struct Identity<'a> {
    name: &'a str,
    aliases: Vec<&'a str>,
    toolset: &'a str,
}

impl<'a> Identity<'a> {
    /// Identifies a tool by its name and toolset alone.
    pub(crate) fn new(name: &'a str, toolset: &'a str) -> Self {
        Self { name, aliases: Vec::new(), toolset }
    }

    /// Identifies a registered tool. An alias that is the name of another tool means that tool, and not this one.
    pub(crate) fn of(entry: &'a Entry, registry: &Registry) -> Self {
        let aliases = entry.aliases().iter().map(String::as_str).filter(|alias| registry.get(alias).is_none());
        Self { name: entry.name(), aliases: aliases.collect(), toolset: entry.toolset() }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    fn is_among(&self, listed: &[String]) -> bool {
        self.names().any(|name| listed.iter().any(|other| other == name))
    }
}

impl Default for Toolsets {
    fn default() -> Self {
        let mut toolsets = Self { groups: BTreeMap::new() };
        for (name, description, tools) in ATOMIC {
            toolsets.insert(name, Toolset::from_row(description, tools, ""), Kind::Plain);
        }
        for (name, description, includes) in COMPOSITE {
            toolsets.insert(name, Toolset::from_row(description, "", includes), Kind::Plain);
        }
        for (name, description, tools, includes) in BUNDLES {
            toolsets.insert(name, Toolset::from_row(description, tools, includes), Kind::Bundle);
        }
        for (platform, groups) in PLATFORMS {
            toolsets.insert_platform(platform, groups.split_whitespace());
        }
        toolsets
    }
}

impl Toolsets {
    /// Adds a group, or replaces the one of that name.
    pub fn define(&mut self, name: &str, toolset: Toolset) {
        let kind = self.groups.get(name).map_or(Kind::Plain, |group| group.kind);
        self.insert(name, toolset, kind);
        self.forget_members();
    }

    /// Adds the bundle `hermes-PLATFORM`: the core tools, and those registered in the toolset `PLATFORM`.
    /// It joins `hermes-gateway`.
    pub fn add_platform(&mut self, platform: &str) {
        if !self.groups.contains_key(platform) {
            self.insert(platform, Toolset::from_row(&format!("Take part in {platform}"), "", ""), Kind::Plain);
        }
        let existing_bundle = self.get(&format!("hermes-{platform}"));
        let mut includes = existing_bundle.map(|bundle| bundle.includes.clone()).unwrap_or_default();
        includes.push(platform.into());
        self.insert_platform(platform, includes.iter().map(String::as_str));
        self.forget_members();
    }

    /// The group with this name.
    pub fn get(&self, name: &str) -> Option<&Toolset> {
        self.groups.get(name).map(|group| &group.definition)
    }

    /// The names of the groups, and of the toolsets that exist only in the registry.
    pub fn names(&self, registry: &Registry) -> BTreeSet<String> {
        let registered = registry.entries().into_iter().map(|entry| entry.toolset().to_owned());
        self.groups.keys().cloned().chain(registered).collect()
    }

    /// Checks a name that a person or a model gave.
    pub fn check(&self, name: &str, registry: &Registry) -> Result<(), UnknownToolset> {
        let names = self.names(registry);
        if EVERYTHING.contains(&name) || names.contains(name) || names.contains(&format!("{MCP_PREFIX}{name}")) {
            return Ok(());
        }
        Err(UnknownToolset { name: name.into(), suggestion: suggestion(name, names.iter().map(String::as_str)) })
    }

    /// The names of a toolset's tools, registered or not. An unknown toolset has none.
    pub fn resolve(&self, name: &str, registry: &Registry) -> BTreeSet<String> {
        let members = self.expand(name, |_| true);
        let entries = registry.entries();
        let registered = entries.iter().filter(|entry| members.has(&Identity::of(entry, registry)));
        let mut tools: BTreeSet<String> = registered.map(|entry| entry.name().to_owned()).collect();
        if members.everything {
            tools.extend(self.groups.values().flat_map(|group| group.definition.tools.iter().cloned()));
        }
        tools.extend(members.tools);
        let is_alias = |name: &String| registry.resolve(name).is_some_and(|entry| entry.name() != name);
        tools.retain(|name| !is_alias(name));
        tools
    }

    /// Whether a scope could allow any tool of a toolset whose tools are not registered yet, such as that of an MCP
    /// server that has not started. The names of all those tools start with `tool_prefix`.
    pub fn may_allow(&self, scope: &Scope, toolset: &str, tool_prefix: &str) -> bool {
        // A tool that nothing names is allowed or not by its toolset alone, and the bare prefix stands for all such.
        if self.allows(scope, &Identity::new(tool_prefix, toolset)) {
            return true;
        }
        let named_by_groups = self.groups.values().flat_map(|group| &group.definition.tools);
        let named_by_scope = scope.restrictions().iter().flat_map(|restriction| match restriction {
            Restriction::OnlyTools(names) => names.as_slice(),
            _ => &[],
        });
        let mut named = named_by_groups.chain(named_by_scope).filter(|tool| tool.starts_with(tool_prefix));
        named.any(|tool| self.allows(scope, &Identity::new(tool, toolset)))
    }

    /// Whether a scope allows a tool.
    pub(crate) fn allows(&self, scope: &Scope, tool: &Identity<'_>) -> bool {
        scope.restrictions().iter().all(|restriction| match restriction {
            Restriction::OnlyToolsets(names) => names.iter().any(|name| self.holds(name, tool)),
            Restriction::WithoutToolsets(names) => !names.iter().any(|name| self.disables(name, tool)),
            Restriction::OnlyTools(names) => tool.is_among(names),
            Restriction::WithoutTools(names) => !tool.is_among(names),
            _ => false,
        })
    }

    /// Whether a tool never folds behind tool search. That holds for the core tools and the model providers' own.
    pub(crate) fn is_always_shown(&self, tool: &Definition) -> bool {
        tool.provider_tool().is_some() || self.is_core(&tool.name, &tool.toolset)
    }

    /// Whether a tool is a core one. Core tools stay when a bundle is disabled.
    pub(crate) fn is_core(&self, name: &str, toolset: &str) -> bool {
        self.holds(CORE, &Identity::new(name, toolset))
    }

    /// Whether the group or toolset called `name` has the tool.
    fn holds(&self, name: &str, tool: &Identity<'_>) -> bool {
        match self.groups.get(name) {
            Some(group) => group.members.get_or_init(|| self.expand(name, |_| true)).has(tool),
            None if EVERYTHING.contains(&name) => true,
            None => name == tool.toolset || tool.toolset.strip_prefix(MCP_PREFIX) == Some(name),
        }
    }

    /// Whether disabling the group or toolset called `name` takes the tool away.
    fn disables(&self, name: &str, tool: &Identity<'_>) -> bool {
        if !self.holds(name, tool) {
            return false;
        }
        let Some(group) = self.groups.get(name) else { return true };
        if !self.is_core(tool.name, tool.toolset) {
            return true;
        }
        let outside_bundles =
            group.members_outside_bundles.get_or_init(|| self.expand(name, |kind| kind == Kind::Plain));
        outside_bundles.has(tool)
    }

    /// Collects the members of a group, through the included groups of the kinds that `follow` accepts.
    fn expand(&self, name: &str, follow: impl Fn(Kind) -> bool) -> Members {
        let mut members = Members::default();
        let mut pending = vec![name];
        let mut seen = BTreeSet::new();
        while let Some(name) = pending.pop() {
            let is_new = seen.insert(name);
            if !is_new {
                continue;
            }
            match self.groups.get(name) {
                Some(group) if follow(group.kind) => {
                    members.toolsets.insert(name.into());
                    members.tools.extend(group.definition.tools.iter().cloned());
                    pending.extend(group.definition.includes.iter().map(String::as_str));
                }
                Some(_) => {}
                None if EVERYTHING.contains(&name) => members.everything = true,
                None => members.toolsets.extend([name.into(), format!("{MCP_PREFIX}{name}")]),
            }
        }
        members
    }

    fn insert(&mut self, name: &str, definition: Toolset, kind: Kind) {
        self.groups.insert(name.into(), Group::new(definition, kind));
    }

    fn insert_platform<'a>(&mut self, platform: &str, groups: impl Iterator<Item = &'a str>) {
        let name = format!("hermes-{platform}");
        let bundle = Toolset::from_row(&format!("An agent on {platform}"), "", CORE).including(groups);
        self.insert(&name, bundle, Kind::Bundle);
        if let Some(gateway) = self.groups.get_mut(GATEWAY) {
            gateway.definition.includes.push(name);
        }
    }

    /// Drops what was worked out about every group, since a change to one can reach any other.
    fn forget_members(&mut self) {
        for group in self.groups.values_mut() {
            group.members = OnceLock::new();
            group.members_outside_bundles = OnceLock::new();
        }
    }
}
