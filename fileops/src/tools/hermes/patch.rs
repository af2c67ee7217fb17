//! `patch`.

use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_protocol::{ErrorKind, ToolError, ToolResult, tool_error};
use toolyard_registry::{CallContext, Tool, async_trait};

use crate::engine::{FileErrorKind, Files, compute};
use crate::fuzzy::Occurrences;
use crate::tools::access::FileAccess;
use crate::tools::edit_reply::EditReply;
use crate::tools::wording::edit_failure;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Replace,
    Patch,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// `replace` (the default) takes path, old_string and new_string; `patch` takes patch.
    mode: Option<Mode>,
    /// The file: absolute, under `~`, or relative to the terminal's directory.
    path: Option<String>,
    /// The text to replace, copied from the file, with enough lines to fit only one place.
    old_string: Option<String>,
    /// What goes in its place. An empty string deletes it.
    new_string: Option<String>,
    /// Replace every occurrence. Default false.
    replace_all: Option<bool>,
    /// A V4A patch.
    patch: Option<String>,
    /// Accepted for compatibility; it has no effect.
    #[serde(rename = "cross_profile")]
    _cross_profile: Option<bool>,
}

impl Args {
    /// Some models fill in every parameter, the unused ones with their default or an empty string. So a patch that
    /// comes alone decides the mode.
    fn mode(&self) -> Mode {
        let is_given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
        let has_only_a_patch = is_given(&self.patch) && !is_given(&self.old_string) && !is_given(&self.new_string);
        if has_only_a_patch { Mode::Patch } else { self.mode.unwrap_or(Mode::Replace) }
    }
}

pub(crate) struct Patch {
    pub(crate) access: FileAccess,
}

#[async_trait]
impl Tool for Patch {
    type Args = Args;
    const NAME: &str = "patch";
    const TOOLSET: &str = "file";

    fn description(&self) -> String {
        "Edits files and returns a diff. Mode `replace` swaps old_string for new_string in one file. Slips in spacing, \
         indentation and quotes are forgiven; other differences are refused, with the closest lines. \
         Mode `patch` applies a V4A patch, to all its files or none:\n\
         *** Begin Patch\n\
         *** Update File: path\n\
         *** Move to: new path (optional)\n\
         @@ a line above the change, such as the function's first (optional)\n \
         context\n\
         -removed\n\
         +added\n\
         *** Add File: path\n\
         +line\n\
         *** Delete File: path\n\
         *** End Patch"
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        // As an output, a failure too goes through this tool's renderer of plain text.
        Ok(self.edit(args, context).await.unwrap_or_else(|failure| failure.with("success", false).into()))
    }
}

impl Patch {
    async fn edit(&self, args: Args, context: &CallContext) -> ToolResult {
        let files = self.access.files_for(context).await?;
        let reply = match args.mode() {
            Mode::Replace => replace(&files, args).await?,
            Mode::Patch => apply(&files, args).await?,
        };
        Ok(reply.into_output(&files))
    }
}

async fn replace(files: &Files, args: Args) -> Result<EditReply, ToolError> {
    let missing = |name: &str| invalid(format!("Mode replace needs {name}. A V4A patch goes in `patch` instead."));
    let path = args.path.ok_or_else(|| missing("path"))?;
    let old = args.old_string.ok_or_else(|| missing("old_string"))?;
    let new = args.new_string.ok_or_else(|| missing("new_string"))?;
    let occurrences = if args.replace_all == Some(true) { Occurrences::All } else { Occurrences::One };

    let edit = files.replace(&path, old, new, occurrences).await.map_err(|error| {
        let advice = match error.kind() {
            FileErrorKind::NotFound => "Create it with write_file.",
            FileErrorKind::AmbiguousMatch if occurrences == Occurrences::One => "Or set replace_all.",
            _ => "",
        };
        edit_failure(error, advice)
    })?;
    Ok(compute(edit.text_bytes(), move || EditReply::for_one_file(&edit)).await?)
}

async fn apply(files: &Files, args: Args) -> Result<EditReply, ToolError> {
    let patch = args.patch.ok_or_else(|| invalid("Mode patch needs patch, the text of a V4A patch.".into()))?;
    let edit = files.apply_patch(patch).await.map_err(|error| {
        let advice = if error.kind() == FileErrorKind::NotFound { "Nothing was changed." } else { "" };
        edit_failure(error, advice)
    })?;
    Ok(compute(edit.text_bytes(), move || EditReply::for_patch(&edit)).await?)
}

fn invalid(message: String) -> ToolError {
    tool_error(message).with_kind(ErrorKind::InvalidArguments)
}
