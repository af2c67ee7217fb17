//! File tools that recover sloppy edits and never damage a file.
//!
//! [`fuzzy`] and [`v4a`] are pure functions on text. The default feature `tools` adds `Files`, which reads and changes
//! files wherever the terminal runs, and the tools `read_file`, `write_file`, `patch` and `search_files`.
//!
//! The folders are layers, and each uses only those below it:
//!
//! | folder | job |
//! |---|---|
//! | `tools` | The arguments, wording and JSON that a model sees |
//! | `engine`, `search` | Typed reads, edits and searches |
//! | `remote` | The bash scripts that fetch files and commit changes at the far end |
//! | `fuzzy`, `v4a`, `formats`, `documents` | Work on bytes and text that have been fetched |
//!
//! Invariants:
//! - An edit is applied as a difference to the file's own text, so what it does not change keeps its bytes.
//! - No match rests on a similarity score. What cannot be told is refused, with the lines that would tell.
//! - The tools reach files only through the environment's shell. A read is one round trip and an edit is two.
//! - New content is stored and checked, and the file is checked to be what was read, before the file is touched.
//! - An edit changes all its files or none. One that a crash cut short is undone from its journal when it is found.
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

#[cfg(any(feature = "documents", feature = "tools"))]
pub mod documents;
#[cfg(feature = "tools")]
mod engine;
#[cfg(feature = "tools")]
mod formats;
pub mod fuzzy;
#[cfg(feature = "tools")]
mod remote;
#[cfg(feature = "tools")]
mod search;
#[cfg(feature = "tools")]
mod tools;
pub mod v4a;

#[cfg(feature = "tools")]
#[doc(hidden)]
pub use engine::EditViewer;
#[cfg(feature = "tools")]
#[doc(hidden)]
pub use engine::is_env_file;
#[cfg(feature = "tools")]
pub use engine::{
    Change, ChangeSet, Content, Extent, FileError, FileErrorKind, FileKey, FileLock, FileStateRegistry, Files,
    Fingerprint, Image, Lines, Listing, Notice, Reading, Stale, Text, Version,
};
#[cfg(feature = "tools")]
pub use tools::{Settings, provider_tools, tools};
