//! The results of the tools that change files.

use serde::Serialize;
use serde_json::{Map, Value, json};
use toolyard_protocol::{ToolOutput, tool_result};

use super::plain_text;
use super::wording::warning;
use crate::engine::{ChangeSet, Files, Notice, Version};
use crate::formats::lint::Lint;
use crate::fuzzy::Strategy;

/// The result of writing a whole file.
#[derive(Serialize)]
pub(super) struct WriteReply {
    bytes_written: usize,
    dirs_created: bool,
    lint: Option<Lint>,
    resolved_path: String,
    files_modified: [String; 1],
    #[serde(rename = "_warning", skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

impl WriteReply {
    pub(super) fn of(written: &ChangeSet) -> Self {
        let change = &written.changes[0];
        let content = change.after.as_ref().and_then(Version::content).unwrap_or_default();
        Self {
            bytes_written: content.len(),
            dirs_created: !written.created_directories.is_empty(),
            lint: written.files[0].lint(),
            resolved_path: change.path.clone(),
            files_modified: [change.path.clone()],
            warning: warning(&written.notices),
        }
    }
}

/// The result of changing parts of files.
#[derive(Default, Serialize)]
pub(super) struct EditReply {
    success: bool,
    diff: String,
    files_modified: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files_created: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files_deleted: Vec<String>,
    /// One outcome for an edit within one file, and one for each path of a patch.
    lint: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved_path: Option<String>,
    strategy: Option<Strategy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replacements: Option<usize>,
    #[serde(rename = "_warning", skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    differing_lines: Vec<String>,
}

impl EditReply {
    /// Returns the part of a reply that all kinds of edit share.
    fn of(edit: &ChangeSet) -> Self {
        let diff = edit.unified_diff();
        Self { success: true, diff, strategy: edit.strategy, warning: warning(&edit.notices), ..Self::default() }
    }

    /// Describes an edit within one file.
    pub(super) fn for_one_file(edit: &ChangeSet) -> Self {
        let path = &edit.changes[0].path;
        Self {
            files_modified: vec![path.clone()],
            lint: json!(edit.files[0].lint()),
            resolved_path: Some(path.clone()),
            replacements: Some(edit.replacements),
            differing_lines: forgiven_lines(edit).map(|(_, line)| line.clone()).collect(),
            ..Self::of(edit)
        }
    }

    /// Describes a patch, which may also add, move and delete files.
    pub(super) fn for_patch(edit: &ChangeSet) -> Self {
        let mut reply = Self::of(edit);
        let mut lints = Map::new();
        for file in &edit.files {
            if let (Some(path), Some(lint)) = (&file.to, file.lint()) {
                lints.insert(path.clone(), json!(lint));
            }
            if file.from != file.to {
                reply.files_created.extend(file.to.clone());
                reply.files_deleted.extend(file.from.clone());
            }
            for path in file.from.iter().chain(&file.to) {
                if !reply.files_modified.contains(path) {
                    reply.files_modified.push(path.clone());
                }
            }
        }
        reply.lint = lints.into();
        reply.differing_lines = forgiven_lines(edit).map(|(path, line)| format!("{path}:{line}")).collect();
        reply
    }

    /// Makes the result, whose plain text shows paths from the directory that `files` starts them at.
    pub(super) fn into_output(self, files: &Files) -> ToolOutput {
        let directory = files.directory();
        tool_result(self).rendered_by(move |text| plain_text::patch(text, &directory))
    }
}

/// Returns the path and the text of each line in which a misspelt word was forgiven.
fn forgiven_lines(edit: &ChangeSet) -> impl Iterator<Item = (&String, &String)> {
    edit.notices.iter().filter_map(|notice| match notice {
        Notice::ForgivenWord { path, line } => Some((path, line)),
        _ => None,
    })
}
