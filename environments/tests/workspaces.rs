//! The life of a workspace in the pool: opening, idling, refusal, closing, and providers that are slow or stall.
#![cfg(test)]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::FutureExt;
use tempfile::TempDir;
use tokio::sync::Semaphore;
use toolyard_environments::sandbox::Opening;
use toolyard_environments::*;

const PATIENCE: Duration = Duration::from_secs(60);

/// How the provider starts a sandbox.
#[derive(Clone, Copy)]
enum Start {
    AtOnce,
    Never,
    /// It commits to making the sandbox, and finishes only once the attempt has been abandoned.
    TooLate,
}

/// Makes throwaway sandboxes, each of which is a folder that is deleted when it is closed.
struct Throwaway {
    root: PathBuf,
    start: Start,
    starts: AtomicUsize,
    /// A sandbox takes a permit to close.
    may_close: Arc<Semaphore>,
}

struct Sandbox {
    folder: PathBuf,
    may_close: Arc<Semaphore>,
}

#[async_trait]
impl Provider for Throwaway {
    fn place(&self) -> String {
        "throwaway".into()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with(Capability::Stdin)
    }

    fn retention(&self, _: &SandboxSpec) -> Retention {
        Retention::Lost
    }

    async fn open(&self, spec: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        let folder = self.root.join(format!("{}-{}", spec.task, self.starts.load(SeqCst)));
        std::fs::create_dir_all(&folder).unwrap();
        Ok(Arc::new(Launcher::new(Sandbox { folder, may_close: Arc::clone(&self.may_close) })))
    }

    async fn start(&self, spec: &SandboxSpec, opening: &Opening) -> Result<Arc<dyn Backend>, Error> {
        opening.commit().unwrap();
        self.starts.fetch_add(1, SeqCst);
        match self.start {
            Start::AtOnce => {}
            Start::Never => std::future::pending().await,
            Start::TooLate => drop(opening.wait_for(std::future::pending::<()>()).await),
        }
        self.open(spec, opening.progress()).await
    }
}

#[async_trait]
impl Transport for Sandbox {
    async fn open(&self, words: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let mut command = tokio::process::Command::new("env");
        command.args(words).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &self.folder);
        Ok(Box::new(ChildProcess::spawn(command, kind).unwrap()))
    }

    async fn close(&self) -> Result<(), Error> {
        let _permit = self.may_close.acquire().await;
        std::fs::remove_dir_all(&self.folder).unwrap();
        Ok(())
    }
}

struct Rig {
    pool: Pool,
    provider: Arc<Throwaway>,
    _home: TempDir,
}

impl Rig {
    fn new(start: Start, lifetime_seconds: u64) -> Self {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().join("sandboxes");
        std::fs::create_dir(&root).unwrap();
        let may_close = Arc::new(Semaphore::new(1));
        let provider = Arc::new(Throwaway { root, start, starts: AtomicUsize::new(0), may_close });
        let mut settings = Settings::default();
        settings.lifetime_seconds = lifetime_seconds;
        let pool = Pool::with_provider(Setup::new(settings, home.path(), Default::default()), provider.clone());
        Self { pool, provider, _home: home }
    }

    async fn run(&self, task: &str, agent: &str, command: &str) -> Result<String, Error> {
        Ok(self.pool.shell(task, agent).await?.execute(Script::new(command)).await?.output)
    }

    fn sandboxes(&self) -> usize {
        self.provider.root.read_dir().unwrap().count()
    }
}

async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(tokio::time::timeout(PATIENCE, waiting).await.is_ok(), "gave up waiting for {what}");
}

#[tokio::test]
async fn idleness_spares_a_workspace_and_each_agent_hears_that_the_shared_sandbox_is_lost() {
    let rig = Rig::new(Start::AtOnce, 1);
    rig.pool.open_workspace(SandboxSpec::new("own")).await.unwrap();
    rig.run("own", "worker", "echo work >~/solution").await.unwrap();
    let shells = (rig.pool.shell("default", "a").await.unwrap(), rig.pool.shell("default", "b").await.unwrap());
    assert_eq!(rig.sandboxes(), 2);
    drop(shells);

    // The workspace has been idle for longer, so it would have gone first.
    eventually("the shared sandbox to be reclaimed", || rig.sandboxes() < 2).await;
    assert_eq!(rig.run("own", "worker", "cat ~/solution").await.unwrap(), "work");
    for agent in ["a", "b"] {
        let loss = rig.run("default", agent, "true").await.unwrap_err();
        assert_eq!(loss.kind(), ErrorKind::FilesLost);
        assert!(loss.to_string().contains("lifetime_seconds"), "{loss}");
    }
    assert_eq!(rig.run("default", "newcomer", "echo afresh").await.unwrap(), "afresh");
    rig.pool.shutdown().await;
    assert_eq!(rig.sandboxes(), 0);
}

