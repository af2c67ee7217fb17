//! An exact command: what a grader or a test needs, where a model would use `terminal`.
//!
//! It keeps no shell state, and its two outputs come back apart and unaltered. A timeout, a signal, an exit code and a
//! lost sandbox are different [`Outcome`]s.
//!
//! ```
//! use toolyard_environments::exec::{Command, Outcome};
//! use toolyard_environments::{Pool, Settings, Setup};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! let pool = Pool::new(Setup::new(Settings::default(), home.path(), std::env::vars().collect()))?;
//! let shell = pool.shell("default", "grader").await?;
//! let finished = shell.exec(Command::script("cat; exit 124").stdin(&b"\xff\n"[..])).await?;
//! assert_eq!(finished.outcome, Outcome::Exited(124));
//! assert_eq!(finished.stdout.bytes, b"\xff\n");
//! pool.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod command;
mod finished;
mod run;
mod source;

pub use self::command::Command;
pub use self::finished::{Captured, Finished, Outcome};
