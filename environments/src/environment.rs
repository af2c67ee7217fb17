//! An open backend, what its login shell looks like, and everything that runs in it.

use std::collections::{HashMap, VecDeque};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::sentry::Sentry;
use crate::stamps::{Kind, Stamps};
use crate::state::wrapper::{self, STANDARD_PATH};
use crate::state::{Snapshot, parse_reports};
use crate::sync::FileSync;
use crate::tree::{Marks, Tree, aim_at, kill_script};
use crate::{
    Backend, Capabilities, Error, Event, Process, Progress, Provider, Running, SandboxSpec, Script, Setup,
    SpawnRequest, credentials, lock, quote, random_id,
};

const LOGIN_DEADLINE: Duration = Duration::from_secs(15);
/// Beyond the grace between SIGTERM and SIGKILL.
const KILL_DEADLINE: Duration = Duration::from_secs(8);
const KILL_ATTEMPTS: u32 = 3;
/// A shutdown waits this long for a sandbox that is being made, so that it can be closed properly.
const OPEN_PATIENCE: Duration = Duration::from_secs(10);
const CLOSE_DEADLINE: Duration = Duration::from_secs(120);
/// Follows the environment's id in the marker of a script that the sentry leaves alone.
const SPARED: &str = "s";
#[cfg(feature = "tools")]
const MAX_REMAINS: usize = 256;
pub(crate) const MAX_STATE_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Login {
    /// What a shell has before anything is replayed.
    pub(crate) fresh: Snapshot,
    /// What an agent starts with.
    pub(crate) state: Arc<Snapshot>,
    pub(crate) home: String,
    pub(crate) temp_dir: String,
    pub(crate) path: String,
}

struct Usage {
    leases: usize,
    last_used: Instant,
}

pub(crate) struct Environment {
    pub(crate) spec: SandboxSpec,
    pub(crate) setup: Arc<Setup>,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) capabilities: Capabilities,
    pub(crate) sync: FileSync,
    pub(crate) closing: CancellationToken,
    login: OnceLock<Login>,
    id: String,
    calls: AtomicU64,
    stamps: Stamps,
    loss_told: AtomicBool,
    live: Mutex<HashMap<String, Tree>>,
    /// The marks of ended jobs that left something running.
    remains: Mutex<VecDeque<Marks>>,
    usage: Mutex<Usage>,
    killers: TaskTracker,
    sentry: OnceLock<Sentry>,
}

impl Environment {
    pub(crate) async fn open(
        provider: &dyn Provider,
        setup: &Arc<Setup>,
        spec: &SandboxSpec,
        progress: Progress,
        retired: &CancellationToken,
    ) -> Result<Lease, Error> {
        let given_up = async {
            retired.cancelled().await;
            tokio::time::sleep(OPEN_PATIENCE).await;
        };
        let backend = tokio::select! {
            opened = provider.open(spec, progress) => opened?,
            () = given_up => return Err(Error::Unavailable("The environment was closed while it was starting.".into())),
        };
        let lease = Lease::new(Arc::new(Self {
            spec: spec.clone(),
            setup: Arc::clone(setup),
            backend,
            capabilities: provider.capabilities(),
            sync: FileSync::new(setup),
            closing: retired.child_token(),
            login: OnceLock::new(),
            id: random_id(),
            calls: AtomicU64::new(0),
            stamps: Stamps::new(),
            loss_told: AtomicBool::new(false),
            live: Mutex::default(),
            remains: Mutex::default(),
            usage: Mutex::new(Usage { leases: 0, last_used: Instant::now() }),
            killers: TaskTracker::new(),
            sentry: OnceLock::new(),
        }));
        lease.post_sentry().await;
        match lease.log_in(spec).await {
            Ok(login) => _ = lease.login.set(login),
            Err(cause) => {
                lease.close().await;
                return Err(cause);
            }
        }
        Ok(lease)
    }