#[tokio::test]
async fn a_closed_or_refused_workspace_never_runs_in_the_shared_sandbox() {
    let rig = Rig::new(Start::AtOnce, 300);
    rig.pool.open_workspace(SandboxSpec::new("closed")).await.unwrap();
    rig.pool.close_workspace("closed").await;
    rig.pool.open_workspace(SandboxSpec::new("no-image").with_image("python")).await.unwrap_err();
    rig.pool.open_workspace(SandboxSpec::new("no-folder").with_directory("/no/such/folder")).await.unwrap_err();
    for task in ["closed", "no-image", "no-folder"] {
        assert_eq!(rig.run(task, "late", "true").await.unwrap_err().kind(), ErrorKind::Closed, "{task}");
    }
    assert_eq!(rig.sandboxes(), 0);

    rig.pool.open_workspace(SandboxSpec::new("closed")).await.unwrap();
    assert!(rig.run("closed", "again", "echo ~").await.unwrap().contains("/closed-"));
    assert!(rig.run("never-opened", "other", "echo ~").await.unwrap().contains("/default-"));
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_refused_reopening_keeps_the_old_workspace_and_an_accepted_one_replaces_it() {
    let rig = Rig::new(Start::AtOnce, 300);
    rig.pool.open_workspace(SandboxSpec::new("own")).await.unwrap();
    rig.run("own", "worker", "echo work >~/solution; export KEPT=yes").await.unwrap();
    let refusal = rig.pool.open_workspace(SandboxSpec::new("own").with_directory("/no/such/folder")).await;
    assert!(refusal.unwrap_err().to_string().contains("/no/such/folder does not exist"));
    assert_eq!(rig.run("own", "worker", "echo $KEPT $(<~/solution)").await.unwrap(), "yes work");

    rig.pool.open_workspace(SandboxSpec::new("own").with_directory("/usr")).await.unwrap();
    assert_eq!(rig.run("own", "worker", "echo $KEPT $PWD; ls ~").await.unwrap(), "/usr");
    assert_eq!(rig.sandboxes(), 1);
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_close_or_a_shutdown_runs_to_its_end_when_its_caller_gives_up() {
    let rig = Rig::new(Start::AtOnce, 300);
    rig.pool.open_workspace(SandboxSpec::new("own")).await.unwrap();
    for task in ["own", "default"] {
        rig.run(task, "main", "true").await.unwrap();
    }
    let hold_up = rig.provider.may_close.acquire().await.unwrap();
    assert_eq!(rig.pool.close_workspace("own").now_or_never(), None);
    assert_eq!(rig.pool.shutdown().now_or_never(), None);
    assert_eq!(rig.sandboxes(), 2);
    drop(hold_up);
    eventually("both sandboxes to close", || rig.sandboxes() == 0).await;
}

#[tokio::test]
async fn a_shutdown_interrupts_a_start_and_closes_the_sandbox_that_it_still_makes() {
    let rig = Rig::new(Start::TooLate, 300);
    let shut_down = async {
        eventually("the start", || rig.provider.starts.load(SeqCst) == 1).await;
        rig.pool.shutdown().await;
    };
    let both = async { tokio::join!(rig.run("default", "main", "true"), shut_down) };
    let (outcome, ()) = tokio::time::timeout(PATIENCE, both).await.unwrap();
    assert!(outcome.unwrap_err().to_string().contains("closed while it was starting"));
    assert_eq!(rig.sandboxes(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_stalls_fails_every_waiting_call_after_one_attempt() {
    let rig = Rig::new(Start::Never, 300);
    let calls = async { tokio::join!(rig.run("default", "a", "true"), rig.run("default", "b", "true")) };
    let (first, second) = tokio::time::timeout(Duration::from_secs(3_600), calls).await.unwrap();
    assert_eq!(first.unwrap_err().kind(), ErrorKind::Stalled);
    assert_eq!(second.unwrap_err().kind(), ErrorKind::Stalled);
    assert_eq!(rig.provider.starts.load(SeqCst), 1);
    rig.pool.shutdown().await;
}
