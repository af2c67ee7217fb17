use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use toolyard_environments::*;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Local,
    Launcher,
}

/// Declares a test that runs once on each kind of backend.
macro_rules! on_both {
    ($(async fn $name:ident($rig:ident) $body:block)*) => {$(
        async fn $name($rig: &$crate::support::Rig) $body

        mod $name {
            use crate::support::{Kind, Rig};

            async fn on(kind: Kind) {
                let rig = Rig::new(kind, |_| {});
                super::$name(&rig).await;
                rig.pool.shutdown().await;
            }

            #[tokio::test]
            async fn local() {
                on(Kind::Local).await;
            }

            #[tokio::test]
            async fn launcher() {
                on(Kind::Launcher).await;
            }
        }
    )*};
}
pub(crate) use on_both;

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) opened: AtomicUsize,
    pub(crate) closed: AtomicUsize,
    pub(crate) channels: AtomicUsize,
    pub(crate) kill_scripts: AtomicUsize,
}

/// The ways in which a test can make the launcher's backend misbehave.
#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) refuse_kills: AtomicBool,
    pub(crate) stall_commands: AtomicBool,
    pub(crate) stall_close: AtomicBool,
    /// Cuts the connection of the watchdog that is running.
    pub(crate) cut_watchdog: tokio::sync::Notify,
}

struct Faulty {
    launcher: Launcher,
    counts: Arc<Counts>,
    faults: Arc<Faults>,
}

#[async_trait]
impl Backend for Faulty {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        match request.role {
            Role::Reaper if self.faults.refuse_kills.load(Ordering::SeqCst) => {
                return Err(Error::Unavailable("The line is busy.".into()));
            }
            Role::Reaper => _ = self.counts.kill_scripts.fetch_add(1, Ordering::SeqCst),
            Role::User if self.faults.stall_commands.load(Ordering::SeqCst) => std::future::pending().await,
            Role::Watchdog => {
                let process = self.launcher.spawn(request).await?;
                return Ok(Box::new(Cuttable { process, faults: Arc::clone(&self.faults) }));
            }
            _ => {}
        }
        self.launcher.spawn(request).await
    }

    async fn close(&self) -> Result<(), Error> {
        self.launcher.close().await?;
        if self.faults.stall_close.load(Ordering::SeqCst) {
            std::future::pending().await
        }
        Ok(())
    }
}

struct Cuttable {
    process: Box<dyn Process>,
    faults: Arc<Faults>,
}

#[async_trait]
impl Process for Cuttable {
    async fn next(&mut self) -> Result<Event, Error> {
        tokio::select! {
            event = self.process.next() => event,
            () = self.faults.cut_watchdog.notified() => Err(Error::Lost("the line was cut".into())),
        }
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.take_stdin()
    }
}

#[derive(Clone)]
struct Loopback {
    variables: BTreeMap<String, String>,
    counts: Arc<Counts>,
    faults: Arc<Faults>,
}

#[async_trait]
impl Transport for Loopback {
    async fn open(&self, words: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        self.counts.channels.fetch_add(1, Ordering::SeqCst);
        let mut command = tokio::process::Command::new("sh");
        command.args(["-c", "echo a banner; echo a warning >&2; exec \"$@\"", "sh"]).args(words);
        command.env_clear().envs(&self.variables);
        Ok(Box::new(ChildProcess::spawn(command, kind).unwrap()))
    }

    async fn close(&self) -> Result<(), Error> {
        self.counts.closed.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }
}

#[async_trait]
impl Provider for Loopback {
    fn place(&self) -> String {
        "loopback".into()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with(Capability::Stdin).with(Capability::Pty)
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        self.counts.opened.fetch_add(1, Ordering::SeqCst);
        let launcher = Launcher::new(self.clone());
        Ok(Arc::new(Faulty { launcher, counts: Arc::clone(&self.counts), faults: Arc::clone(&self.faults) }))
    }
}

pub(crate) struct Rig {
    pub(crate) pool: Pool,
    pub(crate) counts: Arc<Counts>,
    pub(crate) faults: Arc<Faults>,
    pub(crate) folder: String,
    _guard: tempfile::TempDir,
}

impl Rig {
    pub(crate) fn new(kind: Kind, adjust: impl FnOnce(&mut Setup)) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let folder = guard.path().canonicalize().unwrap().to_str().unwrap().to_owned();
        let variables = [("HOME", &*folder), ("TMPDIR", &folder), ("PATH", "/usr/bin:/bin"), ("INHERITED", "yes")];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let mut setup = Setup::new(Settings::default(), format!("{folder}/state"), variables.into());
        setup.settings.cwd = Some(folder.clone());
        setup.settings.daemon_term_grace_seconds = 0.2;
        adjust(&mut setup);
        let counts = Arc::<Counts>::default();
        let faults = Arc::<Faults>::default();
        let loopback =
            Loopback { variables: setup.variables.clone(), counts: Arc::clone(&counts), faults: Arc::clone(&faults) };
        let pool = match kind {
            Kind::Local => Pool::new(setup).unwrap(),
            Kind::Launcher => Pool::with_provider(setup, Arc::new(loopback)),
        };
        Self { pool, counts, faults, folder, _guard: guard }
    }

    pub(crate) async fn shell(&self) -> Shell {
        self.pool.shell("default", "main").await.unwrap()
    }

    pub(crate) async fn execute(&self, script: Script) -> Outcome {
        self.shell().await.execute(script).await.unwrap()
    }

    /// The command's output, after its exit code if that is not 0.
    pub(crate) async fn run(&self, command: &str) -> String {
        let outcome = self.execute(Script::new(command)).await;
        match outcome.ending.code() {
            0 => outcome.output,
            code => format!("{code}: {}", outcome.output),
        }
    }

    /// The ids of this rig's processes that have this word among their arguments. Its own `HOME` tells them apart.
    pub(crate) fn processes_with(&self, word: &str) -> Vec<String> {
        let home = format!("HOME={}", self.folder);
        let holds = |pid: &str, file: &str, wanted: &str| {
            let bytes = std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
            bytes.split(|byte| *byte == 0).any(|found| found == wanted.as_bytes())
        };
        let names = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let pids = names.filter(|name| name.parse::<u32>().is_ok());
        pids.filter(|pid| holds(pid, "cmdline", word) && holds(pid, "environ", &home)).collect()
    }

    /// Waits for a file to hold a whole line, and returns it.
    pub(crate) async fn line_in(&self, name: &str) -> String {
        let read = || std::fs::read_to_string(format!("{}/{name}", self.folder)).unwrap_or_default();
        eventually(name, || read().ends_with('\n')).await;
        read().trim().to_owned()
    }
}

pub(crate) async fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..9_000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("gave up waiting for {what}");
}

pub(crate) fn is_running(pid: &str) -> bool {
    assert!(pid.parse::<u32>().is_ok(), "{pid:?} is no process id");
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'))
}
