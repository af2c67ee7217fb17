//! `str_replace_based_edit_tool`, the editor that Anthropic's models are trained on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolyard_protocol::{
    Attachment, ErrorKind, TextResult, ToolError, ToolOutput, ToolResult, tool_error, tool_result,
};
use toolyard_registry::{CallContext, ProviderTool, Tool, async_trait};

use super::access::FileAccess;
use super::edit_reply::{EditReply, WriteReply};
use super::page::{Layout, Numbering};
use super::plain_text;
use super::settings::Settings;
use super::wording::{edit_failure, read_failure, sentences, warning};
use crate::engine::{ChangeSet, Content, Extent, FileError, FileErrorKind, Files, Listing, Text, compute};
use crate::fuzzy::Occurrences;

/// The end of a `view_range` that means the last line.
const TO_THE_END: i64 = -1;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Command {
    View,
    Create,
    StrReplace,
    Insert,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// What to do.
    command: Command,
    /// The file, or a directory to view: absolute, under `~`, or relative to the shell's directory.
    path: String,
    /// For view: the first and the last line to show, counted from 1. The last may be -1, for the end.
    #[schemars(length(equal = 2))]
    view_range: Option<Vec<i64>>,
    /// For create: the whole content.
    file_text: Option<String>,
    /// For str_replace: the text to replace, with enough lines to fit only one place.
    old_str: Option<String>,
    /// For str_replace: what goes in its place. Leave it out to delete the text.
    new_str: Option<String>,
    /// For insert: the number of the line that the text goes after, or 0 for the top.
    insert_line: Option<usize>,
    /// For insert: the lines to add.
    insert_text: Option<String>,
}

#[derive(Default, Serialize)]
struct View {
    content: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    hint: String,
    #[serde(rename = "_warning", skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

pub(super) struct Editor {
    pub(super) access: FileAccess,
    pub(super) settings: Settings,
}

#[async_trait]
impl Tool for Editor {
    type Args = Args;
    const NAME: &str = ProviderTool::AnthropicEditor.name();
    const TOOLSET: &str = ProviderTool::AnthropicEditor.toolset();

    fn description(&self) -> String {
        "Views and edits files. `view` shows a file's lines, each as `number|text`, or a directory's names, or an image. \
         `create` writes a whole file, with any missing directories. `str_replace` swaps old_str for new_str at the one \
         place where it fits. `insert` adds lines. An edit returns its diff."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        // As an output, a failure too goes through this tool's renderer of plain text.
        Ok(self.perform(args, context).await.unwrap_or_else(ToolOutput::from))
    }
}

impl Editor {
    async fn perform(&self, args: Args, context: &CallContext) -> ToolResult {
        let files = self.access.files_for(context).await?;
        let edit = match args.command {
            Command::View => return self.view(&files, &args, context).await,
            Command::Create => return create(&files, args).await,
            Command::StrReplace => replace(&files, args).await?,
            Command::Insert => insert(&files, args).await?,
        };
        let reply = compute(edit.text_bytes(), move || EditReply::for_one_file(&edit)).await?;
        Ok(reply.into_output(&files))
    }

