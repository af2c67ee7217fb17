//! File tools that recover sloppy edits and never damage a file.
//!
//! [`fuzzy`] and [`v4a`] are pure functions on text. The default feature `tools` adds `read_file`, `write_file`,
//! `patch` and `search_files`, which act wherever the terminal does.
//!
//! Invariants:
//! - An edit is applied as a difference to the file's own text, so what it does not change keeps its bytes.
//! - No match rests on a similarity score. What cannot be told is refused, with the lines that would tell.
//! - The tools reach files only through the environment's shell. A read is one round trip and an edit is two.
//! - New content is stored and checked, and the file is checked to be what was read, before the file is touched.
//!
//! ```
//! use toolyard_fileops::fuzzy::{Occurrences, Strategy, replace};
//!
//! let file = "func main() {\r\n\tif ready {\r\n\t\trun()\r\n\t}\r\n}\r\n";
//! let edit = replace(file, "if ready {\n    run()", "if ready {\n    warm()\n    run()", Occurrences::One)?;
//! assert_eq!(edit.text, "func main() {\r\n\tif ready {\r\n\t\twarm()\r\n\t\trun()\r\n\t}\r\n}\r\n");
//! assert_eq!(edit.strategy, Strategy::IndentationFlexible);
//! # Ok::<(), toolyard_fileops::fuzzy::Refusal>(())
//! ```

#[cfg(feature = "tools")]
mod formats;
pub mod fuzzy;
#[cfg(feature = "tools")]
mod policy;
#[cfg(feature = "tools")]
mod remote;
#[cfg(feature = "tools")]
mod search;
#[cfg(feature = "tools")]
mod state;
#[cfg(feature = "tools")]
mod tools;
pub mod v4a;

#[cfg(feature = "tools")]
pub use state::{Extent, FileKey, FileLock, FileStateRegistry, Fingerprint, Stale};
#[cfg(feature = "tools")]
pub use tools::Settings;
