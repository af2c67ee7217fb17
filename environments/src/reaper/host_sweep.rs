//! Sweeps from within this process, where the processes are on this machine.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process, kill_process_group};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::process_table::{ProcessInfo, ProcessTable, may_signal, to_pid};
use super::target::{SIGKILL_PATIENCE, Target, kill_failed, outlived_sigkill};
use crate::Error;

/// After each reading of `/proc`, the next one waits this many times as long as it took, up to [`LONGEST_REST`].
/// Sweeps that arrive meanwhile share that next reading, so the cost stays flat however many there are.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(100);
/// Most processes end at once when they are signalled, so the first pause is short. Each later one is twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Reading `/proc` fails while this process has no descriptor left, which usually passes.
const READ_ATTEMPTS: u32 = 50;

/// Finds and signals processes for every environment of one pool.
#[derive(Default)]
pub(super) struct HostSweeper {
    latest: Mutex<Option<Reading>>,
}

struct Reading {
    table: Arc<ProcessTable>,
    began: Instant,
    rest_until: Instant,
}

impl HostSweeper {
    /// Whether any of the target's processes is running.
    pub(super) async fn any_alive(&self, target: &Target) -> Result<bool, Error> {
        Ok(!self.find(target, &[]).await?.is_empty())
    }

    /// Ends the target's processes: SIGTERM, and SIGKILL once `grace` has passed.
    pub(super) async fn kill(&self, target: &Target, grace: Duration) -> Result<(), Error> {
        let members = self.find(target, &[]).await?;
        signal_each(&members, Signal::TERM);
        // A stopped process would not act on SIGTERM.
        signal_each(&members, Signal::CONT);
        let members = self.wait_for_end(target, members, grace, |_| {}).await?;

        let force = |members: &[ProcessInfo]| kill_at_once(target, members);
        let members = self.wait_for_end(target, members, SIGKILL_PATIENCE, force).await?;
        if members.is_empty() { Ok(()) } else { Err(outlived_sigkill()) }
    }

    /// Looks again and again until no member is left or `patience` has passed, and returns those that are left.
    /// `before_each_look` is given the members that the last look found.
    async fn wait_for_end(
        &self,
        target: &Target,
        mut members: Vec<ProcessInfo>,
        patience: Duration,
        before_each_look: impl Fn(&[ProcessInfo]),
    ) -> Result<Vec<ProcessInfo>, Error> {
        let deadline = Instant::now() + patience;
        let mut pause = FIRST_PAUSE;
        let mut is_last_look = false;
        // Waiting changes nothing for processes that this user may not signal.
        while !is_last_look && members.iter().any(|member| may_signal(member.pid)) {
            is_last_look = Instant::now() >= deadline;
            before_each_look(&members);
            sleep(pause.min(deadline.saturating_duration_since(Instant::now()))).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
            members = self.find(target, &members).await?;
        }
        Ok(members)
    }

    async fn find(&self, target: &Target, earlier: &[ProcessInfo]) -> Result<Vec<ProcessInfo>, Error> {
        match self.fresh_table().await {
            Ok(table) => Ok(table.select(target, earlier)),
            Err(cause) => Err(kill_failed(format!("/proc could not be read ({cause}).")).with_source(cause)),
        }
    }

    /// Returns a table whose reading began after this call did. All callers that wait at the same time share it.
    async fn fresh_table(&self) -> io::Result<Arc<ProcessTable>> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some(reading) = &*latest {
            if reading.began > asked {
                return Ok(Arc::clone(&reading.table));
            }
            if let Some(rest) = reading.rest_until.checked_duration_since(Instant::now()) {
                sleep(rest).await;
            }
        }
        let began = Instant::now();
        let table = Arc::new(read_table().await?);
        let rest_until = Instant::now() + (began.elapsed() * REST_FACTOR).min(LONGEST_REST);
        *latest = Some(Reading { table: Arc::clone(&table), began, rest_until });
        Ok(table)
    }
}

async fn read_table() -> io::Result<ProcessTable> {
    for _ in 1..READ_ATTEMPTS {
        if let Ok(table) = tokio::task::spawn_blocking(ProcessTable::read).await? {
            return Ok(table);
        }
        sleep(LONGEST_PAUSE).await;
    }
    tokio::task::spawn_blocking(ProcessTable::read).await?
}

/// A signal that cannot be sent is no error here. The next look shows who is left.
fn signal_each(members: &[ProcessInfo], signal: Signal) {
    for pid in members.iter().filter_map(|member| to_pid(member.pid)) {
        _ = kill_process(pid, signal);
    }
}

/// Sends SIGKILL. The roots' groups get it as a whole, which also catches what they have forked since the last look.
fn kill_at_once(target: &Target, members: &[ProcessInfo]) {
    let living_groups = target.roots().iter().filter(|root| members.iter().any(|member| member.group == **root));
    for group in living_groups.filter_map(|root| to_pid(*root)) {
        _ = kill_process_group(group, Signal::KILL);
    }
    signal_each(members, Signal::KILL);
}
