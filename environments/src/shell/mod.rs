//! Running scripts in an open environment: an agent's shell, its state, and the limits on each script.

pub(crate) mod apart;
pub(crate) mod compact;
pub(crate) mod credentials;
pub(crate) mod ending;
pub(crate) mod execution;
pub(crate) mod foreground;
pub(crate) mod handle;
pub(crate) mod login;
pub(crate) mod login_script;
pub(crate) mod login_state;
pub(crate) mod outcome;
pub(crate) mod output;
pub(crate) mod path;
pub(crate) mod quote;
pub(crate) mod running;
pub(crate) mod script;
pub(crate) mod state;
pub(crate) mod unattended;
pub(crate) mod variables;

pub(crate) use self::handle::{CHORE_DEADLINE, SharedState};
