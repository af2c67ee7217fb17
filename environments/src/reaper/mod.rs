//! Finds and ends the processes that scripts start. Each environment has one [`Reaper`], and nothing else kills.
//!
//! **How a process is found.** Before a script runs, its shell prints its process id (`greeting`) and sets two *marks*
//! that every descendant inherits: the *marker*, which is the variable `TOOLYARD_CALL`, and the *stamp*, a number that
//! is set as the limit on file locks (`stamps`). A script's *tree* is its shell, called the *root*, every process in
//! the root's group or session, every process with one of the marks, and all their descendants. Once contact has been
//! lost the root is *doubtful*, since a restarted sandbox reuses ids. It then counts only if a mark vouches for it.
//!
//! **How it is ended.** A *sweep* sends SIGTERM to the tree, waits out the *grace* (the setting
//! `daemon_term_grace_seconds`), and then sends SIGKILL until nothing is left. It fails if something still is. There
//! are two ways to sweep, and they follow the same rules:
//! - `host_sweep` reads `/proc` in this process (`process_table`), where the processes are on this machine.
//! - `script_sweep` runs `kill_tree.sh` on the backend everywhere else.
//!
//! Either way, sweeps that overlap share one look at the processes, so a hundred cost little more than one.
//!
//! After the sweep comes the script's *cleanup*, which is bash that removes the files that the script would have
//! removed itself. The backend's own [`kill`](crate::Process::kill) is a last resort, for a script that nobody follows
//! any more: it may end only the local side of a connection.
//!
//! **Who asks for it.** A *survivor* is a process that a finished script left running. An *owner* is the part of a
//! marker that names the agent, which is how an agent's survivors are told from another's.
//!
//! | event | noticed in | what ends |
//! |---|---|---|
//! | A script times out, is cancelled or is dropped | `shell/running.rs` | Its tree: [`Reaper::start_kill`] |
//! | A job is killed | `jobs/` | Its tree: [`Reaper::kill`] |
//! | An agent ends | `pool/host.rs` | Its survivors: [`Reaper::kill_owned`] |
//! | The environment closes | `pool/environment.rs` | Everything with one of its marks: [`Reaper::close`] |
//! | This process dies | `watchdog.sh`, in the sandbox | Everything with one of its marks, except as below |
//!
//! A crash spares jobs, which the next toolyard adopts, and the scripts of [`Shell::raw`](crate::Shell::raw), which may
//! be halfway through a write. [`tree::AfterCrash`] names these three fates.

mod environment_reaper;
pub(crate) mod greeting;
mod host_sweep;
mod process_table;
mod script_sweep;
pub(crate) mod stamps;
mod target;
pub(crate) mod tree;
mod watchdog;

pub(crate) use self::environment_reaper::{Kill, Reaper, Reapers};
