//! Words the engine's errors and notices for a model, and says what it could try next.

use std::error::Error;

use serde_json::{Map, Value, json};
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use crate::engine::{FileError, FileErrorKind, Notice};

/// Of a patch's later faults, only this many come with their quotes.
const MAX_QUOTED_FAULTS: usize = 20;

/// Makes the failure of a write or a patch. `advice` follows the error's own message.
pub(super) fn edit_failure(error: FileError, advice: &str) -> ToolError {
    let opening = if error.hunk().is_some() { "Nothing was changed." } else { "" };
    let message = sentences([opening, &as_sentence(&error), advice, advice_after_edit(&error), &name_others(&error)]);
    let mut failure = tool_error(message);
    for (name, quote) in quotes(&error) {
        failure = failure.with(&name, quote);
    }
    if !error.others().is_empty() {
        let others: Vec<Value> = error.others().iter().take(MAX_QUOTED_FAULTS).map(describe_other).collect();
        failure = failure.with("other_errors", others);
    }
    with_cause(failure, error)
}

/// Makes the failure of a read.
pub(super) fn read_failure(error: FileError) -> ToolError {
    let is_image = error.kind() == FileErrorKind::UnreadableImage;
    let failure = if is_image || matches!(error.kind(), FileErrorKind::Binary | FileErrorKind::UnreadableDocument) {
        let failure = tool_error(format!("{error} Inspect or convert it in the terminal."));
        failure.with("is_binary", true).with("is_image", is_image).with("file_size", error.file_size())
    } else {
        tool_error(&error)
    };
    with_cause(failure, error)
}

/// Adds to a failure what every error of the engine can carry: similar paths, notices, a kind and a source.
fn with_cause(mut failure: ToolError, error: FileError) -> ToolError {
    if !error.similar_paths().is_empty() {
        failure = failure.with("similar_files", error.similar_paths());
    }
    if let Some(warning) = warning(error.notices()) {
        failure = failure.with("_warning", warning);
    }
    failure.with_kind(kind_of(&error)).with_source(error)
}

/// Returns the notices as the text of the field `_warning`, if there are any.
pub(super) fn warning(notices: &[Notice]) -> Option<String> {
    let mut warnings: Vec<String> = notices.iter().map(word_notice).collect();
    warnings.dedup();
    (!warnings.is_empty()).then(|| warnings.join(" "))
}

/// Joins sentences with spaces, leaving out the empty ones.
pub(super) fn sentences<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join(" ")
}

/// The message about a missing file ends in its path, without a full stop.
fn as_sentence(error: &FileError) -> String {
    if error.kind() == FileErrorKind::NotFound { format!("{error}.") } else { error.to_string() }
}

fn word_notice(notice: &Notice) -> String {
    match notice {
        Notice::Misindented => {
            "old_string left out its line's indentation, and new_string went in as typed after that. \
                                Check the indentation in the diff."
                .into()
        }
        Notice::ForgivenWord { .. } => {
            "Your text had one word misspelt. `differing_lines` quotes the file; check that this was the place.".into()
        }
        _ => notice.to_string(),
    }
}

fn advice_after_edit(error: &FileError) -> &'static str {
    match error.kind() {
        FileErrorKind::Stale => "Read it again, then redo your change.",
        FileErrorKind::Binary => "Change it in the terminal.",
        FileErrorKind::TooLarge if error.path().is_some() => "Change it in the terminal, with sed for instance.",
        FileErrorKind::IsDirectory => "Name a file in it.",
        _ => "",
    }
}

/// Quotes the file in fields beside the message, where nothing is cleaned or cut.
fn quotes(error: &FileError) -> Map<String, Value> {
    let mut fields = Map::new();
    match error.excerpts() {
        [] => {}
        [closest] if error.kind() != FileErrorKind::AmbiguousMatch => {
            fields.insert("closest".into(), closest.text.as_str().into());
        }
        places => {
            fields.insert("matches".into(), json!(places));
        }
    }
    fields
}

/// Returns a sentence that names every later fault of a patch.
fn name_others(error: &FileError) -> String {
    if error.others().is_empty() {
        return String::new();
    }
    let name = |other: &FileError| match (other.hunk(), other.path()) {
        (Some(hunk), path) if path == error.path() => format!("hunk {hunk}"),
        (Some(hunk), path) => format!("hunk {hunk} of {}", path.unwrap_or_default()),
        (None, path) => path.unwrap_or_default().to_owned(),
    };
    let names: Vec<String> = error.others().iter().map(name).collect();
    format!("Also refused: {}.", names.join(", "))
}

fn describe_other(error: &FileError) -> Value {
    let mut fields = Map::new();
    fields.insert("error".into(), sentences([&as_sentence(error), advice_after_edit(error)]).into());
    fields.extend(quotes(error));
    fields.into()
}

fn kind_of(error: &FileError) -> ErrorKind {
    use FileErrorKind as Kind;
    match error.kind() {
        Kind::NotFound | Kind::NoMatch => ErrorKind::NotFound,
        Kind::InvalidPath | Kind::AmbiguousPath | Kind::IsDirectory | Kind::AmbiguousMatch | Kind::InvalidEdit => {
            ErrorKind::InvalidArguments
        }
        Kind::AlreadyExists | Kind::Stale | Kind::Busy => ErrorKind::Conflict,
        Kind::SpecialFile | Kind::Binary | Kind::Encoding => ErrorKind::Unsupported,
        Kind::UnreadableDocument | Kind::UnreadableImage | Kind::WriteFailed => ErrorKind::Failed,
        Kind::PermissionDenied => ErrorKind::PermissionDenied,
        Kind::Protected => ErrorKind::Blocked,
        Kind::TooLarge => ErrorKind::LimitReached,
        Kind::Interrupted => ErrorKind::Lost,
        Kind::Cancelled => ErrorKind::Cancelled,
        Kind::TimedOut => ErrorKind::TimedOut,
        Kind::Environment => kind_of_environment_fault(error),
    }
}

fn kind_of_environment_fault(error: &FileError) -> ErrorKind {
    let cause = error.source().and_then(|source| source.downcast_ref::<toolyard_environments::Error>());
    cause.map_or(ErrorKind::Failed, kind_of_fault)
}

/// Returns the kind that a tool's error has when the environment fails in this way.
pub(super) fn kind_of_fault(fault: &toolyard_environments::Error) -> ErrorKind {
    use toolyard_environments::ErrorKind as Kind;
    match fault.kind() {
        Kind::Lost | Kind::FilesLost | Kind::Closed => ErrorKind::Lost,
        Kind::Limit => ErrorKind::LimitReached,
        _ => ErrorKind::Unavailable,
    }
}
