//! The far end of a copy: the scripts that run there, and their answers.
//!
//! The far end needs bash and the core utilities. It uses `tar` and `gzip` if it has them.

mod deliver;
mod fetch;
mod listing;
mod look;
mod parcel;
mod script;

pub(super) use self::deliver::{Delivery, Destination};
pub(super) use self::fetch::{Content, Fetched};
pub(super) use self::listing::{Clock, Entry, FarStamp, Listing};
pub(super) use self::look::{Introduction, Pruned, Survey};
pub(super) use self::parcel::{FileFacts, Parcel};
pub(super) use self::script::Far;
