//! The checks that depend on a call's arguments, and so are repeated when a hook changes them.

use std::sync::Arc;

use serde_json::Value;
use toolyard_protocol::ToolError;
use toolyard_registry::{CallContext, Entry};

use crate::coerce::coerce;
use crate::edits::EditApproval;
use crate::validate::{Validators, ignored_arguments};

/// Validation and edit approval. Command approval is the last step of [`Entry::run`], so it needs no repeating.
#[derive(Default)]
pub(crate) struct Checks {
    validators: Validators,
    pub(crate) edit_approval: Option<EditApproval>,
}

impl Checks {
    /// Coerces the arguments in place and validates them. Returns the warnings that the caller should be given.
    pub(crate) fn validate(&self, entry: &Arc<Entry>, arguments: &mut Value) -> Result<Vec<String>, ToolError> {
        let mut warnings = coerce(arguments, &entry.schema().parameters);
        for warning in &warnings {
            tracing::warn!("{warning}");
        }
        self.validators.check(entry, arguments)?;
        warnings.extend(ignored_arguments(entry, arguments));
        Ok(warnings)
    }

    /// Asks the edit approver, if there is one and the tool edits files.
    pub(crate) async fn approve_edit(
        &self,
        entry: &Entry,
        arguments: &Value,
        context: &CallContext,
    ) -> Result<(), ToolError> {
        match &self.edit_approval {
            Some(approval) => approval.check(entry, arguments, context).await,
            None => Ok(()),
        }
    }
}
