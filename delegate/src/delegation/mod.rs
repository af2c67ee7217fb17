//! The `delegate_task` tool: planning sub-agents, running them, and reporting on them.

mod arguments;
mod batch;
mod child;
mod plan;
mod report;
mod text;
mod tool;

pub(crate) use tool::entry;
