//! Talking to a model: one trait, and clients for chat completions, OpenAI's Responses API and Anthropic messages.

mod anthropic;
mod body;
mod chat;
mod concessions;
mod configured;
mod endpoint;
mod error;
mod format;
mod http;
mod messages;
mod names;
mod original;
mod pictures;
pub(crate) mod providers;
mod receive;
mod refusal;
mod responses;
mod retry;
mod stream;
mod wire;

pub(crate) use configured::from_settings;
pub use configured::{configured, reach_own_server};
pub(crate) use error::Fault;
pub use error::ModelError;
pub use messages::{Call, CallResult, Message, Model, Piece, PieceListener, Reply, Request, Stop, Tokens};
pub(crate) use original::Original;
pub(crate) use pictures::encoded_bytes;
