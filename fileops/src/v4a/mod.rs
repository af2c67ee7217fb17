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

mod apply;
mod empty_lines;
mod frame;
mod hints;
mod outline;
mod parse;
mod quotes;

pub use self::apply::{Applied, HunkError, HunkFailure, apply};
pub use self::parse::{ParseError, parse};

/// What a patch does to one file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Creates a file that does not exist.
    Add {
        /// The file.
        path: String,
        /// Its text.
        content: String,
    },
    /// Edits a file, renames it, or both.
    Update {
        /// The file.
        path: String,
        /// Its new name.
        move_to: Option<String>,
        /// The edits, in order.
        hunks: Vec<Hunk>,
    },
    /// Removes a file.
    Delete {
        /// The file.
        path: String,
    },
}

/// One edit within a file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hunk {
    /// Lines that lead to the place, outermost first.
    hints: Vec<String>,
    lines: Vec<(Sign, String)>,
    /// The indices of the lines of context that came without their leading space.
    unsigned: Vec<usize>,
    /// The indices of the lines that came wholly empty. They are context until shown otherwise.
    empty: Vec<usize>,
    /// Where a unified diff's header says that the new lines start, from 1.
    stated_line: Option<usize>,
    at_end_of_file: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sign {
    Context,
    Removed,
    Added,
}

impl Hunk {
    /// The lines that are left when those of one sign are dropped.
    fn without(&self, sign: Sign) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(move |line| line.0 != sign).map(|line| line.1.as_str())
    }

    fn has(&self, sign: Sign) -> bool {
        self.lines.iter().any(|line| line.0 == sign)
    }

    fn changes_anything(&self) -> bool {
        self.has(Sign::Added) || self.has(Sign::Removed)
    }
}
