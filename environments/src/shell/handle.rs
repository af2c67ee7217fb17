//! The [`Shell`]: one agent's view of an environment, and the ways to start a script in it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::pool::environment::{CloseDelay, Lease};
use crate::pool::project::path_in_copy;
use crate::shell::path::resolve;
use crate::shell::script::Way;
use crate::shell::state::ShellState;
use crate::shell::state::wrapper::{self, Start, Wrapper};
use crate::{Capabilities, Capability, Error, RawOutput, Role, Running, Script, compact_script, quote};

/// The timeout of the small scripts that tidy up after a command.
pub(crate) const CHORE_DEADLINE: Duration = Duration::from_secs(30);
const DEFAULT_MAX_OUTPUT: usize = 64 << 20;
const PRIVATE_FOLDER: &str = include_str!("private_folder.sh");

/// A variable's name and its value, which needs no quoting.
pub(crate) type Export = (&'static str, &'static str);

/// An agent's state, shared by all its shells. A command takes the inner `Arc` as its unchanging starting point.
pub(crate) type SharedState = Arc<Mutex<Arc<ShellState>>>;

/// An agent's directory, exports, functions and aliases, in an environment that is not reclaimed while this is held.
#[derive(Clone)]
pub struct Shell {
    pub(crate) lease: Lease,
    pub(crate) state: SharedState,
}

impl Shell {
    /// Makes a shell that is no agent's, with the state at login.
    pub(crate) fn for_upkeep(lease: Lease) -> Self {
        let state = Arc::new(Mutex::new(Arc::clone(&lease.login().state)));
        Self { lease, state }
    }

    /// Starts a script in the agent's directory and state, with exact bytes and stderr apart. Its changes are not kept.
    pub async fn start(&self, mut script: Script) -> Result<Running, Error> {
        script.fit_to(Way::Start);
        let source = self.borrowing(&script)?;
        Running::start(self.lease.clone(), &source, script).await
    }

    /// Runs a raw script to its end. A raw script has none of the user's aliases, functions or `PATH`, and runs in the
    /// C locale and in no particular directory. If this process is killed, the script is left to finish.
    pub async fn raw(&self, mut script: Script) -> Result<RawOutput, Error> {
        script.fit_to(Way::Raw);
        let max_bytes = script.max_output.take().unwrap_or(DEFAULT_MAX_OUTPUT);
        script.spared = true;
        self.start_raw(script).await?.collect(max_bytes).await
    }

    /// Starts a raw script, as [`Shell::raw`] describes one, for output that is read as it arrives. It may never end by
    /// itself, so it is ended if this process is killed.
    pub async fn start_raw(&self, mut script: Script) -> Result<Running, Error> {
        script.fit_to(Way::StartRaw);
        script.role.get_or_insert(Role::Tool);
        let source = wrapper::raw(&script.source, &self.current_state());
        Running::start(self.lease.clone(), &source, script).await
    }

    /// Makes a close of the environment wait, for up to five minutes, until the returned guard is dropped. Meanwhile
    /// [`Shell::raw`] scripts start and run as usual, so that a write that has begun can finish or be undone.
    /// It fails once the environment has begun to close.
    pub fn delay_close(&self) -> Result<CloseDelay, Error> {
        self.lease.delay_close()
    }

    /// The current directory.
    pub fn directory(&self) -> String {
        String::from_utf8_lossy(self.current_state().directory()).into_owned()
    }

    /// Makes a path absolute as the shell would: `~` is the home directory. Links and `..` stay as they are.
    ///
    /// Where the sandbox has a copy of the project, a path inside the host's folder means the same place in the copy.
    pub fn resolve(&self, path: &str) -> String {
        if let (Some(project), Some(copy)) = (&self.lease.setup.project, self.project())
            && let Some(in_copy) = path_in_copy(path, project, copy)
        {
            return in_copy;
        }
        resolve(path, &self.directory(), self.home())
    }

    /// The project's folder as this sandbox names it: the host's own path, or that of a copy.
    pub fn project(&self) -> Option<&str> {
        self.lease.login().project.as_deref()
    }