    async fn view(&self, files: &Files, args: &Args, context: &CallContext) -> ToolResult {
        let (first_line, last_line) = lines_to_view(args)?;
        let wanted_lines = last_line - first_line + 1;
        let layout =
            Layout::new(&self.settings, Numbering::Numbered, context.results()).of_lines(first_line, wanted_lines);
        let unrecorded = files.read_unrecorded(&args.path, layout.request(context)).await.map_err(read_failure)?;
        let about_file = View { warning: warning(&unrecorded.reading.notices), ..View::default() };
        match &unrecorded.reading.content {
            Content::Text(text) => {
                let page = layout.fill(&text.text);
                files.record(&unrecorded, page.extent_of(text));
                let hint = hint_about_page(text, first_line + page.lines, last_line, page.cut_lines);
                Ok(tool_result(View { content: page.content, hint, ..about_file }))
            }
            Content::Image(image) => {
                files.record(&unrecorded, Extent::Whole);
                let hint = sentences(["The image is attached.", image.note.as_deref().unwrap_or_default()]);
                let picture = Attachment::Image { media_type: image.media_type.clone(), data: image.data.clone() };
                Ok(tool_result(View { hint, ..about_file }).attach(picture))
            }
            Content::Directory(listing) => Ok(tool_result(view_of_directory(listing, layout, about_file))),
        }
    }
}

/// Returns the numbers of the first and the last line that a call wants to see.
fn lines_to_view(args: &Args) -> Result<(usize, usize), ToolError> {
    let line = |number: i64| usize::try_from(number).unwrap_or(usize::MAX);
    match args.view_range.as_deref() {
        None => Ok((1, usize::MAX)),
        Some(&[first, TO_THE_END]) if first >= 1 => Ok((line(first), usize::MAX)),
        Some(&[first, last]) if first >= 1 && last >= first => Ok((line(first), line(last))),
        Some(range) => Err(invalid(format!(
            "view_range is {range:?}. Give the first and the last line, counted from 1, or -1 as the last for the end."
        ))),
    }
}

/// Says what a page leaves out. `next_line` is the first line that it does not show.
fn hint_about_page(text: &Text, next_line: usize, last_wanted: usize, cut_lines: usize) -> String {
    let total = text.total_lines;
    let mut hints = Vec::new();
    if text.text.is_empty() {
        hints.push(format!("Nothing to show: the file has {total} lines."));
    } else if next_line <= last_wanted.min(total) {
        hints.push(format!("The file has {total} lines. Go on with view_range [{next_line}, -1]."));
    }
    if cut_lines > 0 {
        hints.push("Long lines are truncated; use bash to see the rest of one.".into());
    }
    hints.extend(text.notes.iter().cloned());
    hints.join(" ")
}

fn view_of_directory(listing: &Listing, layout: Layout, about_file: View) -> View {
    let names: String = listing.names.iter().map(|name| name.replace('\n', " ") + "\n").collect();
    let page = Layout { numbering: Numbering::Plain, ..layout }.fill(&names);
    let hint = match listing.total {
        0 => "The directory is empty.".to_owned(),
        total if total > page.lines => {
            format!("These are the first {} of {total} names. Use bash for the rest.", page.lines)
        }
        _ => String::new(),
    };
    View { content: page.content, hint, ..about_file }
}

async fn create(files: &Files, args: Args) -> ToolResult {
    let content = args.file_text.ok_or_else(|| invalid("create needs file_text.".into()))?;
    let written = files.write(&args.path, content).await.map_err(|error| edit_failure(error, ""))?;
    let reply = compute(written.text_bytes(), move || WriteReply::of(&written)).await?;
    Ok(tool_result(reply).rendered_by(plain_text::write_file))
}

async fn replace(files: &Files, args: Args) -> Result<ChangeSet, ToolError> {
    let old = args.old_str.ok_or_else(|| invalid("str_replace needs old_str.".into()))?;
    let new = args.new_str.unwrap_or_default();
    files.replace(&args.path, old, new, Occurrences::One).await.map_err(failure_of_partial_edit)
}

async fn insert(files: &Files, args: Args) -> Result<ChangeSet, ToolError> {
    let after_line = args.insert_line.ok_or_else(|| invalid("insert needs insert_line.".into()))?;
    // Earlier versions of the tool took the text as `new_str`, and models still send that.
    let text = args.insert_text.or(args.new_str).ok_or_else(|| invalid("insert needs insert_text.".into()))?;
    files.insert(&args.path, after_line, text).await.map_err(failure_of_partial_edit)
}

fn failure_of_partial_edit(error: FileError) -> ToolError {
    let advice = if error.kind() == FileErrorKind::NotFound { "Make it with the command create." } else { "" };
    edit_failure(error, advice)
}

fn invalid(message: String) -> ToolError {
    tool_error(message).with_kind(ErrorKind::InvalidArguments)
}

/// Renders a view or a failure. An edit that succeeded brings its own renderer.
pub(super) fn as_text(text: &mut TextResult) {
    plain_text::read_file(text);
    plain_text::patch_refusal(text);
}
