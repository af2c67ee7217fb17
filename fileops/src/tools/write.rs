//! `write_file`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toolyard_protocol::{ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, Tool, async_trait};

use super::Files;
use super::edit::{Plan, Site};
use crate::formats::lint::lint;
use crate::formats::{documents, extension, text};
use crate::fuzzy::decode::split_number;
use crate::remote::{Kind, Snapshot, Step};
use crate::{Extent, Fingerprint};

/// In these, `1|text` is likely a row of data.
const TABLE_EXTENSIONS: [&str; 6] = ["csv", "dat", "psv", "tbl", "tsv", "unl"];

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The file: absolute, under `~`, or relative to the terminal's directory.
    path: String,
    /// The whole new content.
    content: String,
    /// Accepted for compatibility; it has no effect.
    #[serde(rename = "cross_profile")]
    _cross_profile: Option<bool>,
}

pub(super) struct WriteFile(pub(super) Files);

#[async_trait]
impl Tool for WriteFile {
    type Args = Args;
    const NAME: &str = "write_file";
    const TOOLSET: &str = "file";

    fn description(&self) -> String {
        "Creates a file, with any missing directories, or replaces all its content. To change part of a file, use patch. \
         An existing file keeps its encoding, line endings and permissions. The write is refused if the file has changed \
         since you read it. `lint` reports syntax errors in Python, JSON, YAML and TOML."
            .into()
    }

    async fn call(&self, Args { path, content, .. }: Args, context: &CallContext) -> ToolResult {
        let done = self.0.edit(context, &[path], content.len(), move |site| plan(site, &content)).await;
        let mut done = done.map_err(|error| error.with("bytes_written", 0))?;
        done.reply["dirs_created"] = done.made_directories.into();
        Ok(tool_result(done.reply))
    }
}

fn plan(site: &Site, content: &str) -> Result<Plan, ToolError> {
    let file = &site.snapshots[0];
    let old = if file.kind == Kind::Missing { None } else { Some(site.bytes(file)?) };
    let extent = site.check_fresh(file, old.map(|bytes| &bytes[..]))?;
    let decoded = old.and_then(|bytes| text::decode(bytes));
    let (before, format) = decoded.as_ref().map(|(text, format)| (text.as_str(), *format)).unwrap_or_default();
    check_not_a_view(file, before, content)?;
    let after = format.conform(before, content);
    let new = site.encode(&file.path, format, before, &after)?;
    let mut reply = json!({
        "bytes_written": new.len(),
        "dirs_created": false,
        "lint": lint(&file.target, old.map(|_| before).filter(|text| !text.is_empty()), &after),
        "resolved_path": file.target,
        "files_modified": [file.target],
    });
    if old.is_some() && extent == Some(Extent::Partial) {
        reply["_warning"] = "No single read showed you all of this file, and all of it has been replaced.".into();
    }
    let (path, authored) = (file.target.clone(), Some((file.target.clone(), Fingerprint::of(&new))));
    let step = match old {
        Some(old) => Step::Replace { path, old: old.clone(), new, links: file.links },
        None => Step::Create { path, new },
    };
    Ok(Plan { steps: vec![step], reply, authored })
}

/// Refuses content that is how `read_file` shows a file, not what the file should hold.
fn check_not_a_view(file: &Snapshot, before: &str, content: &str) -> Result<(), ToolError> {
    let extension = extension(&file.target);
    let is_table = || {
        let bars = |line: &str| line.matches('|').count();
        let first = content.lines().next().map_or(0, bars);
        TABLE_EXTENSIONS.contains(&extension.as_str()) || (first > 1 && content.lines().all(|line| bars(line) == first))
    };
    let was_numbered = || before.lines().next().is_some_and(|line| split_number(line, "|").is_some());
    if (is_numbered(content) && !was_numbered() && !is_table()) || numbers_lines_of(before, content) {
        return Err(tool_error(
            "The content has a line number and `|` before its lines, as read_file shows them. Send the text without \
             them, or use the terminal if they are meant.",
        ));
    }
    let is_document = |bytes: &[u8]| documents::extract(&extension, bytes).is_some_and(|text| text.is_ok());
    if file.bytes.as_deref().is_some_and(is_document)
        && !(extension == "ipynb" && content.trim_start().starts_with('{'))
    {
        return Err(tool_error(format!(
            "read_file shows only the text of {}; writing text over it would destroy the document. Edit it with a script.",
            file.path
        )));
    }
    Ok(())
}

/// Whether most of the content is the file's own lines behind their numbers, even if some were added or left out.
fn numbers_lines_of(before: &str, content: &str) -> bool {
    let mut numbered = content.lines().filter_map(|line| split_number(line, "|")).peekable();
    let old: Vec<&str> = if numbered.peek().is_some() { before.lines().collect() } else { Vec::new() };
    let old_line = |number: u64| old.get(usize::try_from(number).ok()?.checked_sub(1)?);
    let copied = numbered.filter(|(number, text)| old_line(*number) == Some(text)).count();
    copied > 1 && 2 * copied > content.lines().count()
}

fn is_numbered(text: &str) -> bool {
    let numbers: Option<Vec<u64>> = text.lines().map(|line| Some(split_number(line, "|")?.0)).collect();
    numbers.is_some_and(|numbers| {
        numbers.len() > 1 && numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]))
    })
}
