//! The one place that starts a process on the host for a backend.

mod process;
mod reader;
#[cfg(all(feature = "confined", target_os = "linux"))]
mod reported;
mod session;
#[cfg(target_os = "linux")]
mod unforked;

pub use self::process::ChildProcess;
pub(crate) use self::process::Program;
pub(crate) use self::reader::discard_output;
#[cfg(all(feature = "confined", target_os = "linux"))]
pub(crate) use self::session::{Pty, start_own_session};
