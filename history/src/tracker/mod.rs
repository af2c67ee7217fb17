//! Keeps the store's picture of a project up to date, and says whose each change is.
//!
//! The tracker *settles* a project when a call starts and when it ends: it takes the watcher's changes, compares those
//! paths with the store, and saves what differs. The differences become a step of the calls that are running. If none
//! is, they are the person's, and only the picture changes.
//!
//! The picture and the list of running calls are in the store, under one lock for each project. So it does not matter
//! which process settles first, and a change made while toolyard was not running is found like any other.
//!
//! Everything here blocks.

mod owners;
mod pass;
mod presence;
mod reading;
mod session;
mod state;

pub(crate) use self::owners::Claims;
pub(crate) use self::session::Session;
pub(crate) use self::state::{Start, Tracker};
