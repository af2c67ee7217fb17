//! Reads the record, and follows it as it grows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::folder::Folder;
use super::line::{End, Event, Line, LoggedApproval, Start, Status, VERSION};

/// All that the record holds of one call.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LoggedCall {
    /// The call's id.
    pub id: u64,
    /// The call that made this one, such as that of a script or of a delegation.
    pub parent: Option<u64>,
    /// When the call began.
    pub time: Timestamp,
    /// The folder of the project that the runtime worked on.
    pub project: Option<String>,
    /// The id of the agent that called.
    pub agent: String,
    /// The tool's name.
    pub tool: String,
    /// The command or path, or else all the arguments as JSON.
    pub subject: String,
    /// The arguments as they were sent.
    pub arguments: Value,
    /// The arguments that the tool got, if coercion or a hook changed them.
    pub ran_with: Option<Value>,
    /// How the call ended, or that it has not.
    pub outcome: Status,
    /// The exit code in the result, if a command ran.
    pub exit_code: Option<i64>,
    /// How long the call took, if it has returned.
    pub duration_ms: Option<u64>,
    /// The approvals that the call needed.
    pub approvals: Vec<LoggedApproval>,
    /// The files that the call changed, relative to the project.
    pub files: BTreeSet<String>,
    /// The calls that ran while those files changed, and may have changed them.
    pub shared_with: BTreeSet<u64>,
    /// Whether the changes have been undone.
    pub undone: bool,
    /// The result, if the reader was asked to [keep it](Reader::keeping_result_of).
    pub result: Option<Value>,
}

impl LoggedCall {
    fn begun(id: u64, start: Start) -> Self {
        Self {
            id,
            parent: start.parent,
            time: start.time,
            project: start.project,
            agent: start.agent,
            tool: start.tool,
            subject: start.subject,
            arguments: start.arguments,
            ran_with: None,
            outcome: Status::Running,
            exit_code: None,
            duration_ms: None,
            approvals: Vec::new(),
            files: BTreeSet::new(),
            shared_with: BTreeSet::new(),
            undone: false,
            result: None,
        }
    }

    fn end(&mut self, end: End) {
        self.tool = end.tool;
        self.outcome = end.outcome;
        self.exit_code = end.exit_code;
        self.duration_ms = Some(end.duration_ms);
        self.ran_with = end.ran_with;
        self.approvals = end.approvals;
        self.result = end.result;
    }
}

/// Reads the record of a home folder. It takes no lock and writes nothing, and its methods block their thread.
#[derive(Debug)]
pub struct Reader {
    folder: Folder,
    /// The file that is being read. It stays open, so its last lines can be read after it has been renamed.
    file: Option<OpenFile>,
    calls: BTreeMap<u64, LoggedCall>,
    /// The writer of each call that has not ended.
    running: BTreeMap<u64, String>,
    /// The calls of which something new has been read, since the last [`read_on`](Self::read_on) returned.
    changed: BTreeSet<u64>,
    result_to_keep: Option<u64>,
}

#[derive(Debug)]
struct OpenFile {
    lines: BufReader<File>,
    inode: u64,
    /// The start of a line whose end has not been written yet.
    unfinished: Vec<u8>,
}

impl OpenFile {
    /// Opens a file of the record, or returns `None` if there is none.
    fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Ok(file) => file,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))),
        };
        let inode = file.metadata()?.ino();
        Ok(Some(Self { lines: BufReader::new(file), inode, unfinished: Vec::new() }))
    }

    /// The next whole line that can be understood, or `None` at the end of what has been written.
    fn next_line(&mut self) -> io::Result<Option<Line>> {
        loop {
            self.lines.read_until(b'\n', &mut self.unfinished)?;
            if !self.unfinished.ends_with(b"\n") {
                return Ok(None);
            }
            if let Some(line) = parse(&std::mem::take(&mut self.unfinished))? {
                return Ok(Some(line));
            }
        }
    }
}

