//! The text of documents. [`read_pdf`] is public so that other tools read a PDF as `read_file` does.
//!
//! Invariants:
//! - A document is parsed in a child process with a cap on memory and time, so no file can crash or stall the caller.
//! - What could not be read is named: in the text, in [`Document::notes`], or by a [`DocumentError`].
//!
//! Every reader blocks until its child has answered. Async code calls it through `spawn_blocking`.

mod document;
#[cfg(feature = "tools")]
mod format;
#[cfg(feature = "tools")]
pub(crate) mod image;
#[cfg(feature = "tools")]
pub(crate) mod notebook;
#[cfg(feature = "tools")]
mod office;
#[cfg(feature = "documents")]
mod pdf;
mod worker;

#[cfg(feature = "tools")]
pub(crate) use document::is_pdf;
pub use document::{Document, DocumentError};
#[cfg(feature = "tools")]
pub(crate) use format::{Format, read};
#[cfg(feature = "documents")]
pub use pdf::read_pdf;
