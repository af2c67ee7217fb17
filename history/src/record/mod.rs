//! The record of calls, which `toolyard log` shows.
//!
//! A [`Record`] is an observer. It appends one line of JSON to `record/calls.jsonl` when a call starts, and another
//! when it ends. All the processes of one home folder append to that file, and a reader puts the lines of each call
//! together again.
//!
//! Invariants:
//! - A call is in the record before its result is returned. No line waits in a buffer, so `kill -9` loses none.
//! - A line that a crash or a full disk has cut short costs no other line.
//! - The record never fails a call, only its owner can read it, and it stays within its cap.
//!
//! ```
//! use std::sync::Arc;
//! use toolyard_dispatch::Dispatcher;
//! use toolyard_history::record::{Record, number_calls};
//! use toolyard_registry::Host;
//!
//! let host = Host::new("state", Default::default());
//! number_calls(&host, 0);
//! let record = Arc::new(Record::new(host.home(), None));
//! let dispatcher = Dispatcher::for_registry(Arc::clone(host.registry())).with_observer(record);
//! ```

mod folder;
mod line;
mod lock;
mod numbers;
mod reader;
mod shorten;
#[cfg(test)]
mod tests;
mod writer;

#[doc(hidden)]
pub use self::line::{LoggedApproval, Status};
pub use self::numbers::number_calls;
#[doc(hidden)]
pub use self::reader::{LoggedCall, Reader};
pub use self::writer::Record;
