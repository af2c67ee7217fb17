//! The V4A patch format: parsing, and applying hunks to a text.
//!
//! ```
//! use toolyard_fileops::v4a::{Operation, apply, parse};
//!
//! let operations = parse("*** Update File: a.py\n@@ def second():\n-    return 0\n+    return 2\n")?;
//! let Operation::Update { hunks, .. } = &operations[0] else { unreachable!() };
//! let applied = apply("def first():\n    return 0\ndef second():\n    return 0\n", hunks)?;
//! assert_eq!(applied.text, "def first():\n    return 0\ndef second():\n    return 2\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Throughout this module, a *hint* is the text after `@@`, and an *anchor* is a hunk of pure context, which leads to
//! the next hunk's place much as a hint does. The *cursor* is the line after the latest change.

// Reading a patch.
mod frame;
mod hunk;
mod marker;
mod parse;

// Finding a hunk's place.
mod choose;
mod hints;
mod order;
mod outline;
mod places;
mod quotes;
mod signs;

// Making the changes.
mod apply;
mod edits;
mod outcome;

pub use self::apply::apply;
pub use self::hunk::{Hunk, Operation};
pub use self::outcome::{Applied, HunkError, HunkFailure, Warning};
pub use self::parse::{ParseError, parse};
