//! Failures of the callbacks that a host supplies.

use std::any::Any;

/// Any error, from a callback that a host supplies.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The message of a panic that was caught.
pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    if let Some(message) = payload.downcast_ref::<String>() {
        return message;
    }
    payload.downcast_ref::<&str>().copied().unwrap_or("no message")
}
