//! The `web_search` tool, the trait behind it, and the two built-in providers.

mod brave;
mod configured;
mod provider;
mod searxng;
mod service;
mod tool;

pub use provider::{Hit, SearchProvider};
pub(crate) use tool::entry;
