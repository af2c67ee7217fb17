//! Background jobs: commands that run on after their call has returned.
//!
//! [`Jobs`] starts them, keeps each workspace's share of them, and adopts those of a toolyard that crashed. A task of
//! its own follows each job and feeds its output to a `SharedJob`. A [`Job`] is one agent's handle on that. Nothing
//! here knows a tool's name or writes a result.
//!
//! A job on a pipe runs under a supervisor (`job.sh`), which keeps its latest output and its exit code in a *spool*
//! folder, so that the job can be followed without a connection. A job on a terminal, and a foreground command that
//! became a job, have no spool and end with toolyard.

// The parts that only the tools use stay compiled without them, so that the engine has one shape.
#![cfg_attr(not(feature = "tools"), allow(dead_code, unused_imports))]

mod adoption;
mod checkpoint;
mod engine;
mod event;
mod follow;
mod handle;
mod input;
mod launch;
mod log;
mod output;
mod record;
mod remote;
mod shared;
mod spool;
mod table;
mod watch;

pub use self::engine::Jobs;
pub(crate) use self::engine::{JobRequest, Wake};
pub use self::event::JobEnd;
pub(crate) use self::event::{JobEvent, KillReason, Listener};
pub use self::handle::Job;
pub(crate) use self::log::{RollingLog, Tail};
pub(crate) use self::output::Bookmark;
pub use self::output::NewOutput;
pub(crate) use self::record::Record;
pub use self::remote::{JobNews, JobSummary, OtherJobs};
