//! How a job ends, and what its agent is told without asking.

use super::log::Tail;
use super::record::Record;

/// How a job ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobEnd {
    /// Its shell ended by itself, with this code.
    Exited(i32),
    /// The job was killed, and all its processes are gone.
    Killed,
    /// The job began as a foreground command with a timeout, and was killed when that ran out.
    TimedOut,
    /// The job was to be killed, and some of its processes may still be running.
    KillFailed,
    /// Its sandbox is gone or cannot be reached, so its exit code is unknown.
    Lost,
}

/// Why a job is being killed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum KillReason {
    Requested,
    /// A person asked for it from another terminal, so the job's agent does not know.
    Person,
    AgentEnded,
    WorkspaceClosed,
    Shutdown,
}

/// Something that an agent has asked to be told about its job.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum JobEvent {
    /// A line holds one of the watched patterns. `suppressed` counts the matches held back since the last event.
    Matched {
        pattern: String,
        line: String,
        suppressed: u64,
    },
    /// The patterns match too often, so the agent is told of the job's end instead.
    WatchDisabled,
    Ended {
        end: JobEnd,
        kill_reason: KillReason,
        output: Tail,
    },
}

/// Delivers events to agents. It is called under the job's lock, so it must not call back into the job.
pub(crate) trait Listener: Send + Sync {
    fn tell(&self, agent: &str, job: &Record, event: JobEvent);
}
