//! `read_file`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolyard_protocol::{Attachment, ToolError, ToolOutput, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, Tool, async_trait};

use super::page::{Page, Window};
use super::{Files, Settings, compute};
use crate::formats::{documents, extension, image_type, text};
use crate::policy::Policy;
use crate::remote::{self, Kind, LargePage, PageRequest, Probed, Snapshot};
use crate::{Extent, FileKey, Fingerprint};

const DEFAULT_LINES: usize = 500;
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_SIMILAR_FILES: usize = 5;
const MIN_NAME_LIKENESS: f64 = 0.6;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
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
    extracted_document: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    hint: String,
}

pub(super) struct ReadFile {
    pub(super) files: Files,
    pub(super) settings: Settings,
}

#[async_trait]
impl Tool for ReadFile {
    type Args = Args;
    const NAME: &str = "read_file";
    const TOOLSET: &str = "file";

    fn description(&self) -> String {
        format!(
            "Reads a page of a text file, at most {} lines, each as `number|text`; the prefix is not part of the file. \
             When `truncated` is true, go on from `next_offset`. Notebooks, .docx and .xlsx files come back as text, \
             and images are shown. It acts wherever the terminal does.",
            self.settings.max_lines
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let at_least_one = |number: i64| usize::try_from(number).unwrap_or(0).max(1);
        let numbered = args.line_numbers.unwrap_or(true);
        // Text without numbers is for a program to parse, so only the page limits a line.
        let max_line_length = if numbered { self.settings.max_line_length } else { self.settings.max_chars };
        let window = Window {
            first: args.offset.map_or(1, at_least_one),
            count: args.limit.map_or(DEFAULT_LINES, at_least_one).min(self.settings.max_lines),
            numbered,
            limits: Settings { max_line_length, ..self.settings },
        };
        // A character takes four bytes at most, and one more than is shown tells that there was more.
        let line_bytes = 4 * (max_line_length + 2);
        let total_bytes = 4 * self.settings.max_chars + 2 * line_bytes;
        let request = PageRequest { first: window.first, count: window.count, line_bytes, total_bytes };

        let shell = self.files.pool.shell_for(context).await?;
        let mut policy = Policy::for_reading(context.host(), &shell);
        let mut probed = remote::look(&shell, context, &policy.landmarks, &args.path, &request).await?;
        policy.set_resolved(std::mem::take(&mut probed.landmarks));
        let file = &probed.files[0];
        if file.kind == Kind::File && policy.is_secret(file) {
            return Err(tool_error(format!(
                "Read denied: {} may hold secrets. Read its template, such as .env.example, or ask the user.",
                file.path
            )));
        }
        let (registry, agent) = (self.files.registry.clone(), context.agent().id().to_owned());
        let key = FileKey::new(shell.environment_id(), &file.target);
        // A small archive can unpack to a large document, and a missing file can have many neighbours.
        let is_text = file.bytes.as_ref().is_some_and(|bytes| !bytes.starts_with(b"PK"));
        let cost = if is_text { file.size as usize } else { usize::MAX };
        compute(cost, move || {
            let result = render(&probed, window);
            let extent = result.as_ref().map_or(Extent::Partial, |(_, extent)| *extent);
            match &probed.files[0].bytes {
                Some(bytes) => registry.record_read(&agent, &key, Fingerprint::of(bytes), extent),
                None => registry.forget(&agent, &key),
            }
            result.map(|(output, _)| output)
        })
        .await
    }
}

fn render(probed: &Probed, window: Window) -> Result<(ToolOutput, Extent), ToolError> {
    let file = &probed.files[0];
    if let Some(obstacle) = file.obstacle() {
        return Err(tool_error(obstacle));
    }
    let reply = match (&file.bytes, probed.large_page()) {
        (Some(bytes), _) => match image_type(bytes) {
            Some(media_type) => return Ok((image(file, bytes, media_type)?, Extent::Whole)),
            None => loaded(file, bytes, window)?,
        },
        (None, Some(page)) => large(file, &page, window)?,
        (None, None) if file.kind == Kind::Missing => return Err(missing(probed)),
        (None, None) => return Err(tool_error(format!("{} grew while it was being read. Read it again.", file.path))),
    };
    let whole = window.first == 1 && !reply.truncated && reply.truncated_lines.is_none() && !reply.extracted_document;
    Ok((tool_result(Reply { file_size: file.size, ..reply }), if whole { Extent::Whole } else { Extent::Partial }))
}

fn loaded(file: &Snapshot, bytes: &[u8], window: Window) -> Result<Reply, ToolError> {
    let paged = |text: &str| {
        let total = memchr::memchr_iter(b'\n', text.as_bytes()).count()
            + usize::from(!text.is_empty() && !text.ends_with('\n'));
        reply(window.fill(text.split_inclusive('\n').skip(window.first - 1)), total, window)
    };
    let failure = match documents::extract(&extension(&file.target), bytes) {
        Some(Ok(text)) => return Ok(Reply { extracted_document: true, ..paged(&text) }),
        Some(Err(cause)) => Some(cause),
        None => None,
    };
    match (text::decode(bytes), failure) {
        (Some((text, format)), _) => Ok(Reply { encoding: format.encoding(), ..paged(&text) }),
        (None, Some(cause)) => Err(binary(file, &format!("is a document whose text cannot be extracted: {cause}"))),
        (None, None) => Err(binary(file, "is a binary file")),
    }
}

fn large(file: &Snapshot, page: &LargePage, window: Window) -> Result<Reply, ToolError> {
    let Some((_, start)) = text::decode(page.start) else {
        return Err(binary(file, "is a binary file, or a document or image over 16 MiB")
            .with("is_image", image_type(page.start).is_some()));
    };
    let lines = text::decode_lines(page.lines);
    let mut filled = window.fill(lines.split_inclusive('\n'));
    filled.full |= filled.lines < window.count;
    let encoding = start.encoding().filter(|name| name.starts_with("UTF"));
    Ok(Reply { encoding, ..reply(filled, page.total_lines, window) })
}

fn reply(page: Page, total_lines: usize, window: Window) -> Reply {
    let next = window.first + page.lines;
    let truncated = next <= total_lines;
    let mut hints = Vec::new();
    if truncated {
        hints.push(format!("Lines {} to {} of {total_lines}. Go on with offset={next}.", window.first, next - 1));
    } else if page.lines == 0 {
        hints.push(format!("Nothing to show: the file has {total_lines} lines."));
    }
    if page.clipped_lines > 0 {
        hints.push("Long lines are truncated; use the terminal to see the rest of one.".into());
    }
    Reply {
        content: page.content,
        total_lines,
        truncated,
        next_offset: truncated.then_some(next),
        truncated_by: truncated.then_some(if page.full { "characters" } else { "lines" }),
        truncated_lines: Some(page.clipped_lines).filter(|count| *count > 0),
        hint: hints.join(" "),
        ..Reply::default()
    }
}

fn image(file: &Snapshot, bytes: &[u8], media_type: &str) -> ToolResult {
    if bytes.len() > MAX_IMAGE_BYTES {
        return Err(binary(file, "is an image over 5 MiB, too large to show").with("is_image", true));
    }
    let hint = format!("The image ({media_type}) is attached.");
    let reply = Reply { file_size: file.size, is_binary: true, is_image: true, hint, ..Reply::default() };
    Ok(tool_result(reply).attach(Attachment::Image { media_type: media_type.into(), data: bytes.to_vec() }))
}

fn binary(file: &Snapshot, problem: &str) -> ToolError {
    let error = tool_error(format!("{} {problem}. Inspect or convert it in the terminal.", file.path));
    error.with("is_binary", true).with("is_image", false).with("file_size", file.size)
}

fn missing(probed: &Probed) -> ToolError {
    let file = &probed.files[0];
    let (directory, wanted) = file.target.rsplit_once('/').unwrap_or_default();
    let wanted = wanted.to_lowercase();
    let stem = |name: &str| name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let same_stem = !stem(&name).is_empty() && stem(&name) == stem(&wanted);
        1.0 - strsim::osa_distance(&name, &wanted) as f64 / name.len().max(wanted.len()) as f64
            + if same_stem { 0.6 } else { 0.0 }
    };
    let mut similar: Vec<(f64, &str)> = probed.neighbours().map(|name| (likeness(name), name)).collect();
    similar.retain(|(likeness, _)| *likeness >= MIN_NAME_LIKENESS);
    similar.sort_by(|left, right| right.0.total_cmp(&left.0));
    let similar: Vec<String> =
        similar.iter().take(MAX_SIMILAR_FILES).map(|(_, name)| format!("{directory}/{name}")).collect();
    let error = tool_error(format!("File not found: {}", file.path));
    if similar.is_empty() { error } else { error.with("similar_files", similar) }
}
