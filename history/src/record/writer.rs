//! Writes the record.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use toolyard_dispatch::{CallRecord, Observer, Outcome, StartedCall};
use toolyard_protocol::FileLock;
use toolyard_registry::{Approval, CallId};

use super::folder::Folder;
use super::line::{Change, End, Event, Line, LoggedApproval, Start, Status, VERSION};
use super::shorten::{shortened, shortened_text, subject_of};

const MAX_ARGUMENT_CHARS: usize = 64_000;
const MAX_RESULT_CHARS: usize = 16_000;
/// The limit on a tool's name, which a model chooses, and on the explanation of an approval.
const MAX_REMARK_CHARS: usize = 1_000;
/// More files than this are spread over several lines, so that no line comes near the record's cap.
const MAX_FILES_PER_LINE: usize = 1_000;

/// Adds the calls of one runtime to the record in a home folder. Give it to the dispatcher as an observer, and have
/// the calls [numbered](super::number_calls) so that their ids differ from those of other runtimes.
#[derive(Debug)]
pub struct Record {
    pub(super) folder: Folder,
    project: Option<String>,
    /// This process's name in the record.
    name: String,
    /// Held during a write, so that the threads of one process do not poll for the lock on the folder.
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    sign_of_life: Option<FileLock>,
    /// Whether the last write failed. Only the first failure in a row is reported.
    is_failing: bool,
}

impl Record {
    /// Prepares to record calls that work on `project`. Nothing is written before the first call.
    pub fn new(home: &Path, project: Option<&Path>) -> Self {
        Self {
            folder: Folder::in_home(home),
            project: project.map(|folder| folder.to_string_lossy().into_owned()),
            name: uuid::Uuid::new_v4().simple().to_string(),
            state: Mutex::default(),
        }
    }

    /// Notes that a call has changed files, given relative to the project, while the calls `shared_with` ran too.
    /// This may come after the call's end, as it does for a job.
    #[doc(hidden)]
    pub fn add_files(&self, id: u64, paths: &[PathBuf], shared_with: &[u64]) {
        for some_paths in paths.chunks(MAX_FILES_PER_LINE) {
            let files = some_paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
            self.write(id, Event::Changed(Change { files, shared_with: shared_with.to_vec() }));
        }
    }

    /// Notes that a call's changes have been undone, or else redone.
    #[doc(hidden)]
    pub fn mark_undone(&self, id: u64, is_undone: bool) {
        self.write(id, Event::Undone(is_undone));
    }

    fn write(&self, id: u64, event: Event) {
        let mut state = self.state.lock();
        let written = self.append(&mut state, &Line { version: VERSION, id, event });
        if let Err(cause) = &written
            && !state.is_failing
        {
            tracing::warn!("calls are not being recorded in {}: {cause}", self.folder.current().display());
        }
        state.is_failing = written.is_err();
    }

    fn append(&self, state: &mut State, line: &Line) -> io::Result<()> {
        // A person may have deleted the record, and with it the file that this process has locked.
        if matches!(line.event, Event::Started(_)) && !self.folder.mark_of(&self.name).exists() {
            state.sign_of_life = self.folder.register(&self.name)?;
        }
        // The leading newline ends a line that a crash has cut short, so that it cannot spoil this one.
        let mut bytes = vec![b'\n'];
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
        self.folder.append(&bytes)
    }
}

impl Observer for Record {
    fn call_started(&self, call: &StartedCall) {
        let start = Start {
            time: Timestamp::now(),
            writer: self.name.clone(),
            project: self.project.clone(),
            parent: call.parent.map(CallId::number),
            agent: call.agent.id().to_owned(),
            tool: shortened_text(&call.tool, MAX_REMARK_CHARS),
            subject: subject_of(&call.arguments),
            arguments: shortened(&call.arguments, MAX_ARGUMENT_CHARS),
        };
        self.write(call.id.number(), Event::Started(start));
    }

    fn call_ended(&self, call: &CallRecord) {
        let result = call.output.as_ref().map(|output| &output.value);
        let has_run = !call.runs.is_empty();
        let changed_arguments = call.runs.last().filter(|arguments| **arguments != call.requested_arguments);
        let end = End {
            tool: shortened_text(&call.tool, MAX_REMARK_CHARS),
            outcome: status_of(call.outcome),
            exit_code: result.filter(|_| has_run).and_then(|result| result["exit_code"].as_i64()),
            duration_ms: u64::try_from(call.duration.as_millis()).unwrap_or(u64::MAX),
            ran_with: changed_arguments.map(|arguments| shortened(arguments, MAX_ARGUMENT_CHARS)),
            approvals: call.approvals.iter().map(logged).collect(),
            result: result.map(|result| shortened(result, MAX_RESULT_CHARS)),
        };
        self.write(call.id.number(), Event::Ended(end));
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.state.get_mut().sign_of_life.is_some() {
            fs::remove_file(self.folder.mark_of(&self.name)).ok();
        }
    }
}

fn status_of(outcome: Outcome) -> Status {
    match outcome {
        Outcome::Succeeded => Status::Succeeded,
        Outcome::Refused => Status::Refused,
        Outcome::Cancelled | Outcome::Dropped => Status::Cancelled,
        _ => Status::Failed,
    }
}

fn logged(approval: &Approval) -> LoggedApproval {
    LoggedApproval { granted: approval.granted, explanation: shortened_text(&approval.explanation, MAX_REMARK_CHARS) }
}
