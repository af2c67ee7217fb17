//! `apply_patch`, the editor that OpenAI's models are trained on.

use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_protocol::{ErrorKind, ToolError, ToolOutput, ToolResult, tool_error};
use toolyard_registry::{CallContext, ProviderTool, Tool, async_trait};

use super::access::FileAccess;
use super::edit_reply::EditReply;
use super::wording::edit_failure;
use crate::engine::{check_input_size, compute};
use crate::v4a::{self, Operation};

/// Stands for the path in the header that is put above a diff. The real path is never parsed, so it may hold anything.
const PLACEHOLDER: &str = "the file";
/// How a whole patch starts, which models send out of habit where only its body belongs.
const ENVELOPE_STARTS: [&str; 3] = ["*** Begin Patch", "*** Add File:", "*** Update File:"];

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "these are the provider's names")]
enum Kind {
    CreateFile,
    UpdateFile,
    DeleteFile,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// What to do.
    #[serde(rename = "type")]
    kind: Kind,
    /// The file: absolute, under `~`, or relative to the shell's directory.
    path: String,
    /// To create, every line of the file after a `+`. To update, V4A hunks without the `***` lines.
    diff: Option<String>,
    /// With update_file: a new name for the file.
    move_to: Option<String>,
}

pub(super) struct ApplyPatch {
    pub(super) access: FileAccess,
}

#[async_trait]
impl Tool for ApplyPatch {
    type Args = Args;
    const NAME: &str = ProviderTool::OpenAiApplyPatch.name();
    const TOOLSET: &str = ProviderTool::OpenAiApplyPatch.toolset();

    fn description(&self) -> String {
        "Creates, updates or deletes one file, and returns the diff. An update is one or more hunks:\n\
         @@ a line above the change, such as the function's first (optional)\n \
         context\n\
         -removed\n\
         +added"
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        // As an output, a failure too goes through this tool's renderer of plain text.
        Ok(self.edit(args, context).await.unwrap_or_else(ToolOutput::from))
    }
}

impl ApplyPatch {
    async fn edit(&self, args: Args, context: &CallContext) -> ToolResult {
        let size = args.diff.as_ref().map_or(0, String::len);
        check_input_size(size).map_err(|error| edit_failure(error, ""))?;
        let operation = compute(size, move || operation_of(args)).await??;
        let files = self.access.files_for(context).await?;
        let edit = files.apply_operations(vec![operation], size).await.map_err(|error| edit_failure(error, ""))?;
        let reply = compute(edit.text_bytes(), move || EditReply::for_patch(&edit)).await?;
        Ok(reply.into_output(&files))
    }
}

fn operation_of(args: Args) -> Result<Operation, ToolError> {
    let Args { kind, path, diff, move_to } = args;
    let move_to = move_to.filter(|name| !name.is_empty());
    let (header, diff) = match (kind, diff) {
        (Kind::DeleteFile, _) => return Ok(Operation::Delete { path }),
        (Kind::CreateFile, Some(diff)) => ("Add", diff),
        (Kind::UpdateFile, diff) if move_to.is_some() && diff.as_deref().is_none_or(str::is_empty) => {
            return Ok(Operation::Update { path, move_to, hunks: Vec::new() });
        }
        (Kind::UpdateFile, Some(diff)) => ("Update", diff),
        (_, None) => return Err(invalid("To create or update a file, give diff.")),
    };
    if ENVELOPE_STARTS.iter().any(|start| diff.trim_start_matches(['\r', '\n']).starts_with(start)) {
        return Err(invalid("Nothing was changed. Send the diff of one file, without the `***` lines around it."));
    }
    let operations =
        v4a::parse(&format!("*** {header} File: {PLACEHOLDER}\n{diff}")).map_err(|cause| match cause.line - 1 {
            0 => invalid(format!("Nothing was changed: {}.", cause.problem)),
            line => invalid(format!("Nothing was changed. In line {line} of the diff: {}.", cause.problem)),
        })?;
    match <[Operation; 1]>::try_from(operations) {
        Ok([Operation::Add { content, .. }]) => Ok(Operation::Add { path, content }),
        Ok([Operation::Update { hunks, move_to: moved_by_diff, .. }]) => {
            Ok(Operation::Update { path, move_to: move_to.or(moved_by_diff), hunks })
        }
        _ => Err(invalid("Nothing was changed: the diff names another file. Make one call for each file.")),
    }
}

fn invalid(message: impl std::fmt::Display) -> ToolError {
    tool_error(message).with_kind(ErrorKind::InvalidArguments)
}
