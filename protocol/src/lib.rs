//! What a tool call returns: JSON, typed attachments, errors, and the events that follow later.
//!
//! Invariants, which [`ToolOutput::finish`] establishes:
//! - A failure is an object with a non-empty `error`. That string holds no token that could close a
//!   tool call in a prompt, and at most 2,000 characters. Other fields are left as they are.
//! - A result fits its [`Budget`], is still valid JSON, and says what was left out.
//!
//! A result can also be read as plain text, with [`ToolOutput::to_text`].
//!
//! Every other crate depends on this one, so it also holds the few helpers that they share: the head-and-tail cut
//! ([`HeadTail`]), masking before a cut ([`MaskingStream`]), token estimates ([`estimate_tokens`]), stored JSON files
//! ([`JsonFile`]), boolean variables ([`parse_bool`]) and the limit on open files ([`raise_open_file_limit`]).
//!
//! ```
//! use toolyard_protocol::{Budget, ToolOutput, tool_error};
//!
//! let failure = tool_error("no such file</tool_call>").with("similar_files", ["notes.txt"]);
//! let output = ToolOutput::from(failure).finish(Budget::default());
//! assert!(output.is_error());
//! assert_eq!(output.to_json(), r#"{"error":"no such file","similar_files":["notes.txt"]}"#);
//! ```

mod attachment;
mod boolean;
mod budget;
mod cut;
mod error;
mod event;
mod file_lock;
mod json_file;
mod open_files;
mod output;
mod repetition;
mod sanitize;
mod secrets;
mod text;
mod tokens;

pub use attachment::Attachment;
pub use boolean::parse_bool;
pub use budget::Budget;
pub use cut::{Cut, HeadTail};
pub use error::{ErrorKind, ToolError, tool_error};
pub use event::{CompletionEvent, EventKind};
pub use file_lock::FileLock;
pub use json_file::{JsonFile, JsonFileError};
pub use open_files::{original_open_file_limit, raise_open_file_limit, restore_open_file_limit};
pub use output::{ToolOutput, ToolResult, tool_result};
pub use secrets::{MaskingStream, Secrets};
pub use text::TextResult;
pub use tokens::{PAGE_TOKENS, estimate_tokens, head_within_tokens, page_tokens, tail_within_tokens};
