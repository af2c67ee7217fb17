//! The tools that a model calls. Each is a thin adapter over [`Files`](crate::Files), and owns its wording and its JSON.
//!
//! `hermes`, `anthropic` and `openai` hold the tools of each kind. The other files hold what they share.

mod access;
mod anthropic;
mod echo;
mod edit_reply;
mod entries;
mod hermes;
mod openai;
mod page;
mod plain_text;
mod settings;
mod wording;

pub use self::entries::{provider_tools, tools};
pub use self::settings::Settings;
