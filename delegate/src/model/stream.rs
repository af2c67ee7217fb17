//! What the formats share in putting a streamed reply together.

use serde_json::Value;

/// Puts the events of one format together into the body that the server would have sent without streaming.
pub(super) trait Assembler: Send {
    /// Takes the next event, and returns the text that it adds to the reply.
    fn push(&mut self, event: &Value) -> String;

    /// Whether no event will follow, although the server may keep the connection open.
    fn has_ended(&self) -> bool;

    /// The body, unless the stream stopped before the reply was whole.
    fn finish(&mut self, ending: Ending) -> Option<Value>;
}

/// How a stream stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// The server said that it had finished.
    Announced,
    Unannounced,
}

/// Adds a piece of text to a field that is text or absent. A piece that is not text is ignored.
pub(super) fn append(field: &mut Value, piece: &Value) {
    match (field, piece) {
        (Value::String(text), Value::String(piece)) => text.push_str(piece),
        (field, Value::String(_)) => *field = piece.clone(),
        _ => {}
    }
}
