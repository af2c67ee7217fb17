//! The [`Reaper`] of one environment: it marks scripts, keeps track of them and ends them.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::greeting::await_root;
use super::host_sweep::HostSweeper;
use super::process_table::ProcessTable;
use super::script_sweep::ScriptSweeper;
use super::stamps::Stamps;
use super::target::{Target, kill_failed};
use super::tree::{AfterCrash, Marks, Tree};
use super::watchdog::{CrashWatchdog, WatchKey};
use crate::{Backend, Capabilities, Capability, Error, Process, Settings, random_id};

const LONGEST_GRACE_SECONDS: f64 = 60.0;
/// How long the backend's own kill may take.
const LAST_RESORT_DEADLINE: Duration = Duration::from_secs(8);
/// How many ended jobs' survivors are remembered.
const MAX_TAKEN_OVER: usize = 256;
/// A marker is the environment's id and a dot, a letter for the script's fate, the owner, and a serial and a dot. The
/// parts go from the widest to the narrowest, so that each sweep can name its processes by how their markers start.
/// This is the fate of a script that the watchdog kills after a crash.
const KILLED: char = 'k';
/// The fate of a script that the watchdog leaves running after a crash.
const SPARED: char = 's';

/// The result of a kill that has been started. The kill runs to its end even if this is dropped.
pub(crate) type Kill = BoxFuture<'static, Result<(), Error>>;

/// Makes the reapers of one pool. Those whose processes are on this machine share a sweeper and a watchdog.
pub(crate) struct Reapers {
    capabilities: Capabilities,
    grace: Duration,
    host_sweeper: Option<Arc<HostSweeper>>,
    host_watchdog: Option<Arc<CrashWatchdog>>,
}

impl Reapers {
    pub(crate) fn new(capabilities: Capabilities, settings: &Settings) -> Self {
        let grace_seconds = settings.daemon_term_grace_seconds.clamp(0.0, LONGEST_GRACE_SECONDS);
        let grace = Duration::try_from_secs_f64(grace_seconds).unwrap_or_default();
        let is_on_host = capabilities.has(Capability::HostProcesses);
        Self {
            capabilities,
            grace,
            host_sweeper: (is_on_host && ProcessTable::is_available()).then(Arc::default),
            host_watchdog: is_on_host.then(|| Arc::new(CrashWatchdog::new(capabilities, grace))),
        }
    }

    /// Makes the reaper for a newly opened backend. `task` names it in the log.
    pub(crate) fn reaper_for(&self, backend: &Arc<dyn Backend>, task: &str) -> Arc<Reaper> {
        let own_watchdog = || Arc::new(CrashWatchdog::new(self.capabilities, self.grace));
        // The watchdog takes its orders on a streaming stdin. A confined sandbox needs none, since it ends as a whole.
        let can_watch = self.capabilities.has(Capability::Stdin) && !self.capabilities.has(Capability::Confined);
        Arc::new(Reaper {
            backend: Arc::clone(backend),
            task: task.to_owned(),
            grace: self.grace,
            id: random_id(),
            last_serial: AtomicU64::new(0),
            stamps: Stamps::new(),
            has_run_scripts: AtomicBool::new(false),
            running: Mutex::default(),
            taken_over: Mutex::default(),
            host_sweeper: self.host_sweeper.clone(),
            script_sweeper: ScriptSweeper::new(Arc::clone(backend), self.grace),
            watchdog: can_watch.then(|| self.host_watchdog.clone().unwrap_or_else(own_watchdog)),
            watch_key: OnceLock::new(),
            kills: TaskTracker::new(),
            closing_result: OnceLock::new(),
        })
    }
}

/// Ends the processes of one environment. The [module's documentation](super) gives the whole path of a kill.
pub(crate) struct Reaper {
    backend: Arc<dyn Backend>,
    task: String,
    grace: Duration,
    /// What all of this environment's markers start with.
    id: String,
    last_serial: AtomicU64,
    stamps: Stamps,
    has_run_scripts: AtomicBool,
    /// The scripts that have started and have not ended, by marker.
    running: Mutex<HashMap<String, Tracked>>,
    /// The ended jobs that left something running, oldest first.
    taken_over: Mutex<VecDeque<Tracked>>,
    host_sweeper: Option<Arc<HostSweeper>>,
    script_sweeper: ScriptSweeper,
    watchdog: Option<Arc<CrashWatchdog>>,
    /// The key under which the watchdog knows this environment's own marks.
    watch_key: OnceLock<WatchKey>,
    /// Every kill runs in one of these tasks, so that it ends even if its caller goes away.
    kills: TaskTracker,
    /// The result of the sweep that closing made.
    closing_result: OnceLock<Result<(), Error>>,
}

