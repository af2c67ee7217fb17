//! Asks for approval on the terminal.

use std::sync::Arc;

use toolyard_registry::Approver;

/// The approver, if there is a terminal to ask on.
pub(super) fn on_terminal() -> Option<Arc<dyn Approver>> {
    None
}
