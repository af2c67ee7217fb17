//! `toolyard diff`, `toolyard undo` and `toolyard redo`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};
use toolyard_history::{Audience, Selection, Undo, find_project, named_project, printable};
use toolyard_protocol::Budget;
use toolyard_registry::{BoxError, CallContext};

use super::output::{fail, print};
use super::oversight::as_recorded;
use super::visible::{visible, visible_lines};
use crate::settings::variable;
use crate::wiring::history::Scope;
use crate::{Runtime, RuntimeBuilder, Settings};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show what a call changed in the project
    Diff(Calls),
    /// Take back what a call changed, and keep your own changes
    Undo {
        #[command(flatten)]
        calls: Calls,
        #[command(flatten)]
        manner: Manner,
    },
    /// Take back the latest undo
    Redo(Manner),
}

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub(super) struct Calls {
    /// The call's id, from `toolyard log` [default: the latest call that changed files and is not undone]
    #[arg(conflicts_with = "since")]
    id: Option<u64>,
    /// This call and all later ones
    #[arg(long, value_name = "ID")]
    since: Option<u64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub(super) struct Manner {
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    /// Leave this file or folder as it is, named from the top of the project; may be repeated
    #[arg(long, value_name = "PATH")]
    keep: Vec<String>,
}

/// Keeps the history of the Git work tree around the current folder, if there is one.
pub(super) fn in_work_tree(builder: RuntimeBuilder, variables: &BTreeMap<String, String>) -> RuntimeBuilder {
    let Ok(folder) = std::env::current_dir() else { return builder };
    match work_tree_around(&folder, variables) {
        Some(work_tree) => builder.history_of(Scope::WorkTree(work_tree.to_owned())),
        None => builder,
    }
}

/// Finds the Git work tree around a folder. One that holds the whole home folder is no project, and does not count.
pub(super) fn work_tree_around<'a>(folder: &'a Path, variables: &BTreeMap<String, String>) -> Option<&'a Path> {
    let is_work_tree = |folder: &&Path| folder.join(".git/HEAD").exists() || folder.join(".git").is_file();
    let home = variable(variables, "HOME").map(PathBuf::from).or_else(std::env::home_dir);
    let home = home.and_then(|home| home.canonicalize().ok()).unwrap_or_else(|| "/".into());
    folder.ancestors().find(is_work_tree).filter(|work_tree| !home.starts_with(work_tree))
}

/// Finds the project, and takes out of the settings all that would start a sandbox or a server.
pub(super) fn prepare(
    builder: RuntimeBuilder,
    command: &Command,
    settings: &mut Settings,
    home: &Path,
    variables: &BTreeMap<String, String>,
) -> Result<RuntimeBuilder, BoxError> {
    if !settings.history.undo {
        return Err("undo is off; set `history.undo` to true in config.toml".into());
    }
    let call = match command {
        Command::Diff(calls) | Command::Undo { calls, .. } => calls.id.or(calls.since),
        Command::Redo(_) => None,
    };
    let project = match settings.project.take() {
        Some(named) => named_project(home, &settings.history, &as_recorded(&named, variables)?)?,
        None => find_project(home, &settings.history, &std::env::current_dir()?, call)?,
    };
    settings.terminal.backend = "local".into();
    settings.mcp_servers.clear();
    // What a model may call says nothing about what a person may do.
    settings.toolsets = None;
    settings.disabled_toolsets.clear();
    Ok(builder.history_of(Scope::Earlier(project)))
}

pub(super) async fn run(command: Command, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let undo = runtime.undo().ok_or("undo is off")?;
    let (mut arguments, manner) = match command {
        Command::Diff(calls) => return show_diff(&undo, &calls).await,
        Command::Undo { calls, manner } => {
            let [id, since] = [calls.id, calls.since].map(|id| id.map(|id| id.to_string()));
            (json!({"action": "undo", "id": id, "since": since}), manner)
        }
        Command::Redo(manner) => (json!({"action": "redo"}), manner),
    };
    let is_redo = arguments["action"] == "redo";
    arguments["dry_run"] = manner.dry_run.into();
    arguments["keep"] = manner.keep.into();
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    // The work is a call like any other, so that it gets an id and a place in the record.
    let tool = toolyard_history::tool(undo, Audience::Person).with_budget(Budget::default().chars(usize::MAX));
    let output = context.invoke_entry(Arc::new(tool), arguments).await;
    if let Some(message) = output.error() {
        for line in lines_of_left(&output.value) {
            print(&line)?;
        }
        return refuse_with_conflicts(message, &output.value["conflicts"]);
    }
    let verb = match (is_redo, manner.dry_run) {
        (false, false) => "Undid",
        (false, true) => "Would undo",
        (true, false) => "Redid",
        (true, true) => "Would redo",
    };
    show_outcome(verb, &output.value)
}

async fn show_diff(undo: &Undo, calls: &Calls) -> Result<ExitCode, BoxError> {
    let selection = calls.id.map(Selection::Call).or(calls.since.map(Selection::Since));
    let diff = undo.diff(selection.unwrap_or(Selection::Latest)).await?;
    let mut text = String::new();
    for file in diff.files.iter().filter(|file| file.is_ignored) {
        text += &format!("Ignored file {} ({}): its content is not shown.\n", printable(&file.path), file.change);
    }
    text += &diff.text;
    // A pipe gets the exact text, so that it can be used as a patch.
    if io::stdout().is_terminal() {
        text = visible_lines(&text);
    }
    if let Some(text) = text.strip_suffix('\n') {
        print(text)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn show_outcome(verb: &str, outcome: &Value) -> Result<ExitCode, BoxError> {
    let calls: Vec<&str> = items(&outcome["calls"]).filter_map(Value::as_str).collect();
    let noun = if calls.len() == 1 { "call" } else { "calls" };
    let mut lines = vec![format!("{verb} {noun} {}:", calls.join(", "))];
    for file in items(&outcome["files"]) {
        lines.push(format!("  {:9}{}", field(file, "change"), field(file, "path")));
    }
    if lines.len() == 1 {
        lines.push("  no file changes".into());
    }
    lines.extend(lines_of_left(outcome));
    lines.extend(outcome["note"].as_str().map(visible));
    print(&lines.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// A line for each path that stays as it is.
fn lines_of_left(result: &Value) -> impl Iterator<Item = String> {
    items(&result["left"]).map(|file| format!("  {:9}{} ({})", "left", field(file, "path"), field(file, "reason")))
}

fn refuse_with_conflicts(message: &str, conflicts: &Value) -> Result<ExitCode, BoxError> {
    for conflict in items(conflicts) {
        let diff = visible_lines(conflict["diff"].as_str().unwrap_or_default());
        print(format!("Conflict in {}: {}.\n{diff}", field(conflict, "path"), field(conflict, "reason")).trim_end())?;
    }
    let advice =
        if conflicts.is_null() { "" } else { " Undo later calls first, or leave a file out with --keep PATH." };
    Ok(fail(format!("{}{advice}", visible(message))))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn field(item: &Value, name: &str) -> String {
    visible(item[name].as_str().unwrap_or_default())
}
