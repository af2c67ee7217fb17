//! What both tools take from a call, and how they fail.

use toolyard_protocol::{ToolError, page_tokens};
use toolyard_registry::{CallContext, ResultFormat};

use crate::{Script, Setup};

/// The limit on characters of output for which a page of plain text has its default size.
const DEFAULT_MAX_OUTPUT_CHARS: usize = 50_000;

impl Script {
    /// Ties the script to a call: it is cancelled with it, and reports progress to it every 10 s.
    #[must_use]
    pub fn for_call(self, context: &CallContext) -> Self {
        let listener = context.clone();
        self.cancellation(context.cancellation()).on_activity(move |elapsed| {
            listener.report_progress(&format!("still running after {} s", elapsed.as_secs()))
        })
    }
}

/// The most tokens of output that a result may hold, if the caller shows results as plain text.
pub(super) fn max_output_tokens(setup: &Setup, context: &CallContext) -> Option<usize> {
    let shows_text = context.results() == ResultFormat::Text;
    shows_text.then(|| page_tokens_of(setup))
}

/// The tokens in a page of output, which grow with the configured limit on its characters.
pub(super) fn page_tokens_of(setup: &Setup) -> usize {
    page_tokens(setup.max_output_chars, DEFAULT_MAX_OUTPUT_CHARS)
}

/// Gives an error of `terminal` the fields that its results have.
pub(super) fn as_terminal_failure(error: ToolError) -> ToolError {
    error.with("output", "").with("exit_code", -1).with("status", "error")
}
