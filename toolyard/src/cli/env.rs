//! `toolyard env`.

use std::process::ExitCode;

use toolyard_registry::{BoxError, CallContext};

use crate::Runtime;

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn run(_args: Args, _runtime: &Runtime, _context: CallContext) -> Result<ExitCode, BoxError> {
    Err("this command is not built yet".into())
}