    /// Only on this machine does the end of its input prove that we died. Elsewhere the connection may have been cut.
    async fn post_sentry(&self) {
        if !(self.capabilities.host && self.capabilities.stdin) {
            return;
        }
        let kill = kill_script(false, self.grace_polls());
        if let Some(sentry) = Sentry::post(&*self.backend, &self.sentry_order(&HashMap::new()), &kill).await {
            _ = self.sentry.set(sentry);
        }
    }

    pub(crate) fn login(&self) -> &Login {
        self.login.get_or_init(Login::default)
    }

    /// Also returns the bash that marks the script's shell.
    pub(crate) fn new_tree(&self, script: &Script) -> Result<(Tree, String), Error> {
        if self.closing.is_cancelled() {
            return Err(Error::Unavailable("The environment has been closed.".into()));
        }
        let call = self.calls.fetch_add(1, Ordering::Relaxed);
        let (owner, spared) = (&script.owner, script.spared || script.detached);
        let marker = format!("{}.{}{owner}{call}.", self.id, if spared { SPARED } else { "" });
        let mut marking = format!("export TOOLYARD_CALL={marker}; ");
        let mut marks = Marks { marker, ..Marks::default() };
        if !script.spared {
            let kind = match (script.detached, owner.is_empty()) {
                (true, _) => Kind::Job,
                (false, true) => Kind::Script,
                (false, false) => Kind::Shared,
            };
            let stamp = self.stamps.issue(owner, kind);
            marking += &format!("ulimit -Sx {stamp} 2>/dev/null; ");
            marks.stamp = if kind == Kind::Shared { String::new() } else { stamp };
        }
        Ok((Tree { marks, spared, ..Tree::default() }, marking))
    }

    fn any_marks(&self) -> Marks {
        lock(&self.remains).iter().fold(Marks { marker: format!("{}.", self.id), stamp: self.stamps.any() }, Marks::or)
    }

    /// Makes what an ended job left running a survivor. Until then the sentry spares it, and so does a close if the
    /// job was adopted, since its marks are another environment's.
    #[cfg(feature = "tools")]
    pub(crate) async fn take_over(&self, marks: Marks) {
        let is_covered = self.sentry.get().is_none() && marks.marker.starts_with(&self.id);
        if is_covered || self.sweep(&[], &marks, -1).await != Some(0) {
            return;
        }
        let live = lock(&self.live);
        let mut remains = lock(&self.remains);
        remains.truncate(MAX_REMAINS - 1);
        remains.push_front(marks);
        drop(remains);
        self.brief_sentry(&live);
    }

    pub(crate) fn track(&self, tree: &Tree) {
        let mut live = lock(&self.live);
        live.insert(tree.marks.marker.clone(), tree.clone());
        self.brief_sentry(&live);
    }

    pub(crate) fn forget(&self, tree: &Tree) {
        let mut live = lock(&self.live);
        live.remove(&tree.marks.marker);
        self.brief_sentry(&live);
    }

    fn brief_sentry(&self, live: &HashMap<String, Tree>) {
        if let Some(sentry) = self.sentry.get() {
            sentry.tell(self.sentry_order(live));
        }
    }

    /// It names no process ids, so that an ordinary command changes nothing and does not wake the sentry.
    fn sentry_order(&self, live: &HashMap<String, Tree>) -> String {
        let untidy = live.values().filter(|tree| !tree.spared && !tree.cleanup.is_empty());
        let untidy: Vec<Tree> = untidy.map(|tree| Tree { root: None, ..tree.clone() }).collect();
        let marks = Marks { marker: format!("{}.[^{SPARED}]", self.id), stamp: self.stamps.any_but_jobs() };
        aim_at(&untidy, &lock(&self.remains).iter().fold(marks, Marks::or))
    }