/// Processes that closing has to end.
struct Tracked {
    target: Target,
    /// Set if the watchdog had to be told of them, since the environment's own marks do not say enough.
    watch_key: Option<WatchKey>,
}

impl Reaper {
    /// Has the watchdog end this environment's scripts and survivors if this process dies, and waits until it knows.
    pub(crate) async fn guard_against_crash(&self) {
        let Some(watchdog) = &self.watchdog else { return };
        let mut target = Target::default();
        target.add_marker_start(&format!("{}.{KILLED}", self.id));
        target.add_stamp_start(&self.stamps.start_of_all_but_jobs());
        let (key, known) = watchdog.join(Arc::clone(&self.backend), &target);
        _ = self.watch_key.set(key);
        _ = known.await;
    }

    /// Chooses the marks of a new script. Returns its tree, and the bash that puts the marks on its shell.
    ///
    /// `owner` is an agent's part of the marker, or empty. A sub-agent's part starts with its parent's.
    pub(crate) fn mark(&self, owner: &str, after_crash: AfterCrash) -> (Tree, String) {
        let serial = self.last_serial.fetch_add(1, Ordering::Relaxed);
        let fate = if after_crash == AfterCrash::Killed { KILLED } else { SPARED };
        let marker = format!("{}.{fate}{owner}{serial}.", self.id);
        let shares_stamp = after_crash == AfterCrash::Killed && !owner.is_empty();
        let stamp = match after_crash {
            AfterCrash::Killed if shares_stamp => Some(self.stamps.for_commands_of(owner)),
            AfterCrash::Killed => Some(self.stamps.for_script()),
            AfterCrash::Adopted => Some(self.stamps.for_job_of(owner)),
            AfterCrash::Finishes => None,
        };
        let mut marking = format!("export TOOLYARD_CALL={marker}; ");
        if let Some(stamp) = &stamp {
            marking.push_str(&format!("ulimit -Sx {stamp} 2>/dev/null; "));
        }
        // Killing by a shared stamp would also end what the owner's other commands left running.
        let own_stamp = stamp.filter(|_| !shares_stamp).unwrap_or_default();
        (Tree { marks: Marks { marker, stamp: own_stamp }, after_crash, ..Tree::default() }, marking)
    }

    /// Notes that a script is running, or that its tree has changed.
    pub(crate) fn track(&self, tree: &Tree) {
        self.has_run_scripts.store(true, Ordering::Relaxed);
        let target = Target::of_tree(tree);
        let mut running = self.running.lock();
        let watch_key = match running.remove(&tree.marks.marker) {
            Some(known) if known.target.cleanups() == target.cleanups() => known.watch_key,
            outdated => {
                self.unwatch(outdated);
                self.watch_cleanup(tree)
            }
        };
        running.insert(tree.marks.marker.clone(), Tracked { target, watch_key });
        if let Some(watchdog) = &self.watchdog {
            watchdog.note_contact();
        }
    }

    /// Notes that a script has ended, or that its kill has been started.
    pub(crate) fn forget(&self, tree: &Tree) {
        let forgotten = self.running.lock().remove(&tree.marks.marker);
        self.unwatch(forgotten);
    }

    /// Registers a finished job's leftover processes as survivors, so that closing and the watchdog kill them. The
    /// watchdog skips the marks of jobs, and an adopted job carries the marks of an earlier run.
    pub(crate) async fn take_over(&self, marks: Marks) {
        let target = Target::of_marks(&marks);
        if self.any_alive(&target).await == Ok(false) {
            return;
        }
        let watch_key = self.watchdog.as_ref().map(|watchdog| watchdog.watch(&target));
        let mut taken_over = self.taken_over.lock();
        taken_over.push_back(Tracked { target, watch_key });
        if taken_over.len() > MAX_TAKEN_OVER {
            self.unwatch(taken_over.pop_front());
        }
    }

    /// Whether anything that a script started is known to be running.
    pub(crate) async fn has_survivors(&self) -> bool {
        self.any_alive(&self.all_marks()).await == Ok(true)
    }

    /// Ends a script's processes, and then runs its cleanup. The error says that some may still be running.
    pub(crate) async fn kill(self: &Arc<Self>, tree: &Tree) -> Result<(), Error> {
        self.start_kill(tree.clone(), None).await
    }

