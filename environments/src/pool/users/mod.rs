//! Acting as one of a sandbox's users.
//!
//! Each user gets an environment of their own: channels, a login, a reaper and a watchdog. That costs one opening, and
//! after it their commands are as quick as any. It also means that whoever kills a process has the right to, which a
//! container's root does not have over other users.

mod account;
mod default_user;

use std::sync::Arc;

use self::account::Account;
pub(super) use self::default_user::with_default_user;
use super::environment::Lease;
use super::opening::Opener;
use super::start::crashed;
use crate::{Error, ErrorKind, SandboxSpec, Setup, Shell};

/// Each further user keeps a dozen processes in the sandbox.
const MAX_OTHER_USERS: usize = 16;

impl Shell {
    /// Returns a shell in the state at login, which is the named user's or else this shell's.
    ///
    /// Another user's shell starts in `/`. It does not keep the sandbox open, so hold this shell while using it.
    pub(crate) async fn fresh_as(&self, user: Option<&str>) -> Result<Self, Error> {
        let Some(user) = user else { return Ok(Self::for_upkeep(self.lease.clone())) };
        let looked_up = Account::look_up(&*self.lease.backend, user, None).await;
        let account = looked_up.inspect_err(|cause| self.lease.note_told(cause))?;
        if account.is_current {
            return Ok(Self::for_upkeep(self.lease.clone()));
        }
        // A task does the opening, so that a caller who gives up leaves no half-made environment.
        let opening = tokio::spawn(lease_for(self.lease.clone(), account));
        opening.await.unwrap_or_else(|panic| Err(crashed(&panic))).map(Self::for_upkeep)
    }
}

/// Returns a lease on the account's environment in the sandbox of `main`, and opens it if this is its first use.
async fn lease_for(main: Lease, account: Account) -> Result<Lease, Error> {
    let mut others = main.other_users.lock().await;
    if main.closing.is_cancelled() {
        return Err(Error::environment_closed());
    }
    if let Some(environment) = others.get(&account.key()) {
        return Ok(Lease::new(Arc::clone(environment)));
    }
    if others.len() >= MAX_OTHER_USERS {
        let message = format!("A sandbox serves at most {MAX_OTHER_USERS} other users. Open another workspace.");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let backend = account.backend_in(&*main.backend)?;
    // The main environment looks after the project and the starting directory.
    let setup = Arc::new(Setup { project: None, ..Setup::clone(&main.setup) });
    let spec = SandboxSpec { directory: Some("/".into()), ..main.spec.clone() };
    let opened = Opener::new(main.capabilities, setup).open(backend, &spec, &main.closing).await;
    let lease = opened.map_err(|failure| account.explain(failure))?;
    others.insert(account.key(), lease.environment());
    Ok(lease)
}
