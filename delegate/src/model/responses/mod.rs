//! OpenAI's Responses API. Nothing is stored at the provider, so every request carries the whole history, with the
//! model's reasoning in its encrypted form.

mod reply;
mod request;
mod stream;

pub(super) use reply::read_reply;
pub(super) use request::request_body;
pub(super) use stream::Events;
