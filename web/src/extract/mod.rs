//! The `web_extract` tool. A URL passes through `fetch`, which asks `address` about every hop, then `convert`, which
//! turns the body into text, and then `shorten`.

mod address;
mod content;
mod convert;
mod decode;
mod fetch;
mod html;
mod shorten;
mod tool;

pub(crate) use tool::entry;