    /// Tells this opening of the sandbox from every other one, earlier or later, of any task.
    #[doc(hidden)]
    pub fn opening_id(&self) -> &str {
        &self.lease.login().id
    }

    /// The value of an exported variable.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.current_state().variable(name)
    }

    /// The names of the variables that carry over from command to command.
    pub fn variable_names(&self) -> Vec<String> {
        self.current_state().variable_names().map(str::to_owned).collect()
    }

    /// The home directory at login.
    pub fn home(&self) -> &str {
        &self.lease.login().home
    }

    /// The temporary directory at login.
    pub fn temp_dir(&self) -> &str {
        &self.lease.login().temp_dir
    }

    /// `PATH` at login, whatever commands have done to it since.
    pub fn login_path(&self) -> &str {
        &self.lease.login().path
    }

    /// Names the filesystem: two shells with the same id see the same files.
    pub fn environment_id(&self) -> &str {
        if self.capabilities().has(Capability::HostFiles) { "" } else { &self.lease.spec.task }
    }

    /// What the backend can do.
    pub fn capabilities(&self) -> Capabilities {
        self.lease.capabilities
    }

    /// Bash that runs the script in the agent's directory and state, and reports none of its changes.
    pub(crate) fn borrowing(&self, script: &Script) -> Result<String, Error> {
        let start = Start::In(&self.start_directory(script)?);
        let state = &self.current_state();
        let fresh = &self.lease.login().fresh;
        Ok(Wrapper { command: &script.source, prelude: &script.prelude, state, fresh, start }.borrowing())
    }

    /// The directory that the script would start in: its workdir, or else the shell's.
    pub(crate) fn start_directory(&self, script: &Script) -> Result<Vec<u8>, Error> {
        match self.workdir_of(script)? {
            Some(workdir) => Ok(workdir.into_bytes()),
            None => Ok(self.current_state().directory().to_vec()),
        }
    }

    /// Exports those of the defaults that the agent has not set, for this script alone.
    pub(crate) fn lend(&self, script: &mut Script, defaults: &[Export]) {
        for (name, value) in defaults {
            if self.variable(name).is_none() {
                script.prelude += &format!("builtin export {name}={value}; ");
            }
        }
    }

    /// Bash that sets `folder` to a folder that only this user can enter, or exits. `kind` is a plain word that says
    /// what the folder holds, such as `jobs`.
    pub(crate) fn private_folder(&self, kind: &str) -> String {
        let preferred = match std::path::absolute(&self.lease.setup.home) {
            Ok(home) if self.capabilities().has(Capability::HostFiles) => {
                home.join(kind).to_string_lossy().into_owned()
            }
            _ => self.resolve(&format!("~/.cache/toolyard/{kind}")),
        };
        let fallback = format!("{}/toolyard-{kind}-$EUID", quote(self.temp_dir()));
        format!("{}choose_private_folder {} {fallback}; ", compact_script(PRIVATE_FOLDER), quote(preferred))
    }

    /// Gives the agent the directory, exports, functions and aliases of a new shell.
    pub(crate) fn reset(&self) {
        *self.state.lock() = Arc::clone(&self.lease.login().state);
    }

    /// The agent's state at this moment. Later commands do not change the returned value.
    pub(crate) fn current_state(&self) -> Arc<ShellState> {
        Arc::clone(&self.state.lock())
    }

    /// The script's workdir as an absolute path, if it has one.
    pub(crate) fn workdir_of(&self, script: &Script) -> Result<Option<String>, Error> {
        let workdir = script.workdir.as_deref().unwrap_or_default();
        check_for_nul(&script.source, workdir).map_err(|refusal| Error::Unavailable(refusal.into()))?;
        Ok((!workdir.is_empty()).then(|| self.resolve(workdir)))
    }
}

/// Refuses a command or a workdir that holds a NUL, since bash would silently use only the part before it.
pub(crate) fn check_for_nul(command: &str, workdir: &str) -> Result<(), &'static str> {
    if command.contains('\0') || workdir.contains('\0') {
        return Err("A command or workdir cannot hold a NUL character; use printf '\\0'.");
    }
    Ok(())
}

impl fmt::Debug for Shell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Shell").field("task", &self.lease.spec.task).finish_non_exhaustive()
    }
}
