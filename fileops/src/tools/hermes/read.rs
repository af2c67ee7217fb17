//! `read_file`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolyard_protocol::{Attachment, ErrorKind, ToolError, ToolOutput, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, ResultFormat, Tool, async_trait};

use crate::engine::{Content, Extent, Image, Listing, Reading, Text};
use crate::tools::access::FileAccess;
use crate::tools::page::{Layout, Numbering, Page};
use crate::tools::settings::Settings;
use crate::tools::wording::{read_failure, sentences, warning};

const DEFAULT_LINES: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The file: absolute, under `~`, or relative to the terminal's directory.
    path: String,
    /// The first line to return, counted from 1. Default 1.
    offset: Option<i64>,
    /// How many lines to return. Default 500.
    limit: Option<i64>,
    /// Whether each line starts with its number and a `|`. Default true.
    line_numbers: Option<bool>,
}

#[derive(Default, Serialize)]
struct Reply {
    content: String,
    total_lines: usize,
    file_size: u64,
    truncated: bool,
    is_binary: bool,
    is_image: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated_by: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated_lines: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    encoding_guessed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    extracted_document: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    hint: String,
    #[serde(rename = "_warning", skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

pub(crate) struct ReadFile {
    pub(crate) access: FileAccess,
    pub(crate) settings: Settings,
}

#[async_trait]
impl Tool for ReadFile {
    type Args = Args;
    const NAME: &str = "read_file";
    const TOOLSET: &str = "file";

    fn description(&self) -> String {
        format!(
            "Reads a page of a text file, at most {} lines, each as `number|text`; the prefix is not part of the file. \
             When `truncated` is true, go on from `next_offset`. Notebooks, PDFs, .docx and .xlsx files come back as \
             text, images are shown, and a directory is listed. It acts wherever the terminal does.",
            self.settings.max_lines
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        // As an output, a failure too goes through this tool's renderer of plain text.
        Ok(self.read(args, context).await.unwrap_or_else(ToolOutput::from))
    }
}

impl ReadFile {
    async fn read(&self, args: Args, context: &CallContext) -> ToolResult {
        let layout = self.layout(&args, context.results());
        let files = self.access.files_for(context).await?;
        let unrecorded = files.read_unrecorded(&args.path, layout.request(context)).await.map_err(read_failure)?;
        let reading = &unrecorded.reading;
        let about_file = Reply { file_size: reading.size, warning: warning(&reading.notices), ..Reply::default() };
        match &reading.content {
            Content::Text(text) => {
                let page = layout.fill(&text.text);
                files.record(&unrecorded, page.extent_of(text));
                Ok(tool_result(text_reply(text, page, &layout, about_file)))
            }
            Content::Image(image) => {
                files.record(&unrecorded, Extent::Whole);
                Ok(image_output(image, about_file))
            }
            Content::Directory(listing) => Err(directory_failure(reading, listing, &layout)),
        }
    }

    fn layout(&self, args: &Args, results: ResultFormat) -> Layout {
        let at_least_one = |number: i64| usize::try_from(number).unwrap_or(0).max(1);
        let numbering = if args.line_numbers == Some(false) { Numbering::Plain } else { Numbering::Numbered };
        let first_line = args.offset.map_or(1, at_least_one);
        let count = args.limit.map_or(DEFAULT_LINES, at_least_one);
        Layout::new(&self.settings, numbering, results).of_lines(first_line, count)
    }
}

fn text_reply(text: &Text, page: Page, layout: &Layout, about_file: Reply) -> Reply {
    let total_lines = text.total_lines;
    let next_line = layout.first_line + page.lines;
    let truncated = next_line <= total_lines;
    let mut hints = Vec::new();
    if truncated {
        let range = format!("Lines {} to {} of {total_lines}", layout.first_line, next_line - 1);
        hints.push(format!("{range}. Go on with offset={next_line}."));
    } else if page.lines == 0 {
        hints.push(format!("Nothing to show: the file has {total_lines} lines."));
    }
    if page.cut_lines > 0 {
        hints.push("Long lines are truncated; use the terminal to see the rest of one.".into());
    }
    if let Some(encoding) = text.encoding.as_ref().filter(|_| text.encoding_is_guessed) {
        hints.push(format!("The encoding {encoding} is a guess, so characters beyond ASCII may be wrong."));
    }
    hints.extend(text.notes.iter().cloned());
    let limit_reached = if page.lines < layout.max_lines { "characters" } else { "lines" };
    Reply {
        content: page.content,
        total_lines,
        truncated,
        next_offset: truncated.then_some(next_line),
        truncated_by: truncated.then_some(limit_reached),
        truncated_lines: Some(page.cut_lines).filter(|count| *count > 0),
        encoding: text.encoding.clone(),
        encoding_guessed: text.encoding_is_guessed,
        extracted_document: text.is_extracted,
        hint: hints.join(" "),
        ..about_file
    }
}

fn image_output(image: &Image, about_file: Reply) -> ToolOutput {
    let attached = format!("The image ({}) is attached.", image.media_type);
    let hint = sentences([attached.as_str(), image.note.as_deref().unwrap_or_default()]);
    let reply = Reply { is_binary: true, is_image: true, hint, ..about_file };
    tool_result(reply).attach(Attachment::Image { media_type: image.media_type.clone(), data: image.data.clone() })
}

/// Lists a directory. The result is still a failure, so that a script never takes a listing for the text of a file.
fn directory_failure(reading: &Reading, listing: &Listing, layout: &Layout) -> ToolError {
    let names = listing.names.get(layout.first_line - 1..).unwrap_or_default();
    let names = &names[..names.len().min(layout.max_lines)];
    let lines: String = names.iter().map(|name| name.replace('\n', " ") + "\n").collect();
    let shown = Layout { numbering: Numbering::Plain, ..*layout }.fill(&lines).lines;

    let total = listing.total;
    let last = layout.first_line - 1 + shown;
    let extent = if total == 0 {
        "It is empty.".to_owned()
    } else if shown == total {
        format!("It has {total} {}.", if total == 1 { "entry" } else { "entries" })
    } else if shown == 0 {
        format!("It has {total} entries, and none can be shown at this offset.")
    } else if last < listing.names.len() {
        format!("Entries {} to {last} of {total}. Go on with offset={}.", layout.first_line, last + 1)
    } else {
        format!("Entries {} to {last} of {total}.", layout.first_line)
    };
    let failure = tool_error(format!("{} is a directory. {extent}", reading.path));
    let failure = failure.with_kind(ErrorKind::InvalidArguments).with("entries", &names[..shown]);
    match warning(&reading.notices) {
        Some(warning) => failure.with("_warning", warning),
        None => failure,
    }
}