    /// Notes an error that an agent will see. A chore that meets the sandbox's loss first tells nobody.
    pub(crate) fn note_told(&self, error: &Error) {
        self.loss_told.fetch_or(self.backend.loss().as_ref() == Some(error), Ordering::Relaxed);
    }

    pub(crate) fn untold_loss(&self) -> Option<Error> {
        self.backend.loss().filter(|_| !self.loss_told.load(Ordering::Relaxed))
    }

    /// How long it has been since the last lease ended, unless one is held.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        let usage = lock(&self.usage);
        (usage.leases == 0).then(|| usage.last_used.elapsed())
    }

    /// Whether anything that a command started is still running.
    pub(crate) async fn has_survivors(&self) -> bool {
        self.sweep(&[], &self.any_marks(), -1).await == Some(0)
    }

    pub(crate) async fn kill(&self, tree: &Tree) {
        self.sweep(std::slice::from_ref(tree), &tree.marks, self.grace_polls()).await;
    }

    /// Ends what the scripts left running whose owner starts with this.
    #[cfg(feature = "tools")]
    pub(crate) async fn kill_owned(&self, owner: &str) {
        let marks = Marks { marker: format!("{}.{SPARED}?{owner}", self.id), stamp: self.stamps.withdraw(owner) };
        self.sweep(&[], &marks, self.grace_polls()).await;
    }

    fn grace_polls(&self) -> i64 {
        (self.setup.settings.daemon_term_grace_seconds.clamp(0.0, 60.0) * 20.0) as i64
    }

    /// Runs the kill script straight on the backend, and returns its exit code. Unlike a command, it may be repeated.
    async fn sweep(&self, trees: &[Tree], marks: &Marks, polls: i64) -> Option<i32> {
        for attempt in (1..=KILL_ATTEMPTS).take_while(|_| !self.backend.has_ended()) {
            // What was lost may have been the sandbox, whose successor reuses process ids.
            let doubtful = attempt > 1 || trees.iter().any(|tree| tree.doubtful);
            match self.sweep_once(trees, marks, doubtful, polls).await {
                Ok(code) => return Some(code),
                Err(Error::Lost(_)) if attempt < KILL_ATTEMPTS => {}
                Err(cause) => {
                    tracing::warn!(task = self.spec.task, "could not end a command's processes: {cause}");
                    break;
                }
            }
        }
        None
    }

    async fn sweep_once(&self, trees: &[Tree], marks: &Marks, doubtful: bool, polls: i64) -> Result<i32, Error> {
        let script = format!("{}\n{}", aim_at(trees, marks), kill_script(doubtful, polls));
        let run = async {
            let mut process =
                self.backend.spawn(SpawnRequest { urgent: polls >= 0, ..SpawnRequest::new(script) }).await?;
            loop {
                if let Event::Exit(code) = process.next().await? {
                    return Ok::<_, Error>(code);
                }
            }
        };
        let finished = timeout(KILL_DEADLINE + Duration::from_millis(50 * polls.unsigned_abs()), run).await;
        finished.unwrap_or_else(|_| Err(Error::Unavailable("there was no answer in time".into())))
    }

    /// Ends every command and whatever they left running, then lets go of the sandbox.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        let live: Vec<Tree> = lock(&self.live).values().cloned().collect();
        if self.login.get().is_some() {
            self.sweep(&live, &self.any_marks(), self.grace_polls()).await;
        }
        self.killers.close();
        self.killers.wait().await;
        if let Some(sentry) = self.sentry.get() {
            sentry.dismiss().await;
        }
        match timeout(CLOSE_DEADLINE, self.backend.close()).await {
            Ok(Ok(())) => {}
            Ok(Err(cause)) => tracing::warn!(task = self.spec.task, "the sandbox did not close cleanly: {cause}"),
            Err(_) => {
                tracing::warn!(task = self.spec.task, "the sandbox did not close in {} s", CLOSE_DEADLINE.as_secs())
            }
        }
    }
}

/// Keeps an environment from being reclaimed.
pub(crate) struct Lease(Arc<Environment>);

