//! `toolyard doctor`.

use std::process::ExitCode;

use toolyard_registry::{BoxError, CallContext};

use super::print;
use crate::Runtime;

pub(super) fn report_wrong_settings(cause: &BoxError) -> Result<ExitCode, BoxError> {
    print(&format!("FAIL  settings  {cause}"))?;
    Ok(ExitCode::FAILURE)
}

pub(super) async fn run(runtime: &Runtime, _context: CallContext, notes: &[String]) -> Result<ExitCode, BoxError> {
    notes.iter().try_for_each(|note| print(&format!("ok    settings  {note}")))?;
    for (tool, reason) in runtime.unavailable_tools().await {
        print(&format!("note  {tool}  {reason}"))?;
    }
    Ok(ExitCode::SUCCESS)
}
