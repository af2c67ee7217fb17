//! Finds out who a user's name or number stands for in a sandbox.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::backend::user::SWITCH_REFUSED;
use crate::shell::state::wrapper::STANDARD_PATH;
use crate::{Backend, Error, ErrorKind, Event, Role, SpawnRequest, compact_script, quote};

const LOOK_UP: &str = include_str!("look_up.sh");
/// This includes opening a channel, which may restart the sandbox.
const LOOK_UP_DEADLINE: Duration = Duration::from_secs(180);
const MAX_ANSWER_BYTES: usize = 64 << 10;

/// A user of a sandbox, as it was when it was looked up.
pub(super) struct Account {
    /// What the caller called the user.
    name: String,
    uid: u32,
    groups: String,
    /// `None` if the user has no home folder.
    pub(super) home: Option<String>,
    /// Whether the backend that was asked runs its scripts as this user anyway.
    pub(super) is_current: bool,
}

impl Account {
    /// Asks the sandbox. A `directory` that is missing is made, and given to the user.
    pub(super) async fn look_up(backend: &dyn Backend, user: &str, directory: Option<&str>) -> Result<Self, Error> {
        if user.is_empty() || user.contains(['\0', ':']) {
            let message = format!("{user:?} is not a user. Give an account's name or its number.");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let script = format!(
            "PATH={STANDARD_PATH}:$PATH user={} directory={}\n{}",
            quote(user),
            quote(directory.unwrap_or_default()),
            compact_script(LOOK_UP)
        );
        let silent = || Error::Unavailable(format!("The sandbox did not say who the user {user} is. Nothing was run."));
        let answer = timeout(LOOK_UP_DEADLINE, output_of(backend, script)).await.map_err(|_| silent())??;
        let [current_uid, uid, groups, home] = answer.lines().collect::<Vec<_>>()[..] else { return Err(silent()) };
        let Ok(number) = uid.parse() else {
            let message = format!("The sandbox has no user named {user}. Name one that its image has, or a number.");
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        Ok(Self {
            name: user.to_owned(),
            uid: number,
            groups: groups.to_owned(),
            home: (!home.is_empty()).then(|| home.to_owned()),
            is_current: current_uid == uid,
        })
    }

    /// Tells accounts apart. It changes if a command has changed the account, whose shells then have to log in anew.
    pub(super) fn key(&self) -> String {
        format!("{} {} {:?}", self.uid, self.groups, self.home)
    }

    /// Returns a backend that acts as this user in the sandbox of `backend`.
    pub(super) fn backend_in(&self, backend: &dyn Backend) -> Result<Arc<dyn Backend>, Error> {
        backend.as_user(self.uid).ok_or_else(|| self.unsupported("it runs everything as one user"))
    }

    /// Says so if a channel failed to open because the sandbox does not allow a switch of users.
    pub(super) fn explain(&self, failure: Error) -> Error {
        if failure.to_string().contains(SWITCH_REFUSED) {
            return self.unsupported("that takes a sandbox whose root may switch users");
        }
        failure
    }

    fn unsupported(&self, reason: &str) -> Error {
        let message = format!("This backend cannot act as the user {}: {reason}. Leave `user` out.", self.name);
        Error::new(ErrorKind::Unsupported, message)
    }
}

/// Runs a script that ends by itself on a backend that may have no environment yet, and returns its stdout.
pub(super) async fn output_of(backend: &dyn Backend, script: String) -> Result<String, Error> {
    let mut process = backend.spawn(SpawnRequest::new(script).with_role(Role::Tool)).await?;
    let mut stdout = Vec::new();
    loop {
        match process.next().await? {
            Event::Stdout(bytes) if stdout.len() < MAX_ANSWER_BYTES => stdout.extend_from_slice(&bytes),
            Event::Stdout(_) | Event::Stderr(_) => {}
            Event::Exit(_) => return Ok(String::from_utf8_lossy(&stdout).into_owned()),
        }
    }
}
