//! The chat completions format of OpenAI and the servers that follow it.

mod reply;
mod request;
mod stream;

pub(super) use reply::read_reply;
pub(super) use request::request_body;
pub(super) use stream::Chunks;
