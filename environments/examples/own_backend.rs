//! A backend of one's own, with no other part of toolyard: commands run at low priority, through `nice`.
//! Any program that runs a command elsewhere and passes its pipes on fits here, such as `kubectl exec -i POD --`.

use std::sync::Arc;

use toolyard_environments::{
    Backend, Capabilities, ChannelKind, ChildProcess, Error, Launcher, Pool, Process, Progress, Provider, SandboxSpec,
    Script, Settings, Setup, Transport, async_trait,
};

struct Nice;

#[async_trait]
impl Transport for Nice {
    async fn open(&self, words: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let mut command = tokio::process::Command::new("nice");
        command.args(["-n", "19"]).args(words);
        let child = ChildProcess::spawn(command, kind).map_err(|cause| Error::Unavailable(format!("nice: {cause}")))?;
        Ok(Box::new(child))
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[async_trait]
impl Provider for Nice {
    fn place(&self) -> String {
        "nice".into()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        (capabilities.stdin, capabilities.pty, capabilities.host) = (true, true, true);
        capabilities
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        Ok(Arc::new(Launcher::new(Self)))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let home = tempfile::tempdir()?;
    let pool = Pool::with_provider(Setup::new(Settings::default(), home.path(), Default::default()), Arc::new(Nice));
    let shell = pool.shell("default", "main").await?;
    shell.execute(Script::new("cd /usr && export LEVEL=$(nice)")).await?;
    println!("{}", shell.execute(Script::new("echo niceness $LEVEL in $PWD")).await?.output);
    pool.shutdown().await;
    Ok(())
}
