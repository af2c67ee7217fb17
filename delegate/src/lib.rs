//! Sub-agents: an agent loop, model clients and the conversation store.

pub mod model;
mod settings;
mod text;

pub use settings::{ConversationSettings, Settings};
