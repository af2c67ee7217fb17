//! The SSH backend: a few connections to one host, each carrying several channels.

mod connection;
mod credentials;
mod host_key;
mod known_hosts;
mod login;
mod process;
mod relay;
mod target;
mod tokens;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use self::connection::{Connection, Program, Refusal};
use self::process::RemoteProcess;
use self::target::{Client, Destination};
use crate::{
    Backend, Capabilities, Capability, ChannelKind, Error, Launcher, Process, Progress, Provider, SandboxSpec, Setup,
    Transport,
};

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    Ok(Arc::new(Ssh { setup: Arc::clone(setup), connections: Arc::default(), queue: Arc::default() }))
}

#[derive(Clone)]
struct Ssh {
    setup: Arc<Setup>,
    /// This is locked while a channel opens. That also allows one handshake at a time, since sshd drops a crowd.
    connections: Arc<Mutex<Vec<Arc<Connection>>>>,
    /// Scripts wait here for their turn to open a channel, so that only one of them ever waits for `connections`.
    queue: Arc<Mutex<()>>,
}

impl Ssh {
    async fn connect(&self) -> Result<Arc<Connection>, Error> {
        let setup = &self.setup;
        let settings = &setup.settings;
        let Some(host) = settings.ssh_host.as_deref().map(str::trim).filter(|host| !host.is_empty()) else {
            return Err(Error::Unavailable(
                "The ssh backend needs a host. Set TERMINAL_SSH_HOST to a name or an alias from your SSH config."
                    .into(),
            ));
        };
        let config = settings.ssh_config.as_ref().map(|file| setup.host_path(file));
        let client = Client { config, variables: setup.variables.clone() };
        let key = settings.ssh_key.as_ref().map(|file| setup.host_path(file));
        let destination = Destination { host, user: settings.ssh_user.as_deref(), port: settings.ssh_port, key };
        let target = client.resolve(destination).await.map_err(|reason| self.unusable(&reason))?;
        Connection::open(client, target).await.map(Arc::new).map_err(|reason| self.unusable(&reason))
    }

    /// Starts a command on a connection that has room for it, or on a new one.
    async fn open_channel(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let program = Program { command_line: command_line(command), kind };
        let mut connections = self.connections.lock().await;
        connections.retain(|connection| connection.is_alive());
        for connection in connections.iter() {
            if let Some(process) = self.start(connection, &program).await? {
                return Ok(process);
            }
        }
        let connection = self.connect().await?;
        let process = self.start(&connection, &program).await?;
        connections.push(connection);
        process.ok_or_else(|| self.unusable("the server accepts the login but runs no commands"))
    }

    fn unusable(&self, reason: &str) -> Error {
        Error::Unavailable(format!("Cannot use {}: {}.", self.place(), reason.trim_end_matches('.')))
    }

    /// Starts the program, or returns `None` if it certainly did not start and another connection may do.
    async fn start(&self, connection: &Arc<Connection>, program: &Program) -> Result<Option<Box<dyn Process>>, Error> {
        match connection.start(program.clone()).await {
            Ok(started) => match RemoteProcess::new(started, Arc::clone(connection)) {
                Ok(process) => Ok(Some(Box::new(process))),
                Err(cause) => Err(Error::Lost(cause.to_string())),
            },
            Err(Refusal::Full | Refusal::Lost) => Ok(None),
            Err(Refusal::Failed(reason)) if program.kind == ChannelKind::Pty => Err(Error::Lost(reason)),
            // On pipes it is a launcher, which does nothing until it is given a script.
            Err(Refusal::Failed(reason)) => {
                tracing::debug!("an SSH channel failed to start: {reason}");
                Ok(None)
            }
        }
    }
}

#[async_trait]
impl Provider for Ssh {
    fn place(&self) -> String {
        let settings = &self.setup.settings;
        let user = settings.ssh_user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let port = settings.ssh_port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("ssh://{user}{}{port}", settings.ssh_host.as_deref().unwrap_or_default())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with(Capability::Stdin).with(Capability::Pty).with(Capability::FileSync)
    }

    /// Logs in, and keeps the connection for the first command.
    async fn probe(&self) -> Result<(), Error> {
        let mut connections = self.connections.lock().await;
        connections.retain(|connection| connection.is_alive());
        if connections.is_empty() {
            connections.push(self.connect().await?);
        }
        Ok(())
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        Ok(Arc::new(Launcher::new(self.clone())))
    }
}

#[async_trait]
impl Transport for Ssh {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let _turn = self.queue.lock().await;
        self.open_channel(command, kind).await
    }

    /// Passes the queue. After a cut every script wants a channel at once, and the watchdog's replacement must not wait
    /// for them all: the old watchdog would take the host for dead, and kill the scripts that have started since.
    async fn open_if_running(&self, command: &[&str]) -> Result<Box<dyn Process>, Error> {
        self.open_channel(command, ChannelKind::Pipes).await
    }

    /// Forgets the connections. Each lasts for as long as it has a channel, so another task loses none.
    async fn close(&self) -> Result<(), Error> {
        self.connections.lock().await.clear();
        Ok(())
    }
}

/// Quotes the words so that sh, zsh, fish and csh, any of which may be the login shell, read them alike.
fn command_line(words: &[&str]) -> String {
    let mut line = String::from("exec");
    for word in words {
        line.push_str(" '");
        for letter in word.chars() {
            match letter {
                '\'' | '\\' | '!' => line.extend(['\'', '\\', letter, '\'']),
                _ => line.push(letter),
            }
        }
        line.push('\'');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_shell_passes_words_on_unchanged() {
        let line = command_line(&["printf", "<%s>", r#"it's "$HOME" `x` \ !! *"#, ""]);
        let output = std::process::Command::new("sh").args(["-c", &line]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), r#"<it's "$HOME" `x` \ !! *><>"#);
    }
}
