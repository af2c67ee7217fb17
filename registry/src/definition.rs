//! A tool as one caller sees it.

use crate::facts::{Effect, Fact, implied_by_hermes_name};
use crate::provider_tool::ProviderTool;
use crate::schema::Schema;

/// A tool as one caller sees it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Definition {
    /// The name the model calls.
    pub name: String,
    /// The toolset it was registered in.
    pub toolset: String,
    /// Its description and parameters.
    pub schema: Schema,
    /// What a call can change.
    pub effect: Effect,
    pub(crate) facts: Vec<Fact>,
}

/// Whether tools may be registered after a list of them was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LateTools {
    /// No [`Resolver`](crate::Resolver) has anything to add.
    Unexpected,
    /// An outside server, for instance, may still connect or change its tools.
    Possible,
}

impl Definition {
    /// Makes a definition. That of a registered tool comes from [`Entry::definition`](crate::Entry::definition).
    pub fn new(name: &str, toolset: &str, schema: Schema, effect: Effect) -> Self {
        let facts = implied_by_hermes_name(name).to_vec();
        Self { name: name.into(), toolset: toolset.into(), schema, effect, facts }
    }

    /// Whether the fact holds for this tool.
    pub fn has(&self, fact: Fact) -> bool {
        self.facts.contains(&fact)
    }

    /// Which of the model providers' own tools this is, if it is one.
    pub fn provider_tool(&self) -> Option<ProviderTool> {
        self.facts.iter().find_map(|fact| match fact {
            Fact::Provider(tool) => Some(*tool),
            _ => None,
        })
    }
}
