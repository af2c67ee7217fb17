//! `patch`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, Tool, async_trait};

use super::edit::{Done, Plan, Site};
use super::unified::Diff;
use super::{Files, compute, transaction};
use crate::formats::lint::lint;
use crate::formats::{documents, extension};
use crate::fuzzy::{self, Excerpt, Occurrences, Reason};
use crate::remote::{Snapshot, Step};
use crate::v4a;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Replace,
    Patch,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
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

pub(super) struct Patch(pub(super) Files);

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
        // Some models fill in every parameter, the unused ones with their default or an empty string.
        let is_given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
        let only_a_patch = is_given(&args.patch) && !is_given(&args.old_string) && !is_given(&args.new_string);
        let done = match if only_a_patch { Mode::Patch } else { args.mode.unwrap_or(Mode::Replace) } {
            Mode::Replace => self.replace(args, context).await,
            Mode::Patch => self.apply(args, context).await,
        };
        Ok(tool_result(done.map_err(|error| error.with("success", false))?.reply))
    }
}

impl Patch {
    async fn replace(&self, args: Args, context: &CallContext) -> Result<Done, ToolError> {
        let need = |value: Option<String>, name: &str| {
            value.ok_or_else(|| tool_error(format!("Mode replace needs {name}. A V4A patch goes in `patch` instead.")))
        };
        let (path, old, new) =
            (need(args.path, "path")?, need(args.old_string, "old_string")?, need(args.new_string, "new_string")?);
        let occurrences = if args.replace_all == Some(true) { Occurrences::All } else { Occurrences::One };
        self.0.edit(context, &[path], old.len() + new.len(), move |site| plan(site, &old, &new, occurrences)).await
    }

    async fn apply(&self, args: Args, context: &CallContext) -> Result<Done, ToolError> {
        let patch = args.patch.ok_or_else(|| tool_error("Mode patch needs patch, the text of a V4A patch."))?;
        let size = patch.len();
        let parse = move || v4a::parse(&patch).map_err(|cause| tool_error(format!("Nothing was changed. In {cause}.")));
        let operations = compute(size, parse).await?;
        let paths = transaction::paths(&operations)?;
        self.0.edit(context, &paths.clone(), size, move |site| transaction::plan(site, &paths, &operations)).await
    }
}

fn plan(site: &Site, old: &str, new: &str, occurrences: Occurrences) -> Result<Plan, ToolError> {
    let file = &site.snapshots[0];
    site.check_fresh(file, None)?;
    let (before, format) = site.text(file)?;
    let edit = fuzzy::replace(&before, old, new, occurrences).map_err(|refusal| {
        let ambiguous = matches!(refusal.reason, Reason::Ambiguous(_));
        let alternative = if ambiguous && occurrences == Occurrences::One { ", or set replace_all" } else { "" };
        let error = tool_error(format!("{} was not changed: {refusal}{alternative}.", file.path));
        with_excerpts(error, site, file, ambiguous, &refusal.excerpts)
    })?;
    let bytes = site.encode(&file.path, format, &before, &edit.text)?;
    check_notebook_survives(file, &bytes)?;
    let secret = site.policy.is_secret(file);
    let mut diff = Diff::default();
    let (from, to) = if secret { ("", "") } else { (before.as_str(), edit.text.as_str()) };
    diff.add(Some(&file.target), Some(&file.target), from, to);
    let mut reply = json!({
        "success": true,
        "diff": diff.finish(),
        "files_modified": [file.target],
        "lint": lint(&file.target, Some(&before), &edit.text),
        "resolved_path": file.target,
        "strategy": edit.strategy,
        "replacements": edit.replacements,
    });
    if edit.misindented {
        reply["_warning"] = "old_string left out its line's indentation, and new_string went in as typed after that. \
                             Check the indentation in the diff."
            .into();
    }
    note_forgiven(&mut reply, edit.forgiven.iter().filter(|_| !secret).map(|line| line.text.clone()).collect());
    let step =
        Step::Replace { path: file.target.clone(), old: site.bytes(file)?.clone(), new: bytes, links: file.links };
    Ok(Plan { steps: vec![step], reply, authored: None })
}

/// `read_file` shows a notebook's cells unescaped, so text that is typed to match that view can break its JSON.
fn check_notebook_survives(file: &Snapshot, new: &[u8]) -> Result<(), ToolError> {
    let opens = |bytes: &[u8]| documents::extract("ipynb", bytes).is_some_and(|text| text.is_ok());
    if extension(&file.target) == "ipynb" && file.bytes.as_deref().is_some_and(opens) && !opens(new) {
        return Err(tool_error(format!(
            "{} was not changed, since it would no longer open. read_file shows a notebook's cells, but patch edits its \
             JSON: escape line breaks and quotes as JSON does.",
            file.path
        )));
    }
    Ok(())
}

/// Quotes the file beside the error, where nothing is cleaned or cut.
pub(super) fn with_excerpts(
    error: ToolError,
    site: &Site,
    file: &Snapshot,
    matched: bool,
    excerpts: &[Excerpt],
) -> ToolError {
    let error = match extension(&file.target).as_str() {
        "ipynb" => error.with("_hint", "read_file shows a notebook's cells, but patch edits its JSON."),
        _ => error,
    };
    match excerpts {
        _ if site.policy.is_secret(file) => error,
        [] => error,
        [closest] if !matched => error.with("closest", &closest.text),
        places => error.with("matches", places),
    }
}

pub(super) fn note_forgiven(reply: &mut Value, lines: Vec<String>) {
    if !lines.is_empty() {
        reply["_warning"] =
            "Your text had one word wrong. `differing_lines` quotes the file; check that this was the place.".into();
        reply["differing_lines"] = lines.into();
    }
}
