//! What a tool declares about itself, so that nobody has to know it by its name.

use crate::provider_tool::ProviderTool;

/// What a call can change. It decides edit approval, MCP annotations and what may run in parallel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Reads from the agent's own machine or state.
    Reads,
    /// Reads from the outside world.
    Fetches,
    /// Changes files.
    Edits,
    /// Can change anything.
    #[default]
    Acts,
    /// Changes only the agent's own notes, such as its task list.
    Records,
}

impl Effect {
    /// The hints that an MCP client is given about a tool with this effect.
    pub fn annotations(self) -> Annotations {
        match self {
            Self::Reads => Annotations { read_only: true, destructive: false, open_world: false },
            Self::Fetches => Annotations { read_only: true, destructive: false, open_world: true },
            Self::Edits => Annotations { read_only: false, destructive: true, open_world: false },
            Self::Acts => Annotations { read_only: false, destructive: true, open_world: true },
            Self::Records => Annotations { read_only: false, destructive: false, open_world: false },
        }
    }
}

/// The behaviour hints of the Model Context Protocol. Clients use them to decide when to ask a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Annotations {
    /// The tool changes nothing.
    pub read_only: bool,
    /// The tool may overwrite or delete something of the user's.
    pub destructive: bool,
    /// The tool may reach other machines.
    pub open_world: bool,
}

/// Where a tool came from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// This program.
    #[default]
    Local,
    /// The MCP server with this name.
    Mcp(String),
}

/// Something about a tool that other parts of the runtime act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fact {
    /// A call with `background` set starts a job, and its result names that job in `session_id`.
    StartsJobs,
    /// Scripts that `execute_code` runs may call the tool.
    CallableFromScripts,
    /// The tool hands work to sub-agents.
    Delegates,
    /// Sub-agents do not get the tool, for instance because it reaches the user or outlasts a task.
    TopLevelOnly,
    /// The tool does what a model provider has defined, so that provider needs no schema for it.
    Provider(ProviderTool),
    /// The tool acts only through jobs that other calls have started, so what changes during a call is those jobs' work.
    FollowsJobs,
    /// The tool's results are for a program and must arrive byte for byte, so no secret is masked in a successful one.
    ExactResults,
}

/// The facts of a tool that declares none.
///
/// Before facts existed, a host's own tool got these behaviours by taking the name of the Hermes tool that it stood in
/// for. Such hosts keep working through this table. The built-in tools declare their facts.
pub(crate) fn implied_by_hermes_name(name: &str) -> &'static [Fact] {
    match name {
        "terminal" => &[Fact::StartsJobs, Fact::CallableFromScripts],
        "read_file" | "write_file" | "patch" | "search_files" | "web_search" | "web_extract" => {
            &[Fact::CallableFromScripts]
        }
        "delegate_task" => &[Fact::Delegates],
        "clarify" | "memory" | "send_message" | "execute_code" | "cronjob" => &[Fact::TopLevelOnly],
        _ => &[],
    }
}

/// Tools that must be registered before a call can go on. A [`Resolver`](crate::Resolver) waits for them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// The tool with this name.
    Tool(String),
    /// The tools of these toolsets.
    Toolsets(Vec<String>),
    /// Every tool in the caller's scope, as far as it can be had soon.
    EveryTool,
}
