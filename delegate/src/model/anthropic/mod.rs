//! The messages format of Anthropic.

mod reply;
mod request;
mod stream;
mod thinking;

pub(super) use reply::read_reply;
pub(super) use request::request_body;
pub(super) use stream::Events;