impl Lease {
    pub(crate) fn new(environment: Arc<Environment>) -> Self {
        lock(&environment.usage).leases += 1;
        Self(environment)
    }

    pub(crate) fn environment(&self) -> Arc<Environment> {
        Arc::clone(&self.0)
    }

    /// Kills a tree in a task that closing waits for. `stuck` gets the backend's own kill afterwards.
    pub(crate) fn kill_later(&self, mut tree: Tree, mut stuck: Option<Box<dyn Process>>) -> Option<JoinHandle<()>> {
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        let lease = self.clone();
        let kill = async move {
            // A script that has only just been sent has no marked process yet, and would be missed.
            if let (None, Some(process)) = (tree.root, &mut stuck) {
                tree.root = crate::running::await_root(&mut **process).await;
            }
            // Once closing has swept, another script would only start the sandbox again.
            if !lease.killers.is_closed() {
                lease.kill(&tree).await;
            }
            if let Some(mut process) = stuck {
                _ = timeout(KILL_DEADLINE, process.kill()).await;
            }
        };
        Some(self.killers.spawn_on(kill, &runtime))
    }

    async fn log_in(&self, spec: &SandboxSpec) -> Result<Login, Error> {
        let settings = &self.setup.settings;
        let mut reports =
            self.capture(wrapper::login(Some(settings), credentials::passed_through(&self.setup))).await?;
        if reports.len() < 2 {
            tracing::warn!("the login files hung or replaced the shell, so commands run without them");
            reports = self.capture(wrapper::login(None, credentials::passed_through(&self.setup))).await?;
        }
        let mut reports = reports.into_iter();
        let (Some(mut fresh), Some(mut state)) = (reports.next(), reports.last()) else {
            return Err(Error::Unavailable(
                "The environment's shell gave no report; it needs bash 3.2 or later, and `ulimit -n` of 256 or more."
                    .into(),
            ));
        };
        fresh.remove_variables(|name| name == "OLDPWD");
        state.remove_variables(|name| {
            name == "OLDPWD" || (self.capabilities.host && credentials::is_withheld(name, &self.setup))
        });
        let home = state.variable("HOME").unwrap_or_else(|| "/".into());
        let default = self.backend.start_directory().or_else(|| settings.cwd.clone()).unwrap_or_default();
        let default = crate::shell::resolve(&default, &home, &home);
        let directory = crate::shell::resolve(spec.directory.as_deref().unwrap_or_default(), &default, &home);
        if !self.capabilities.host && self.capabilities.isolated && directory != home {
            self.capture(format!("mkdir -p -- {}", quote(&directory))).await?;
        }
        if self.capabilities.host && !std::path::Path::new(&directory).is_dir() {
            tracing::warn!("the starting directory {directory} does not exist; check TERMINAL_CWD or terminal.cwd");
        }
        state.set_directory(directory.as_bytes());
        let temp_dir = state.variable("TMPDIR").filter(|path| path.starts_with('/')).unwrap_or_else(|| "/tmp".into());
        let path = state.variable("PATH").unwrap_or_else(|| STANDARD_PATH.into());
        Ok(Login { fresh, state: Arc::new(state), home, temp_dir, path })
    }

    async fn capture(&self, source: String) -> Result<Vec<Snapshot>, Error> {
        let running = Running::start(self.clone(), &source, Script::new("").timeout(LOGIN_DEADLINE)).await?;
        let output = running.collect(2 * MAX_STATE_BYTES).await?;
        Ok(if matches!(output.ending, crate::Ending::Exited(_)) { parse_reports(&output.stderr) } else { Vec::new() })
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.0))
    }
}

impl Deref for Lease {
    type Target = Environment;

    fn deref(&self) -> &Environment {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = lock(&self.usage);
        *usage = Usage { leases: usage.leases - 1, last_used: Instant::now() };
    }
}
