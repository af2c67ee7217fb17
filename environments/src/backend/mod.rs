//! The one question a backend answers: how to start a script, stream its bytes and kill it.

pub(crate) mod capabilities;
pub(crate) mod child;
#[cfg(feature = "tools")]
pub(crate) mod confinement;
pub(crate) mod error;
pub(crate) mod finding;
pub(crate) mod interface;
pub(crate) mod launcher;
pub(crate) mod provider;
pub(crate) mod pty;
pub(crate) mod request;
pub(crate) mod stub;
pub(crate) mod throttle;
pub(crate) mod transport;
pub(crate) mod user;
