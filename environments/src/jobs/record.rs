//! What is known of a job from its start. This is also what the checkpoint stores, so its fields are a stored format.

use serde::{Deserialize, Serialize};

use crate::SandboxSpec;
use crate::reaper::stamps::is_stamp;
use crate::reaper::tree::Marks;

/// All that is known of a job at its start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) id: String,
    /// The bash source, with secrets masked.
    pub(crate) command: String,
    pub(crate) cwd: String,
    pub(crate) pid: u32,
    /// Seconds since 1970.
    pub(crate) started_at: i64,
    pub(crate) notify_on_complete: bool,
    pub(crate) watch_patterns: Vec<String>,
    /// The agent that started it, then that agent's ancestors.
    pub(crate) agents: Vec<String>,
    pub(crate) task: String,
    pub(crate) sandbox: Sandbox,
    /// A job that has none ends with the toolyard that started it.
    pub(crate) spool: Option<Spool>,
}

impl Record {
    /// The agent whose share the job counts against.
    pub(super) fn top_level_agent(&self) -> &str {
        self.agents.last().map_or("", String::as_str)
    }
}

/// The sandbox that a job runs in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    /// The machine or service, as [`Provider::place`](crate::Provider::place) names it.
    pub(crate) place: String,
    pub(crate) task: String,
    pub(crate) image: Option<String>,
    pub(crate) directory: Option<String>,
    /// The limits decide which sandbox this is, so an adoption that left them out would replace it with another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) limits: Option<Limits>,
}

/// What a workspace asked of its sandbox. Its variables are not stored, since they may be secrets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    millicpus: Option<u32>,
    memory_mb: Option<u64>,
    network: Option<bool>,
    user: Option<String>,
}

impl Sandbox {
    pub(super) fn new(place: String, spec: &SandboxSpec) -> Self {
        let limits = spec.has_limits().then(|| Limits {
            millicpus: spec.millicpus,
            memory_mb: spec.memory_mb,
            network: spec.network,
            user: spec.user.clone(),
        });
        Self { place, task: spec.task.clone(), image: spec.image.clone(), directory: spec.directory.clone(), limits }
    }

    pub(super) fn spec(&self) -> SandboxSpec {
        let mut spec = SandboxSpec::new(&self.task);
        spec.image.clone_from(&self.image);
        spec.directory.clone_from(&self.directory);
        if let Some(limits) = &self.limits {
            spec.millicpus = limits.millicpus;
            spec.memory_mb = limits.memory_mb;
            spec.network = limits.network;
            spec.user.clone_from(&limits.user);
        }
        spec
    }
}

/// How to find a job in its sandbox without a connection to it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spool {
    /// The folder with the job's latest output and its exit code.
    pub(crate) folder: String,
    /// The process id of the supervisor.
    pub(crate) supervisor: u32,
    /// What tells the supervisor from a later process with the same id. See `identity.sh`.
    pub(crate) identity: String,
    pub(crate) marker: String,
    pub(crate) stamp: String,
}

impl Spool {
    /// The marks of the job's processes. They are used as patterns, so one that was damaged in the file counts as none.
    pub(super) fn marks(&self) -> Marks {
        let is_marker = self.marker.ends_with('.')
            && self.marker.chars().all(|character| character.is_ascii_alphanumeric() || character == '.');
        Marks {
            marker: if is_marker { self.marker.clone() } else { String::new() },
            stamp: if is_stamp(&self.stamp) { self.stamp.clone() } else { String::new() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usable_marks(marker: &str, stamp: &str) -> String {
        let marks = Spool { marker: marker.into(), stamp: stamp.into(), ..Spool::default() }.marks();
        marks.marker + &marks.stamp
    }

    #[test]
    fn a_damaged_mark_finds_nothing() {
        assert_eq!(usable_marks("7a41c2e90d13.s4.", "5302871164920000003"), "7a41c2e90d13.s4.5302871164920000003");
        assert_eq!(usable_marks("7", "unlimited"), "");
        assert_eq!(usable_marks("7a41c2e90d13.s4.|", "530287116492......."), "");
    }
}
