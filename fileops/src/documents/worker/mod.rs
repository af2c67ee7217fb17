//! Runs a parser in a child process that has a cap on memory and time.
//!
//! A thread would not do. It cannot be stopped or given a memory limit, and a stack overflow or a failed allocation on
//! it aborts the whole program. The child is made by `fork` without `exec`, because a library has no executable of its
//! own to start. It closes every descriptor but one socket, runs the parser, writes the result there as JSON and exits.
//!
//! Forking a program with many threads has one danger. Only the calling thread lives on in the child, so a lock that
//! another thread held at that moment stays locked there for ever. Three things deal with that:
//!
//! 1. The C library hands its allocator's locks over to the child in a usable state.
//! 2. The parsers only compute, and the child turns off logging and the panic hook, which would take the host's locks.
//! 3. A child that meets a held lock all the same falls asleep, which a parser otherwise never does. The parent then
//!    kills it and forks again. Where `/proc` does not tell that a child sleeps, its deadline ends it.
//!
//! The child shares no memory with the parent, so whatever goes wrong in it costs at most the one document.

mod child;
mod limits;
mod parent;
#[cfg(test)]
mod tests;
mod turn;

#[cfg(feature = "documents")]
pub(super) use child::{catch_panic, is_short_of_time};
pub(super) use parent::run;
