//! What a model is shown of a conversation, and the ways in which that is cut back when a server cannot take it all.

mod pictures;
mod saved;
mod shorten;
mod state;
mod transcript;

pub(super) use pictures::Withdrawal;
pub(super) use state::{History, Preamble};
pub use transcript::Transcript;
