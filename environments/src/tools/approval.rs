//! Tells dispatch which command a call of `terminal` would run, so that it is approved first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use toolyard_protocol::{ErrorKind, ToolError};
use toolyard_registry::{CallContext, CommandCheck, RunsCommand};

use super::arguments::Args;
use super::call::as_terminal_failure;
use super::site::ShellSite;
use crate::{Capability, Pool, Shell};

const MAX_EXPANSIONS_LOOKED_UP: usize = 1_000;
/// The variables that `~`, `mktemp`, `cd`, globs and Git read without a `$`.
const IMPLICIT_VARIABLES: [&str; 6] = ["HOME", "TMPDIR", "CDPATH", "GLOBIGNORE", "GIT_DIR", "GIT_WORK_TREE"];

pub(super) struct TerminalCommand {
    pub(super) pool: Pool,
}

#[async_trait]
impl RunsCommand for TerminalCommand {
    async fn command(&self, arguments: &Value, context: &CallContext) -> Result<Option<CommandCheck>, ToolError> {
        let args =
            Args::deserialize(arguments).map_err(|cause| ToolError::from_source(ErrorKind::InvalidArguments, cause))?;
        // Nobody should be asked about a command that would be refused anyway.
        args.check_limits(&self.pool.setup().settings)?;
        let shell = self.pool.shell_for_command(context, args.timeout).await?;
        Ok(Some(check_of(args.command, args.workdir.as_deref().unwrap_or_default(), shell, &self.pool, context)))
    }

    fn refusal(&self, error: ToolError) -> ToolError {
        as_terminal_failure(error)
    }
}

/// Describes for the guard a command that would run in this shell, in `workdir` unless that is empty.
pub(super) fn check_of(
    command: String,
    workdir: &str,
    shell: Shell,
    pool: &Pool,
    context: &CallContext,
) -> CommandCheck {
    let variables = variables_used_by(&command, &shell);
    let mut check = CommandCheck::new(command)
        .in_directory(shell.resolve(workdir))
        .with_home(shell.home())
        .with_temp_dir(shell.temp_dir())
        .with_variables(variables)
        .with_isolation(shell.capabilities().has(Capability::ProtectsHost));
    // A sandbox that would protect the host but for the project can change nothing else of the user's.
    if let Some(project) = shell.project()
        && pool.provider().capabilities().has(Capability::ProtectsHost)
    {
        check = check.confined_to(vec![project.to_owned()]);
    }
    if let Some(folders) = shell.lease.backend.writable_folders() {
        check = check.confined_to(folders).with_offline(pool.setup().settings.allow_host.is_empty());
    }
    check.at_site(Arc::new(ShellSite::new(pool.clone(), shell, context.host())))
}

/// The exports that a command expands, and those that change what its paths mean.
fn variables_used_by(command: &str, shell: &Shell) -> BTreeMap<String, String> {
    let expanded = command.split('$').skip(1).take(MAX_EXPANSIONS_LOOKED_UP).map(name_at_start);
    let names: BTreeSet<&str> = expanded.chain(IMPLICIT_VARIABLES).collect();
    // Bash sets `IFS` and `OLDPWD` itself, and a name with a leading underscore may carry over without being exported.
    let exported = names.into_iter().filter(|name| !matches!(*name, "IFS" | "OLDPWD") && !name.starts_with('_'));
    exported.filter_map(|name| Some((name.to_owned(), shell.variable(name)?))).collect()
}

/// The name of the variable in the text that follows a `$`.
fn name_at_start(after_dollar: &str) -> &str {
    let text = after_dollar.trim_start_matches('{');
    let end = text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    &text[..end.unwrap_or(text.len())]
}
