//! Asking a person before something risky happens.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use crate::site::{SharedSite, Site};

/// A question for a person.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The id of the agent that asks.
    pub agent: String,
    /// The command, or the edit, as it should be shown.
    pub action: String,
    /// Why it needs approval.
    pub reason: String,
    /// The class of action that a lasting answer covers.
    pub key: String,
}

impl ApprovalRequest {
    /// Makes a request.
    pub fn new(agent: &str, action: &str, reason: &str, key: &str) -> Self {
        Self { agent: agent.into(), action: action.into(), reason: reason.into(), key: key.into() }
    }
}

/// A person's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Allow this one action.
    Once,
    /// Allow this class of action until the runtime ends. For a deletion or a host, allow those paths or that host.
    Session,
    /// Allow the same as [`Session`](Self::Session) does, from now on.
    Always,
    /// Refuse.
    Deny,
    /// Nobody could be asked. The action is refused.
    Unanswered,
}

/// A way to reach a person. The caller sets the deadline, and drops the future when it passes.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Asks, and waits for the answer.
    async fn approve(&self, request: &ApprovalRequest) -> Decision;
}

/// A shell command that is about to run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandCheck {
    /// The bash source.
    pub command: String,
    /// The absolute directory it starts in.
    pub directory: String,
    /// The home directory where it runs.
    pub home: String,
    /// The temporary directory where it runs.
    pub temp_dir: String,
    /// Exported variables that it starts with. Any that is left out counts as unknown.
    pub variables: BTreeMap<String, String>,
    /// Whether it runs in a sandbox that has no host folder mounted.
    pub isolated: bool,
    /// The only folders of the user's that it can change, if it is confined. A confined command also cannot reach the
    /// processes, services and devices of the machine.
    pub writable_folders: Option<Vec<String>>,
    /// Whether it can reach no other machine without a person's approval.
    pub offline: bool,
    site: Option<SharedSite>,
}

impl CommandCheck {
    /// Describes a command that runs outside any sandbox, in a place of which nothing is known yet.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    /// Sets the absolute directory that the command starts in.
    #[must_use]
    pub fn in_directory(self, directory: impl Into<String>) -> Self {
        Self { directory: directory.into(), ..self }
    }

    /// Sets the home directory where the command runs.
    #[must_use]
    pub fn with_home(self, home: impl Into<String>) -> Self {
        Self { home: home.into(), ..self }
    }

    /// Sets the temporary directory where the command runs.
    #[must_use]
    pub fn with_temp_dir(self, temp_dir: impl Into<String>) -> Self {
        Self { temp_dir: temp_dir.into(), ..self }
    }

    /// Sets the exported variables that the command starts with.
    #[must_use]
    pub fn with_variables(self, variables: BTreeMap<String, String>) -> Self {
        Self { variables, ..self }
    }

    /// Sets whether the command runs in a sandbox that has no host folder mounted.
    #[must_use]
    pub fn with_isolation(self, isolated: bool) -> Self {
        Self { isolated, ..self }
    }

    /// Says that the command is confined, and can change only what is in these absolute folders.
    #[must_use]
    pub fn confined_to(self, writable_folders: Vec<String>) -> Self {
        Self { writable_folders: Some(writable_folders), ..self }
    }

    /// Sets whether the command can reach no other machine without a person's approval.
    #[must_use]
    pub fn with_offline(self, offline: bool) -> Self {
        Self { offline, ..self }
    }

    /// Lets the guard look at the files that the command would see.
    #[doc(hidden)]
    #[must_use]
    pub fn at_site(self, site: Arc<dyn Site>) -> Self {
        Self { site: Some(SharedSite(site)), ..self }
    }

    /// The files that the command would see, if the guard can look at them.
    #[doc(hidden)]
    pub fn site(&self) -> Option<&dyn Site> {
        self.site.as_ref().map(|site| site.0.as_ref())
    }
}

/// The outcome of one approval that a call needed, as an observer is told it. Its texts have their secrets masked.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Approval {
    /// Whether a command or an edit needed it.
    pub subject: ApprovalSubject,
    /// The command, or the edit, as a person would be shown it.
    pub action: String,
    /// Whether the action was allowed.
    pub granted: bool,
    /// What the person answered. There is none if a rule, a mode or an earlier answer decided.
    pub answer: Option<Decision>,
    /// Why the action was allowed or refused.
    pub explanation: String,
}

/// What an [`Approval`] was needed for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApprovalSubject {
    /// A shell command.
    Command,
    /// A call that changes files.
    Edit,
    /// A connection to a host that is not on a sandbox's list.
    Host,
}

impl Approval {
    /// Starts the record of a command's approval, which is not yet granted.
    pub(crate) fn of_command(command: &str) -> Self {
        Self::pending(ApprovalSubject::Command, command)
    }

    /// Starts the record of a connection's approval, which is not yet granted.
    pub(crate) fn of_host(host: &str) -> Self {
        Self::pending(ApprovalSubject::Host, host)
    }

    /// Starts the record of an edit's approval, which is not yet granted.
    pub fn of_edit(edit: &str) -> Self {
        Self::pending(ApprovalSubject::Edit, edit)
    }

    fn pending(subject: ApprovalSubject, action: &str) -> Self {
        Self { subject, action: action.into(), granted: false, answer: None, explanation: String::new() }
    }

    /// Sets what the person answered, if one was asked.
    #[must_use]
    pub fn with_answer(self, answer: Option<Decision>) -> Self {
        Self { answer, ..self }
    }

    /// Records that the action was allowed, and why.
    #[must_use]
    pub fn granted(self, explanation: &str) -> Self {
        Self { granted: true, explanation: explanation.into(), ..self }
    }

    /// Records that the action was refused, and why.
    #[must_use]
    pub fn refused(self, explanation: &str) -> Self {
        Self { granted: false, explanation: explanation.into(), ..self }
    }
}
