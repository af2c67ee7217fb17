//! The jobs engine on a backend that misbehaves. The tools' own tests are in the `toolyard-tests` crate.
#![cfg(test)]

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use toolyard_environments::*;

/// Guards against a hang, and says nothing about speed.
async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.unwrap()
}

fn setup(home: &Path) -> Setup {
    let variables = [("HOME", home.to_str().unwrap()), ("PATH", "/usr/bin:/bin")];
    Setup::new(Settings::default(), home, variables.map(|(name, value)| (name.into(), value.into())).into())
}

/// A provider whose sandbox never finishes starting.
#[derive(Default)]
struct Stalling {
    is_opening: Notify,
}

#[async_trait]
impl Provider for Stalling {
    fn place(&self) -> String {
        "local:box".into()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        self.is_opening.notify_one();
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_shutdown_leaves_an_adopted_job_whose_sandbox_is_starting_for_the_next_start() {
    let home = tempfile::tempdir().unwrap();
    let checkpoint = home.path().join("jobs.json");
    std::fs::write(&checkpoint, include_str!("samples/jobs-v1.json")).unwrap();
    let provider = Arc::new(Stalling::default());
    let pool = Pool::with_provider(setup(home.path()), provider.clone());
    let jobs = Jobs::new(pool.clone());
    let shut_down = async {
        provider.is_opening.notified().await;
        jobs.shutdown().await;
        pool.shutdown().await;
    };
    let (listed, ()) = in_time(async { tokio::join!(jobs.list("default", "main"), shut_down) }).await;
    assert_eq!(listed[0].end(), Some(JobEnd::Lost));
    assert!(std::fs::read_to_string(checkpoint).unwrap().contains(listed[0].id()));
}

/// Runs bash on this machine as if it were another, and can refuse the scripts that kill.
#[derive(Clone)]
struct Reluctant {
    local: Arc<dyn Provider>,
    refuses_kills: Arc<AtomicBool>,
}

struct ReluctantBackend {
    local: Arc<dyn Backend>,
    refuses_kills: Arc<AtomicBool>,
}

#[async_trait]
impl Provider for Reluctant {
    fn place(&self) -> String {
        "reluctant".into()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with(Capability::Stdin)
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        let local = self.local.open(spec, progress).await?;
        Ok(Arc::new(ReluctantBackend { local, refuses_kills: Arc::clone(&self.refuses_kills) }))
    }
}

#[async_trait]
impl Backend for ReluctantBackend {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        if request.role == Role::Reaper && self.refuses_kills.load(Ordering::SeqCst) {
            return Err(Error::Unavailable("no process can start".into()));
        }
        self.local.spawn(request).await
    }

    async fn close(&self) -> Result<(), Error> {
        self.local.close().await
    }
}

#[tokio::test]
async fn a_kill_that_fails_says_so_and_can_be_repeated() {
    let home = tempfile::tempdir().unwrap();
    let local = Arc::clone(Pool::new(setup(home.path())).unwrap().provider());
    let provider = Reluctant { local, refuses_kills: Arc::default() };
    let pool = Pool::with_provider(setup(home.path()), Arc::new(provider.clone()));
    let jobs = Jobs::new(pool.clone());
    let job = jobs.start("default", "main", Script::new("sleep 120 & echo $!; wait")).await.unwrap();
    assert!(in_time(job.wait_for_text("\n")).await);
    let sleeper = format!("ps -o stat= -p {} | grep -vc Z", job.read_new().text.trim());
    let shell = pool.shell("default", "main").await.unwrap();
    assert_eq!(shell.execute(Script::new(&sleeper)).await.unwrap().output, "1");

    provider.refuses_kills.store(true, Ordering::SeqCst);
    assert_eq!(in_time(job.kill()).await.unwrap_err().kind(), ErrorKind::KillFailed);
    assert_eq!(job.end(), Some(JobEnd::KillFailed));
    provider.refuses_kills.store(false, Ordering::SeqCst);
    in_time(job.kill()).await.unwrap();
    assert_eq!(shell.execute(Script::new(&sleeper)).await.unwrap().output, "0");
    jobs.shutdown().await;
    pool.shutdown().await;
}
