//! The built-in agent: its loop, how it runs calls, and what it records.

mod approvals;
mod asking;
mod calls;
mod history;
mod journal;
mod opening;
mod session;

pub use history::Transcript;
pub use session::AgentLoop;
