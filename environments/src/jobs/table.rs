//! Every job, by task. Each top-level agent has its own limits, which its sub-agents share, so that it cannot spend
//! the share of another. The workspaces of an HTTP server are such agents, even where they are all in one task.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::record::Record;
use super::shared::SharedJob;
use crate::{Error, ErrorKind};

const MAX_RUNNING: usize = 128;
const MAX_ENDED: usize = 64;
const KEEP_ENDED_FOR: SignedDuration = SignedDuration::from_mins(30);
/// How often the tasks that nobody asks about are pruned too.
const FULL_PRUNE_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// The right to run one job.
pub(crate) struct Slot {
    _permit: OwnedSemaphorePermit,
}

#[derive(Default)]
pub(super) struct Table {
    tasks: HashMap<String, TaskJobs>,
    last_full_prune: Timestamp,
}

#[derive(Default)]
struct TaskJobs {
    /// Oldest first.
    jobs: Vec<Arc<SharedJob>>,
    /// By top-level agent.
    slots: HashMap<String, Arc<Semaphore>>,
}

impl Table {
    /// Takes a slot for the job that this record describes.
    pub(super) fn take_slot(&mut self, record: &Record) -> Result<Slot, Error> {
        let slots = self.task(&record.task).slots.entry(record.top_level_agent().to_owned());
        let slots = slots.or_insert_with(|| Arc::new(Semaphore::new(MAX_RUNNING)));
        let permit = Arc::clone(slots).try_acquire_owned().map_err(|_| {
            let message = format!("No more than {MAX_RUNNING} background processes can run. Kill one first.");
            Error::new(ErrorKind::Limit, message)
        })?;
        Ok(Slot { _permit: permit })
    }

    pub(super) fn insert(&mut self, job: &Arc<SharedJob>) {
        let now = Timestamp::now();
        if now.duration_since(self.last_full_prune).abs() >= FULL_PRUNE_INTERVAL {
            self.last_full_prune = now;
            self.tasks.values_mut().for_each(TaskJobs::prune);
            self.tasks.retain(|_, task| !task.is_unused());
        }
        let task = self.task(&job.record.task);
        task.prune();
        task.jobs.push(Arc::clone(job));
    }

    /// The jobs of a task, oldest first.
    pub(super) fn jobs_of(&mut self, task: &str) -> Vec<Arc<SharedJob>> {
        let Some(task) = self.tasks.get_mut(task) else { return Vec::new() };
        task.prune();
        task.jobs.clone()
    }

    pub(super) fn all_jobs(&self) -> Vec<Arc<SharedJob>> {
        self.tasks.values().flat_map(|task| task.jobs.iter().cloned()).collect()
    }

    /// Forgets these jobs of a task, unless they are still running.
    pub(super) fn forget_ended(&mut self, name: &str, jobs: &[Arc<SharedJob>]) {
        let Some(task) = self.tasks.get_mut(name) else { return };
        task.jobs.retain(|kept| !jobs.iter().any(|job| Arc::ptr_eq(job, kept)) || kept.ended_at().is_none());
        task.prune();
        if task.is_unused() {
            self.tasks.remove(name);
        }
    }

    fn task(&mut self, name: &str) -> &mut TaskJobs {
        self.tasks.entry(name.to_owned()).or_default()
    }
}

impl TaskJobs {
    /// Whether nothing is held. That shows only after pruning.
    fn is_unused(&self) -> bool {
        self.jobs.is_empty() && self.slots.is_empty()
    }

    /// Forgets the jobs that ended long ago, those over an agent's limit, and the slots of agents that use none.
    fn prune(&mut self) {
        self.slots.retain(|_, slots| slots.available_permits() < MAX_RUNNING);
        let now = Timestamp::now();
        self.jobs.retain(|job| job.ended_at().is_none_or(|ended| now.duration_since(ended) <= KEEP_ENDED_FOR));

        let surplus = self.surplus();
        self.jobs.retain(|kept| !surplus.iter().any(|job| Arc::ptr_eq(job, kept)));
    }

    /// Lists the ended jobs that are over the limit of their top-level agent.
    fn surplus(&self) -> Vec<Arc<SharedJob>> {
        let mut ended_by_agent: HashMap<&str, Vec<&Arc<SharedJob>>> = HashMap::new();
        for job in self.jobs.iter().filter(|job| job.ended_at().is_some()) {
            ended_by_agent.entry(job.record.top_level_agent()).or_default().push(job);
        }
        let mut surplus = Vec::new();
        for mut ended in ended_by_agent.into_values().filter(|ended| ended.len() > MAX_ENDED) {
            // Results that were read go first. Then the time of the end counts and not that of the start, since the
            // oldest job is often the long one that everything has waited for.
            ended.sort_by_cached_key(|job| (!job.is_result_read(), job.ended_at()));
            ended.truncate(ended.len() - MAX_ENDED);
            surplus.extend(ended.into_iter().cloned());
        }
        surplus
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job_of(task: &str, agents: &[&str]) -> Record {
        Record { task: task.into(), agents: agents.iter().map(|id| (*id).to_owned()).collect(), ..Record::default() }
    }

    #[test]
    fn a_full_share_refuses_only_its_own_jobs_and_only_until_one_ends() {
        let mut table = Table::default();
        let busy = job_of("default", &["busy"]);
        let mut slots: Vec<Slot> = (0..MAX_RUNNING).map(|_| table.take_slot(&busy).unwrap()).collect();
        for refused in [&busy, &job_of("default", &["child", "busy"])] {
            assert_eq!(table.take_slot(refused).err().map(|error| error.kind()), Some(ErrorKind::Limit));
        }
        assert!(table.take_slot(&job_of("default", &["neighbour"])).is_ok());
        assert!(table.take_slot(&job_of("other", &["busy"])).is_ok());
        slots.pop();
        assert!(table.take_slot(&busy).is_ok());
    }
}