/// Reads one line. A blank or damaged one is `None`, and one of a later release is an error.
fn parse(bytes: &[u8]) -> io::Result<Option<Line>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    if let Ok(line @ Line { version: ..=VERSION, .. }) = serde_json::from_slice(bytes) {
        return Ok(Some(line));
    }
    match serde_json::from_slice(bytes) {
        Ok(Versioned { version }) if version > VERSION => Err(io::Error::other(format!(
            "the record has version {version}, and this toolyard knows {VERSION}; upgrade toolyard"
        ))),
        _ => Ok(None),
    }
}

impl Reader {
    /// Prepares to read the record in a home folder from its start.
    pub fn new(home: &Path) -> Self {
        Self {
            folder: Folder::in_home(home),
            file: None,
            calls: BTreeMap::new(),
            running: BTreeMap::new(),
            changed: BTreeSet::new(),
            result_to_keep: None,
        }
    }

    /// Keeps the result of this call. All other results are dropped as they are read, to save memory.
    #[must_use]
    pub fn keeping_result_of(self, id: u64) -> Self {
        Self { result_to_keep: Some(id), ..self }
    }

    /// The calls that have been read, by id.
    pub fn calls(&self) -> &BTreeMap<u64, LoggedCall> {
        &self.calls
    }

    /// Forgets all but the newest calls and those that are running, so that a follower's memory stays bounded.
    pub fn keep_newest(&mut self, count: usize) {
        if let Some(&newest_forgotten) = self.calls.keys().nth_back(count) {
            self.calls.retain(|id, _| *id > newest_forgotten || self.running.contains_key(id));
        }
    }

    /// Reads what has been written since the last time, and returns the ids of the calls that it was about.
    pub fn read_on(&mut self) -> io::Result<BTreeSet<u64>> {
        self.read_new_lines()?;
        let writers: BTreeSet<&String> = self.running.values().collect();
        let dead: BTreeSet<String> = writers.into_iter().filter(|name| !self.folder.is_alive(name)).cloned().collect();
        // A writer may have ended its calls and left between the read and the probe.
        self.read_new_lines()?;
        for (id, _) in self.running.extract_if(.., |_, writer| dead.contains(writer)) {
            if let Some(call) = self.calls.get_mut(&id) {
                call.outcome = Status::Interrupted;
                self.changed.insert(id);
            }
        }
        Ok(std::mem::take(&mut self.changed))
    }

    fn read_new_lines(&mut self) -> io::Result<()> {
        // Both are opened before anything is read, and in this order, so that a renaming meanwhile loses no line.
        let current = OpenFile::open(&self.folder.current())?;
        let previous = OpenFile::open(&self.folder.previous())?;
        self.read_to_end()?;
        let is_open =
            |reader: &Self, file: &OpenFile| reader.file.as_ref().is_some_and(|open| open.inode == file.inode);
        if current.as_ref().is_some_and(|current| is_open(self, current)) {
            return Ok(());
        }
        for file in [previous, current].into_iter().flatten() {
            if !is_open(self, &file) {
                self.file = Some(file);
                self.read_to_end()?;
            }
        }
        Ok(())
    }

    fn read_to_end(&mut self) -> io::Result<()> {
        while let Some(file) = &mut self.file
            && let Some(line) = file.next_line()?
        {
            self.apply(line);
        }
        Ok(())
    }

    fn apply(&mut self, Line { id, event, .. }: Line) {
        match (event, self.calls.get_mut(&id)) {
            (Event::Started(start), _) => {
                self.running.insert(id, start.writer.clone());
                self.calls.insert(id, LoggedCall::begun(id, start));
            }
            (Event::Ended(mut end), Some(call)) => {
                end.result.take_if(|_| self.result_to_keep != Some(id));
                call.end(end);
                self.running.remove(&id);
            }
            (Event::Changed(change), Some(call)) => {
                call.files.extend(change.files);
                call.shared_with.extend(change.shared_with);
            }
            (Event::Undone(undone), Some(call)) => call.undone = undone,
            // The start of the call has made way for newer ones.
            (_, None) => return,
        }
        self.changed.insert(id);
    }
}
