//! `toolyard log`.

mod show;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use toolyard_history::record::{LoggedCall, Reader, Status};
use toolyard_history::{Settings, project_around};
use toolyard_registry::BoxError;

use super::output::{print, remark};

/// How often a follower looks for new calls.
const POLL: Duration = Duration::from_millis(100);
/// How many ended calls a follower remembers, in case their jobs change files later.
const MAX_REMEMBERED_CALLS: usize = 10_000;

type Calls = BTreeMap<u64, LoggedCall>;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Show all of one call: its arguments, approvals, files and result
    id: Option<u64>,
    /// Go on to show each call as it ends
    #[arg(long, short, conflicts_with = "id")]
    follow: bool,
    /// Show only the latest N calls, with those that they made
    #[arg(long, short = 'n', value_name = "N", conflicts_with = "id")]
    last: Option<usize>,
    /// Show the calls of every project
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(
    args: Args,
    home: &Path,
    settings: &Settings,
    chosen_project: Option<PathBuf>,
) -> Result<ExitCode, BoxError> {
    if let Some(id) = args.id {
        return show_one(id, &args, home);
    }
    let mut reader = Reader::new(home);
    reader.read_on()?;
    let project_around_us = || project_around(home, settings, &std::env::current_dir().ok()?, &reader);
    let project = if args.all { None } else { chosen_project.or_else(project_around_us) };
    let listing = Listing { project, json: args.json };

    let mut nested = in_tree_order(reader.calls(), listing.top_level_calls(reader.calls(), args.last));
    if nested.is_empty() && !args.follow {
        remark(
            "no call is on record here. Calls are recorded with --project, and by `mcp serve` and `run` in a Git work \
             tree; --all shows those of every project",
        );
    }
    // A follower shows a call when it ends, and a script should get it only once.
    nested.retain(|(call, _)| !(args.follow && args.json && call.outcome == Status::Running));
    let outcome = match listing.print(&nested) {
        Ok(()) if args.follow => listing.follow(&mut reader).await,
        printed => printed,
    };
    match outcome {
        // The reader has left, as `head` does.
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cause.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn show_one(id: u64, args: &Args, home: &Path) -> Result<ExitCode, BoxError> {
    let mut reader = Reader::new(home).keeping_result_of(id);
    reader.read_on()?;
    let Some(call) = reader.calls().get(&id) else {
        return Err(format!("no call {id} is on record; `toolyard log --all` lists those that are").into());
    };
    let family = in_tree_order(reader.calls(), vec![call]);
    print(&if args.json { show::as_json(call)? } else { show::whole(call, &family[1..]) })?;
    Ok(ExitCode::SUCCESS)
}

/// Puts after each of these calls those that it made, and gives each call its depth.
fn in_tree_order<'a>(calls: &'a Calls, roots: Vec<&'a LoggedCall>) -> Vec<(&'a LoggedCall, usize)> {
    let mut children: BTreeMap<u64, Vec<&LoggedCall>> = BTreeMap::new();
    for call in calls.values() {
        if let Some(parent) = parent_of(calls, call) {
            children.entry(parent.id).or_default().push(call);
        }
    }
    let mut ordered = Vec::new();
    let mut pending: Vec<(&LoggedCall, usize)> = roots.into_iter().rev().map(|root| (root, 0)).collect();
    while let Some((call, depth)) = pending.pop() {
        ordered.push((call, depth));
        let own_children = children.remove(&call.id).unwrap_or_default();
        pending.extend(own_children.into_iter().rev().map(|child| (child, depth + 1)));
    }
    ordered
}

/// The call that made this one, if it is still on record. A parent always has the lower id.
fn parent_of<'a>(calls: &'a Calls, call: &LoggedCall) -> Option<&'a LoggedCall> {
    call.parent.filter(|parent| *parent < call.id).and_then(|parent| calls.get(&parent))
}

/// Which calls are shown, and how.
struct Listing {
    /// The project whose calls are shown, or none for all.
    project: Option<PathBuf>,
    json: bool,
}

impl Listing {
    fn includes(&self, call: &LoggedCall) -> bool {
        self.project.is_none() || self.project.as_deref() == call.project.as_deref().map(Path::new)
    }

    fn top_level_calls<'a>(&self, calls: &'a Calls, last: Option<usize>) -> Vec<&'a LoggedCall> {
        let is_top_level = |call: &&LoggedCall| self.includes(call) && parent_of(calls, call).is_none();
        let mut roots: Vec<&LoggedCall> = calls.values().filter(is_top_level).collect();
        roots.split_off(last.map_or(0, |count| roots.len().saturating_sub(count)))
    }

    fn print(&self, calls: &[(&LoggedCall, usize)]) -> io::Result<()> {
        let mut stdout = io::BufWriter::new(io::stdout().lock());
        for (call, depth) in calls {
            let line = if self.json { show::as_json(call)? } else { show::line(call, *depth) };
            writeln!(stdout, "{line}")?;
        }
        stdout.flush()
    }

    /// Shows each call when it ends, and again if its job changes files or it is undone. Only a failure ends this.
    async fn follow(&self, reader: &mut Reader) -> io::Result<()> {
        loop {
            reader.keep_newest(MAX_REMEMBERED_CALLS);
            tokio::time::sleep(POLL).await;
            let changed: BTreeSet<u64> = reader.read_on()?;
            let calls = reader.calls();
            let depth_of = |call| std::iter::successors(parent_of(calls, call), |call| parent_of(calls, call)).count();
            let news = changed.iter().filter_map(|id| calls.get(id));
            let ended = news.filter(|call| self.includes(call) && call.outcome != Status::Running);
            self.print(&ended.map(|call| (call, depth_of(call))).collect::<Vec<_>>())?;
        }
    }
}
