//! Jupyter notebooks. They are read as a *view*, and an edit of the view is written back into the JSON:
//!
//! ```text
//! # %% cell 1 (code)
//! print(6 * 7)
//! # output:
//! 42
//! ```

mod cells;
mod editing;
mod html;
mod outputs;
mod rewrite;

pub(super) use cells::read;
pub(crate) use editing::{EditError, edit};
