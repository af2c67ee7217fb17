//! The `undo` tool.

use std::path::{Component, Path, PathBuf};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{ErrorKind, TextResult, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, Effect, Entry, Fact, Tool};

use crate::store::Ancestor;
use crate::undo::{ChangingCall, FileChange, Options, Outcome, Problem, Selection, Undo, UndoError, printable};

pub(crate) const NAME: &str = "undo";
const CALLS_LISTED: usize = 30;
const FILES_LISTED_PER_CALL: usize = 20;

/// Who reads the results.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Ignored files are counted and not named.
    Model,
    /// Ignored files are named. Their content is never shown.
    Person,
}

/// Makes the `undo` tool.
pub fn tool(undo: Undo, audience: Audience) -> Entry {
    // A sub-agent's undo could take back the work of its siblings and of its parent.
    Entry::new(UndoTool { undo, audience }).with_effect(Effect::Edits).with_fact(Fact::TopLevelOnly).with_text(render)
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Diff,
    Undo,
    Redo,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    /// What to do.
    action: Action,
    /// For diff and undo: the id of a call, from list. The default is the latest call that is not undone.
    id: Option<String>,
    /// In place of id: this call and all later ones.
    since: Option<String>,
    /// For undo and redo: only say what would change.
    #[serde(default)]
    dry_run: bool,
    /// For undo and redo: paths to leave as they are, relative to the project.
    #[serde(default)]
    keep: Vec<String>,
}

struct UndoTool {
    undo: Undo,
    audience: Audience,
}

#[async_trait]
impl Tool for UndoTool {
    type Args = Args;
    const NAME: &str = NAME;
    const TOOLSET: &str = NAME;

    fn description(&self) -> String {
        "Lists the calls that changed the project's files, shows a call's diff, takes its changes back, or redoes the \
         last undo. It covers edits, commands, scripts and jobs, but not ignored folders, .git or anything outside the \
         project. Changes that others made are kept; if they overlap, nothing changes and the conflict is shown."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let selection = selection_of(&args)?;
        let options = self.options_of(&args, context)?;
        let reply = match args.action {
            Action::List => self.undo.list(CALLS_LISTED).await.map(|calls| self.calls_json(&calls)),
            Action::Diff => self.undo.diff_for_model(selection).await.map(|diff| {
                let id = diff.calls.first().map(u64::to_string);
                self.with_files(json!({"id": id, "diff": diff.text}), &diff.files)
            }),
            Action::Undo => self.undo.undo(selection, options).await.map(|outcome| self.outcome_json(&outcome, &args)),
            Action::Redo => self.undo.redo(options).await.map(|outcome| self.outcome_json(&outcome, &args)),
        };
        reply.map(tool_result).map_err(|error| self.refusal(error))
    }
}

impl UndoTool {
    fn options_of(&self, args: &Args, context: &CallContext) -> Result<Options, ToolError> {
        let mut options = Options::default();
        options.is_dry_run = args.dry_run;
        options.lineage.extend(context.call_id().map(|id| Ancestor { id: id.number(), tool: NAME.into() }));
        for named in &args.keep {
            let path = Path::new(named);
            let relative = path.strip_prefix(self.undo.project()).unwrap_or(path);
            let relative: PathBuf = relative.components().filter(|part| *part != Component::CurDir).collect();
            if !relative.components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(invalid(format!("{named} is not a path in the project.")));
            }
            options = options.keep(relative);
        }
        Ok(options)
    }

    fn shows(&self, is_ignored: bool) -> bool {
        !is_ignored || self.audience == Audience::Person
    }

    /// Adds the fields `files` and, if some are not named, `ignored_files`.
    fn with_files(&self, mut reply: Value, files: &[FileChange]) -> Value {
        let shown = files.iter().filter(|file| self.shows(file.is_ignored));
        let shown: Vec<Value> =
            shown.map(|file| json!({"path": printable(&file.path), "change": file.change.to_string()})).collect();
        if shown.len() < files.len() {
            reply["ignored_files"] = (files.len() - shown.len()).into();
        }
        reply["files"] = shown.into();
        reply
    }

    fn calls_json(&self, calls: &[ChangingCall]) -> Value {
        json!({"calls": calls.iter().map(|call| self.call_json(call)).collect::<Vec<_>>()})
    }

    fn call_json(&self, call: &ChangingCall) -> Value {
        let shown = call.files.iter().filter(|file| self.shows(file.is_ignored)).take(FILES_LISTED_PER_CALL);
        let files: Vec<String> = shown.map(|file| printable(&file.path)).collect();
        let time = jiff::Timestamp::try_from(call.time).ok().map(|time| format!("{time:.0}"));
        let mut reply = json!({"id": call.id.to_string(), "tool": call.tool, "time": time, "files": files, "undone": call.is_undone});
        if files.len() < call.files.len() {
            reply["other_files"] = (call.files.len() - files.len()).into();
        }
        if let Some(parent) = call.part_of {
            reply["part_of"] = parent.to_string().into();
        }
        reply
    }

    fn outcome_json(&self, outcome: &Outcome, args: &Args) -> Value {
        let calls: Vec<String> = outcome.calls.iter().map(u64::to_string).collect();
        let mut reply = json!({"calls": calls, "dry_run": args.dry_run, "left": self.problems_json(&outcome.left)});
        if !outcome.remarks.is_empty() {
            reply["note"] = outcome.remarks.join(" ").into();
        }
        self.with_files(reply, &outcome.files)
    }

    fn problems_json(&self, problems: &[Problem]) -> Vec<Value> {
        let as_json = |problem: &Problem| {
            let path = if self.shows(problem.is_ignored) { printable(&problem.path) } else { "an ignored file".into() };
            let mut reply = json!({"path": path, "reason": problem.reason});
            if !problem.diff.is_empty() {
                reply["diff"] = problem.diff.as_str().into();
            }
            reply
        };
        problems.iter().map(as_json).collect()
    }

    fn refusal(&self, error: UndoError) -> ToolError {
        match &error {
            UndoError::Conflict(conflicts) => tool_error(&error)
                .with_kind(ErrorKind::Conflict)
                .with("conflicts", self.problems_json(conflicts))
                .with("hint", "Undo the later calls first, or name the paths in `keep` to undo the rest."),
            UndoError::NothingReversible(left) => tool_error(&error).with("left", self.problems_json(left)),
            UndoError::Failed(_) => ToolError::from_source(ErrorKind::Failed, error),
            _ => ToolError::from_source(ErrorKind::NotFound, error),
        }
    }
}

fn selection_of(args: &Args) -> Result<Selection, ToolError> {
    let number =
        |text: &str| text.trim().parse().map_err(|_| invalid(format!("{text:?} is no call's id; list shows them.")));
    match (&args.id, &args.since) {
        (None, None) => Ok(Selection::Latest),
        _ if args.action == Action::Redo => Err(invalid("redo takes no id: it takes back the latest undo.".into())),
        (Some(id), None) => number(id).map(Selection::Call),
        (None, Some(since)) => number(since).map(Selection::Since),
        (Some(_), Some(_)) => Err(invalid("Give id or since, not both.".into())),
    }
}

fn invalid(message: String) -> ToolError {
    tool_error(message).with_kind(ErrorKind::InvalidArguments)
}

/// Shows a diff as it is. It names its files itself.
fn render(text: &mut TextResult) {
    let diff = text.take_str("diff");
    if !diff.is_empty() {
        text.block(&diff);
        text.omit(&["files"]);
    }
}
