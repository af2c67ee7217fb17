//! Groups of tools, and what a scope makes of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use toolyard_registry::{Registry, Restriction, Scope};

use crate::builtin::{ATOMIC, BUNDLES, COMPOSITE, CORE, GATEWAY, PLATFORMS};
use crate::suggestion;

const EVERYTHING: [&str; 2] = ["all", "*"];
/// The toolset `mcp-NAME` also answers to `NAME`, unless that is a group.
const MCP_PREFIX: &str = "mcp-";

/// A named group: some tools, and some other groups.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Toolset {
    /// What it is for.
    pub description: String,
    /// Names of tools.
    pub tools: Vec<String>,
    /// Names of toolsets.
    pub includes: Vec<String>,
}

impl Toolset {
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
        let described = Self { description: description.into(), ..Self::default() };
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
    members: OnceLock<Members>,
    members_outside_bundles: OnceLock<Members>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    Bundle,
}

/// A group with its includes followed to the end. It does not depend on what is registered.
#[derive(Debug, Clone, Default)]
struct Members {
    everything: bool,
    tools: BTreeSet<String>,
    toolsets: BTreeSet<String>,
}

impl Members {
    fn has(&self, tool: &str, toolset: &str) -> bool {
        self.everything || self.tools.contains(tool) || self.toolsets.contains(toolset)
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
        let before = self.get(&format!("hermes-{platform}")).map(|bundle| bundle.includes.clone()).unwrap_or_default();
        self.insert_platform(platform, before.iter().map(String::as_str).chain([platform]));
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
        let registered = entries.iter().filter(|entry| members.has(entry.name(), entry.toolset()));
        let mut tools: BTreeSet<String> = registered.map(|entry| entry.name().to_owned()).collect();
        if members.everything {
            tools.extend(self.groups.values().flat_map(|group| group.definition.tools.iter().cloned()));
        }
        tools.extend(members.tools);
        tools
    }

    /// Whether a scope allows the tool that was registered with this name and toolset.
    pub(crate) fn allows(&self, scope: &Scope, tool: &str, toolset: &str) -> bool {
        scope.restrictions().iter().all(|restriction| match restriction {
            Restriction::OnlyToolsets(names) => names.iter().any(|name| self.holds(name, tool, toolset)),
            Restriction::WithoutToolsets(names) => !names.iter().any(|name| self.disables(name, tool, toolset)),
            Restriction::OnlyTools(names) => names.iter().any(|name| name == tool),
            Restriction::WithoutTools(names) => !names.iter().any(|name| name == tool),
            _ => false,
        })
    }

    /// Core tools are never folded behind tool search, and stay when a bundle is disabled.
    pub(crate) fn is_core(&self, tool: &str, toolset: &str) -> bool {
        self.holds(CORE, tool, toolset)
    }

    fn holds(&self, name: &str, tool: &str, toolset: &str) -> bool {
        match self.groups.get(name) {
            Some(group) => group.members.get_or_init(|| self.expand(name, |_| true)).has(tool, toolset),
            None => name == toolset || EVERYTHING.contains(&name) || toolset.strip_prefix(MCP_PREFIX) == Some(name),
        }
    }

    fn disables(&self, name: &str, tool: &str, toolset: &str) -> bool {
        let held_outside_bundles = |group: &Group| {
            let expand = || self.expand(name, |kind| kind == Kind::Plain);
            group.members_outside_bundles.get_or_init(expand).has(tool, toolset)
        };
        self.holds(name, tool, toolset)
            && (!self.is_core(tool, toolset) || self.groups.get(name).is_none_or(held_outside_bundles))
    }

    fn expand(&self, name: &str, follow: impl Fn(Kind) -> bool) -> Members {
        let mut members = Members::default();
        let (mut pending, mut seen) = (vec![name], BTreeSet::new());
        while let Some(name) = pending.pop() {
            match self.groups.get(name) {
                _ if !seen.insert(name) => {}
                Some(group) if !follow(group.kind) => {}
                Some(Group { definition, .. }) => {
                    members.toolsets.insert(name.into());
                    members.tools.extend(definition.tools.iter().cloned());
                    pending.extend(definition.includes.iter().map(String::as_str));
                }
                None if EVERYTHING.contains(&name) => members.everything = true,
                None => members.toolsets.extend([name.into(), format!("{MCP_PREFIX}{name}")]),
            }
        }
        members
    }

    fn insert(&mut self, name: &str, definition: Toolset, kind: Kind) {
        let (members, members_outside_bundles) = Default::default();
        self.groups.insert(name.into(), Group { definition, kind, members, members_outside_bundles });
    }

    fn insert_platform<'a>(&mut self, platform: &str, groups: impl Iterator<Item = &'a str>) {
        let name = format!("hermes-{platform}");
        let bundle = Toolset::from_row(&format!("An agent on {platform}"), "", CORE).including(groups);
        self.insert(&name, bundle, Kind::Bundle);
        if let Some(gateway) = self.groups.get_mut(GATEWAY) {
            gateway.definition.includes.push(name);
        }
    }

    fn forget_members(&mut self) {
        for group in self.groups.values_mut() {
            (group.members, group.members_outside_bundles) = Default::default();
        }
    }
}
