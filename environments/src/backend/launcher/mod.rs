//! A fresh shell for each script, over a transport that stays open.
//!
//! `docker exec`, `apptainer exec` and a new SSH channel each cost far more than starting bash. So channels are kept
//! and used again, each with a small bash loop at the far end. A channel's life is:
//!
//! ```text
//!  opening --> ready --------> in use ----------> draining --------> ready again
//!              a bash waits    one script runs    what the script left running
//!              for a script                       still holds its pipes
//! ```
//!
//! All scripts of a channel share its stdin, so the channel is used again only if the next byte on it is certain to be
//! the next script's. It is closed after a streaming stdin, after input that was not taken off it in whole, after any
//! fault, and if its script is dropped before it has exited. Dropping `backend::OnKeptChannel` decides this.
//!
//! A script on a terminal and the watchdog each get a channel of their own, which is never kept.
//!
//! A kept channel has five processes at the far end: the launcher, its subshell for the turn, a `cat` for each of the
//! two outputs, and the *stub*, which is the bash that waits for the script and then runs it (`../stub.sh`).
//!
//! - `launcher.sh` is the loop, and its header gives the protocol.
//! - `channel` speaks that protocol, and `framing` finds its marks in the output. These marks are lines of text, and
//!   have nothing to do with the marks by which the reaper finds processes.
//! - `channel_pool` keeps the channels that are not in use.
//! - `queue` makes scripts wait in a sandbox that limits processes.
//! - `as_user` opens channels as another user.
//! - `backend` puts these together as a [`Backend`](crate::Backend).

mod as_user;
mod backend;
mod channel;
mod channel_pool;
pub(crate) mod framing;
mod queue;

pub use self::backend::Launcher;
pub(crate) use self::queue::ProcessLimit;
