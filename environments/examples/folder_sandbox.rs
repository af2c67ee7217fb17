//! A backend of one's own, built with the sandbox kit: each task's "container" is a scratch folder.
//!
//! It has a name, `folders`, and a settings table, `[terminal.backends.folders]`. The kit shares a task's folder
//! between processes, removes it when the last one leaves, and reports it if it is lost.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolyard_environments::sandbox::{Container, Opening, Outage, RestartLoss, Tenancy, attach, slug};
use toolyard_environments::{
    Backend, Backends, Capabilities, Capability, ChannelKind, ChildProcess, Error, Pool, Process, Progress, Provider,
    Retention, SandboxSpec, Script, Settings, Setup, async_trait,
};

const NAME: &str = "folders";

/// The table `[terminal.backends.folders]`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct FolderSettings {
    /// Where the tasks' folders are made.
    root: PathBuf,
}

/// The provider, which makes the sandboxes.
struct Folders {
    root: PathBuf,
}

/// One task's sandbox.
struct Folder {
    files: PathBuf,
    locks: PathBuf,
}

fn unavailable(cause: std::io::Error) -> Error {
    Error::Unavailable(format!("The task's folder cannot be used: {cause}")).with_source(cause)
}

#[async_trait]
impl Provider for Folders {
    fn place(&self) -> String {
        format!("{NAME} in {}", self.root.display())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with(Capability::Stdin).with(Capability::Pty)
    }

    fn retention(&self, _: &SandboxSpec) -> Retention {
        Retention::Lost
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        self.start(spec, &Opening::new(progress)).await
    }

    async fn start(&self, spec: &SandboxSpec, opening: &Opening) -> Result<Arc<dyn Backend>, Error> {
        let name = slug(&spec.task);
        attach(Folder { files: self.root.join(&name), locks: self.root.join(".locks").join(name) }, opening).await
    }
}

#[async_trait]
impl Container for Folder {
    fn lock_folder(&self) -> &Path {
        &self.locks
    }

    async fn ensure_running(&self, _: Tenancy, opening: &Opening) -> Result<(), Error> {
        opening.commit()?;
        tokio::fs::create_dir_all(&self.files).await.map_err(unavailable)
    }

    async fn exec(&self, words: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let mut command = tokio::process::Command::new("env");
        command.args(words).current_dir(&self.files).env("HOME", &self.files);
        Ok(Box::new(ChildProcess::spawn(command, kind).map_err(unavailable)?))
    }

    async fn release(&self) -> Result<(), Error> {
        tokio::fs::remove_dir_all(&self.files).await.map_err(unavailable)
    }

    fn restart_loss(&self) -> RestartLoss {
        RestartLoss::AllFiles
    }

    async fn outage(&self) -> Option<Outage> {
        (!self.files.exists()).then_some(Outage::Removed)
    }
}

/// Makes a pool as a program would whose `config.toml` says `backend = "folders"`.
fn pool(home: &Path) -> Result<Pool, Box<dyn std::error::Error>> {
    let mut backends = Backends::default();
    backends.add(NAME, |setup| {
        let FolderSettings { root } = setup.backend_settings(NAME)?;
        Ok(Arc::new(Folders { root: setup.host_path(root) }))
    });
    let terminal = serde_json::json!({"backend": NAME, "backends": {NAME: {"root": home.join("tasks")}}});
    let settings: Settings = serde_json::from_value(terminal)?;
    Ok(Pool::with_backends(Setup::new(settings, home, Default::default()), backends)?)
}

async fn run(pool: &Pool, task: &str, command: &str) -> Result<String, Error> {
    let shell = pool.shell(task, "main").await?;
    Ok(shell.execute(Script::new(command)).await?.output)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let home = tempfile::tempdir()?;
    let pool = pool(home.path())?;
    for task in ["first", "second"] {
        pool.open_workspace(SandboxSpec::new(task)).await?;
        println!("{}", run(&pool, task, "echo my folder is ${PWD##*/}").await?);
        pool.close_workspace(task).await;
    }
    pool.shutdown().await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_folder_is_shared_until_its_last_holder_leaves() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("tasks/default");
        let first = pool(home.path()).unwrap();
        let second = pool(home.path()).unwrap();
        run(&first, "default", "echo shared >note").await.unwrap();
        assert_eq!(run(&second, "default", "cat note").await.unwrap(), "shared");
        first.shutdown().await;
        assert!(folder.join("note").exists());
        second.shutdown().await;
        assert!(!folder.exists());
    }
}
