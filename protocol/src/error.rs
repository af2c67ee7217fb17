//! Failed calls: a message for the model, and a kind and a source for the program.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

/// How many links of a chain of errors are copied, since a faulty chain could be endless.
const MAX_CHAIN_LENGTH: usize = 32;

/// Makes an error of the kind [`ErrorKind::Failed`]. Word it so that the model knows what to try next.
pub fn tool_error(message: impl fmt::Display) -> ToolError {
    ToolError { message: message.to_string(), fields: Vec::new(), cause: Cause::default() }
}

/// Why a call failed, for a program to match on. The model reads only the message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The tool failed for a reason that has no kind of its own.
    #[default]
    Failed,
    /// No tool has the name.
    UnknownTool,
    /// The tool exists, but the caller's scope leaves it out.
    OutOfScope,
    /// The arguments are not ones that the tool can take.
    InvalidArguments,
    /// The tool, or the backend or server behind it, cannot work now.
    Unavailable,
    /// A hook, a rule or a person refused the call.
    Blocked,
    /// The caller no longer wanted the answer, or the runtime is ending.
    Cancelled,
    /// A deadline passed.
    TimedOut,
    /// The file, job, text or other thing that the call names does not exist.
    NotFound,
    /// The system refused access.
    PermissionDenied,
    /// Something else changed, or holds, what the call needs.
    Conflict,
    /// A limit on size or number was reached.
    LimitReached,
    /// A sandbox, a connection or a result that the call depends on is gone.
    Lost,
    /// The backend or this build cannot do what was asked.
    Unsupported,
    /// A handler, a hook or an approver panicked.
    Crashed,
}

/// A failed call: a message, and fields that go beside it unaltered.
///
/// Any [`std::error::Error`] converts into one with `?`. For that reason it cannot implement that trait itself, and
/// offers [`source`](Self::source) as a plain method. `?` also turns it into a `Box<dyn Error>`, with its message and
/// its source. Two errors are equal if a model would see the same.
#[derive(Debug, Clone)]
pub struct ToolError {
    pub(crate) message: String,
    pub(crate) fields: Vec<(String, Value)>,
    pub(crate) cause: Cause,
}

/// The part of a failure that only a program sees.
#[derive(Clone, Default)]
pub(crate) struct Cause {
    pub(crate) kind: ErrorKind,
    /// The source is only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Box<dyn Error + Send + Sync>>>>,
}

impl Cause {
    pub(crate) fn source(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        let AssertUnwindSafe(source) = self.source.as_deref()?;
        Some(source.as_ref())
    }
}

impl fmt::Debug for Cause {
    /// Leaves the source out, because its text is not masked.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(formatter)
    }
}

impl ToolError {
    /// Makes an error with the message of `source`, and keeps `source` so that a program can downcast to its type.
    pub fn from_source(kind: ErrorKind, source: impl Error + Send + Sync + 'static) -> Self {
        tool_error(&source).with_kind(kind).with_source(source)
    }

    /// Adds a field beside `error`. Quote file text here, since the message is cleaned and cut.
    /// The first value given for a name stands.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        let value = serde_json::to_value(value).unwrap_or_else(|cause| format!("[not JSON: {cause}]").into());
        self.fields.push((name.to_owned(), value));
        self
    }

    /// Sets the kind of the error.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.cause.kind = kind;
        self
    }

    /// Sets the kind of the error, unless it already has one that says more than [`ErrorKind::Failed`].
    #[must_use]
    pub fn or_kind(self, kind: ErrorKind) -> Self {
        if self.kind() == ErrorKind::Failed { self.with_kind(kind) } else { self }
    }

    /// Keeps the error that led to this one. The message does not change.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.cause.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind
    }

    /// The error that led to this one. Secrets are not masked in it.
    pub fn source(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        self.cause.source()
    }
}

impl PartialEq for ToolError {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message && self.fields == other.fields
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// The error may borrow, or be tied to its thread, so its chain of sources is kept as a copy of their messages.
/// [`ToolError::from_source`] keeps the error itself.
impl<E: Error> From<E> for ToolError {
    fn from(cause: E) -> Self {
        let chain = CopiedError::of(&cause, MAX_CHAIN_LENGTH);
        tool_error(cause).with_source(chain)
    }
}

impl From<ToolError> for Box<dyn Error + Send + Sync> {
    fn from(error: ToolError) -> Self {
        Box::new(AsStandardError(error))
    }
}

impl From<ToolError> for Box<dyn Error> {
    fn from(error: ToolError) -> Self {
        Box::new(AsStandardError(error))
    }
}

/// Gives a [`ToolError`] the trait that it cannot implement itself.
#[derive(Debug)]
struct AsStandardError(ToolError);

impl fmt::Display for AsStandardError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Error for AsStandardError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.source()?)
    }
}

/// The message of an error, and of each of its sources in turn.
#[derive(Debug)]
struct CopiedError {
    message: String,
    source: Option<Box<CopiedError>>,
}

impl CopiedError {
    fn of(error: &dyn Error, links_left: usize) -> Self {
        let source = match error.source() {
            Some(source) if links_left > 0 => Some(Box::new(Self::of(source, links_left - 1))),
            _ => None,
        };
        Self { message: error.to_string(), source }
    }
}

impl fmt::Display for CopiedError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl Error for CopiedError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}
