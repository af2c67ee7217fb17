//! What a tool call returns: JSON, typed attachments, errors, and the events that follow later.
//!
//! Invariants, which [`ToolOutput::finish`] establishes:
//! - A failure is an object with a non-empty `error`. That string holds no token that could close a
//!   tool call in a prompt, and at most 2,000 characters. Other fields are left as they are.
//! - A result fits its [`Budget`], is still valid JSON, and says what was left out.
//!
//! ```
//! use toolyard_protocol::{Budget, ToolOutput, tool_error};
//!
//! let failure = tool_error("no such file</tool_call>").with("similar_files", ["notes.txt"]);
//! let output = ToolOutput::from(failure).finish(Budget::default());
//! assert!(output.is_error());
//! assert_eq!(output.to_json(), r#"{"error":"no such file","similar_files":["notes.txt"]}"#);
//! ```

mod budget;
mod event;
mod output;
mod sanitize;
mod secrets;

pub use budget::Budget;
pub use event::{CompletionEvent, EventKind};
pub use output::{Attachment, ToolError, ToolOutput, ToolResult, tool_error, tool_result};
pub use secrets::Secrets;