    /// Starts to end a script's processes. If the caller no longer follows the script, it passes the `abandoned`
    /// process, which gets the backend's own kill after the sweep.
    pub(crate) fn start_kill(self: &Arc<Self>, mut tree: Tree, mut abandoned: Option<Box<dyn Process>>) -> Kill {
        let reaper = Arc::clone(self);
        self.spawn_kill(async move {
            // A script that has only just been sent has no marked process yet, and would be missed.
            if let (None, Some(process)) = (tree.root, &mut abandoned) {
                tree.root = await_root(&mut **process).await;
            }
            let result = reaper.sweep(Target::of_tree(&tree)).await;
            if let Some(mut process) = abandoned {
                _ = timeout(LAST_RESORT_DEADLINE, process.kill()).await;
            }
            result
        })
    }

    /// Ends what the scripts of an owner, and of its descendants, left running. A failure is logged.
    pub(crate) async fn kill_owned(self: &Arc<Self>, owner: &str) {
        let mut target = Target::default();
        for fate in [KILLED, SPARED] {
            target.add_marker_start(&format!("{}.{fate}{owner}", self.id));
        }
        for stamp in self.stamps.withdraw(owner) {
            target.add_stamp_start(&stamp);
        }
        let reaper = Arc::clone(self);
        _ = self.spawn_kill(async move { reaper.sweep(target).await }).await;
    }

    /// Ends every script and survivor, waits for all other kills, and dismisses the watchdog. The future must be run
    /// to its end. A failure is logged.
    pub(crate) async fn close(&self) {
        let mut everything = self.all_marks();
        self.running.lock().values().for_each(|script| everything.merge(&script.target));
        // If no script ever started, the backend is probably out of reach, and there is nothing to find.
        let result = if self.has_run_scripts.load(Ordering::Relaxed) { self.sweep(everything).await } else { Ok(()) };
        _ = self.closing_result.set(result);
        self.kills.close();
        self.kills.wait().await;

        let taken_over = std::mem::take(&mut *self.taken_over.lock());
        taken_over.into_iter().for_each(|job| self.unwatch(Some(job)));
        if let (Some(watchdog), Some(key)) = (&self.watchdog, self.watch_key.get()) {
            watchdog.leave(*key).await;
        }
    }

    /// The marks of everything that was started or taken over in this environment.
    fn all_marks(&self) -> Target {
        let mut target = Target::default();
        target.add_marker_start(&format!("{}.", self.id));
        target.add_stamp_start(&self.stamps.start_of_all());
        self.taken_over.lock().iter().for_each(|job| target.merge(&job.target));
        target
    }

    /// Tells the watchdog of a script's cleanup. It finds the processes by the environment's marks, so a script that
    /// has no cleanup never wakes it.
    fn watch_cleanup(&self, tree: &Tree) -> Option<WatchKey> {
        if tree.after_crash != AfterCrash::Killed || tree.cleanup.is_empty() {
            return None;
        }
        let mut cleanup = Target::default();
        cleanup.add_cleanup(&tree.cleanup);
        Some(self.watchdog.as_ref()?.watch(&cleanup))
    }

    fn unwatch(&self, tracked: Option<Tracked>) {
        if let (Some(watchdog), Some(key)) = (&self.watchdog, tracked.and_then(|tracked| tracked.watch_key)) {
            watchdog.unwatch(key);
        }
    }

    fn spawn_kill(&self, kill: impl Future<Output = Result<(), Error>> + Send + 'static) -> Kill {
        // Without a runtime this process is on its way out, and the watchdog takes over.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return std::future::ready(Err(kill_failed("the runtime has shut down."))).boxed();
        };
        let task = self.kills.spawn_on(kill, &runtime);
        task.map(|joined| joined.unwrap_or_else(|_| Err(kill_failed("the kill was interrupted.")))).boxed()
    }

    async fn any_alive(&self, target: &Target) -> Result<bool, Error> {
        match &self.host_sweeper {
            Some(host) => host.any_alive(target).await,
            None => self.script_sweeper.any_alive(target).await,
        }
    }

    async fn sweep(&self, target: Target) -> Result<(), Error> {
        let result = match (&self.host_sweeper, self.closing_result.get()) {
            (Some(host), _) => {
                let result = host.kill(&target, self.grace).await;
                self.script_sweeper.clean_up(&target).await;
                result
            }
            // Closing has swept for everything, and another script would only start the sandbox again.
            (None, Some(closing_result)) => return closing_result.clone(),
            (None, None) => self.script_sweeper.kill(target).await,
        };
        result.inspect_err(|cause| tracing::warn!(task = self.task, "could not end a command's processes. {cause}"))
    }
}
