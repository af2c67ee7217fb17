//! The commands with which a person watches and answers other toolyards. They need no runtime, and start no sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use toolyard_registry::BoxError;

use super::flags::{Flags, Loaded};
use super::output::refuse;
use super::{approve, jobs, log};
use crate::settings::expand_home;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the record of calls
    Log(log::Args),
    /// List the jobs of running toolyards, or follow or end one
    Jobs(jobs::Args),
    /// List the questions that an agent's client could not show, or answer one
    Approve(approve::Args),
}

pub(super) async fn run(command: Command, flags: &Flags) -> Result<ExitCode, BoxError> {
    let Loaded { home, variables, settings, .. } = match flags.load() {
        Ok(loaded) => loaded,
        Err(cause) => return Ok(refuse(cause)),
    };
    match command {
        Command::Log(args) => {
            let project = settings.project.map(|named| as_recorded(&named, &variables)).transpose()?;
            log::run(args, &home, &settings.history, project).await
        }
        Command::Jobs(args) => jobs::run(args, &home).await,
        Command::Approve(args) => approve::run(args, &home, &variables).await,
    }
}

/// A project's folder as the record names it. The folder may be gone, which is a good reason to read the record.
pub(super) fn as_recorded(named: &Path, variables: &BTreeMap<String, String>) -> Result<PathBuf, BoxError> {
    let folder = expand_home(named, variables)?;
    Ok(folder.canonicalize().or_else(|_| std::path::absolute(&folder))?)
}
