//! What a backend can do, and how its commands relate to this machine.

/// One fact about a backend. Ask for it with [`Capabilities::has`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// The backend takes [`Stdin::Stream`](crate::Stdin::Stream). Every backend takes bytes that are known in advance.
    Stdin,
    /// The backend can run a script on a terminal.
    Pty,
    /// The backend has no bind mounts, so host folders are copied to it.
    FileSync,
    /// The backend's sandboxes start from an image, so a workspace can choose one.
    Images,
    /// Commands see this machine's files, under the same paths.
    HostFiles,
    /// Commands start with this process's variables, so its credentials have to be withheld from them.
    HostVariables,
    /// Commands can connect to a Unix socket that this process listens on.
    HostSockets,
    /// Commands are joined to this process by plain pipes. Giving one a stdin costs nothing, and the end of that
    /// input proves that this process has died, where a network might only have failed.
    HostPipes,
    /// Commands run in sessions of their own, in this process's PID namespace and as its user, so this process finds
    /// and signals them itself. No other fact implies this one: with ids from another namespace, the wrong processes
    /// would be killed.
    HostProcesses,
    /// Commands cannot change this machine, so a dangerous one needs no approval.
    ProtectsHost,
    /// The sandbox was made for toolyard and is nobody's own machine. Its starting directory is created when
    /// missing, and survivors do not keep it from being reclaimed.
    OwnSandbox,
    /// The sandbox is reached through separate requests, so a script's input does not end when this process dies.
    /// The crash watchdog is then sent a heartbeat, and goes by its absence.
    NeedsHeartbeat,
    /// The backend mounts [`Setup::project`](crate::Setup::project), if there is one, at the path that it has on this
    /// machine.
    MountsProject,
    /// Commands run on this machine under rules, and all of them end with this process. With
    /// [`Capability::HostFiles`] they see the project as this process does, but other paths may be read-only, hidden or
    /// private. So this process must not open a path in their stead.
    Confined,
}

/// What a backend can do. Callers ask this, never the backend's name.
///
/// ```
/// use toolyard_environments::{Capabilities, Capability};
///
/// // Commands run on this machine, in a jail that has no sockets.
/// let jail = Capabilities::default().on_host().with(Capability::ProtectsHost).without(Capability::HostSockets);
/// assert!(jail.has(Capability::HostFiles) && !jail.has(Capability::HostSockets));
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// The backend has [`Capability::Stdin`].
    pub stdin: bool,
    /// The backend has [`Capability::Pty`].
    pub pty: bool,
    /// Commands run on this machine and see its files. This implies [`Capability::HostFiles`],
    /// [`Capability::HostVariables`], [`Capability::HostSockets`] and [`Capability::HostPipes`].
    pub host: bool,
    /// Commands run in a sandbox that has no writable host folder mounted. This implies
    /// [`Capability::ProtectsHost`] and, unless `host` is set too, [`Capability::OwnSandbox`].
    pub isolated: bool,
    /// The backend has [`Capability::FileSync`].
    pub file_sync: bool,
    /// The backend has [`Capability::Images`].
    pub images: bool,
    /// What [`Capabilities::with`] and [`Capabilities::without`] said of the facts that have no field, by position in
    /// [`Capability`]. A statement overrules what `host` and `isolated` imply.
    pub(crate) stated: [Option<bool>; CAPABILITY_COUNT],
}

const CAPABILITY_COUNT: usize = Capability::Confined as usize + 1;

impl Capabilities {
    /// Whether the fact holds for the backend.
    pub fn has(self, capability: Capability) -> bool {
        let implied = match capability {
            Capability::Stdin => self.stdin,
            Capability::Pty => self.pty,
            Capability::FileSync => self.file_sync,
            Capability::Images => self.images,
            Capability::HostFiles | Capability::HostVariables | Capability::HostSockets | Capability::HostPipes => {
                self.host
            }
            Capability::HostProcesses
            | Capability::NeedsHeartbeat
            | Capability::MountsProject
            | Capability::Confined => false,
            Capability::ProtectsHost => self.isolated,
            Capability::OwnSandbox => self.isolated && !self.host,
        };
        self.stated[capability as usize].unwrap_or(implied)
    }

    /// States that the fact holds.
    #[must_use]
    pub fn with(mut self, capability: Capability) -> Self {
        self.state(capability, true);
        self
    }

    /// States that the fact does not hold, even if `host` or `isolated` implies it.
    #[must_use]
    pub fn without(mut self, capability: Capability) -> Self {
        self.state(capability, false);
        self
    }

    /// Sets [`host`](Self::host): commands run on this machine.
    #[must_use]
    pub fn on_host(self) -> Self {
        Self { host: true, ..self }
    }

    /// Sets [`isolated`](Self::isolated): commands run in a sandbox that cannot write to this machine.
    #[must_use]
    pub fn in_isolation(self) -> Self {
        Self { isolated: true, ..self }
    }

    fn state(&mut self, capability: Capability, holds: bool) {
        match capability {
            Capability::Stdin => self.stdin = holds,
            Capability::Pty => self.pty = holds,
            Capability::FileSync => self.file_sync = holds,
            Capability::Images => self.images = holds,
            _ => self.stated[capability as usize] = Some(holds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Capability::*;
    use super::*;

    fn facts(capabilities: Capabilities) -> Vec<Capability> {
        let all = [Stdin, HostFiles, HostVariables, HostSockets, HostPipes, HostProcesses, ProtectsHost, OwnSandbox];
        all.into_iter().filter(|capability| capabilities.has(*capability)).collect()
    }

    #[test]
    fn the_two_summary_fields_imply_facts_that_a_statement_overrules() {
        let host = Capabilities { host: true, ..Capabilities::default() };
        assert_eq!(facts(host), [HostFiles, HostVariables, HostSockets, HostPipes]);

        let container = Capabilities { isolated: true, ..Capabilities::default() };
        assert_eq!(facts(container), [ProtectsHost, OwnSandbox]);

        let jail = host.with(Stdin).with(ProtectsHost).without(HostSockets);
        assert_eq!(facts(jail), [Stdin, HostFiles, HostVariables, HostPipes, ProtectsHost]);
        assert!(jail.stdin);
    }
}
