//! Who is calling, and which tools they may call.

use std::sync::Arc;

/// The tools an agent may call: every tool, less what each restriction takes away.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Scope(Arc<[Restriction]>);

/// One step in narrowing a [`Scope`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Restriction {
    /// Keeps only the tools of these toolsets.
    OnlyToolsets(Vec<String>),
    /// Removes the tools of these toolsets.
    WithoutToolsets(Vec<String>),
    /// Keeps only these tools.
    OnlyTools(Vec<String>),
    /// Removes these tools.
    WithoutTools(Vec<String>),
}

impl Scope {
    /// This scope with one more restriction.
    #[must_use]
    pub fn narrowed(&self, restriction: Restriction) -> Self {
        Self(self.0.iter().cloned().chain([restriction]).collect())
    }

    /// The restrictions, oldest first.
    pub fn restrictions(&self) -> &[Restriction] {
        &self.0
    }
}

/// A caller of tools. It has shell state of its own, and shares a machine with the rest of its task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Agent {
    id: Arc<str>,
    task: Arc<str>,
    parent: Option<Arc<Agent>>,
}

impl Default for Agent {
    /// The agent `main`.
    fn default() -> Self {
        Self::new("main")
    }
}

impl Agent {
    /// A top-level agent in the task `default`. Its id must be unique in the runtime.
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), task: "default".into(), parent: None }
    }

    /// Moves the agent to a task. A task gets a sandbox of its own once a workspace is opened for it.
    #[must_use]
    pub fn in_task(self, task: &str) -> Self {
        Self { task: task.into(), ..self }
    }

    /// A sub-agent in the same task.
    #[must_use]
    pub fn child(&self, id: &str) -> Self {
        Self { id: id.into(), task: Arc::clone(&self.task), parent: Some(Arc::new(self.clone())) }
    }

    /// The agent's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The task's id.
    pub fn task(&self) -> &str {
        &self.task
    }

    /// The parent, the parent's parent, and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = &Agent> {
        std::iter::successors(self.parent.as_deref(), |agent| agent.parent.as_deref())
    }
}
