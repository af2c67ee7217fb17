//! What a process leaves for the others, so that a call that a crash cuts short can still be undone.
//!
//! A process holds a lock on a file of its own, which shows that it is alive. While it has calls running, a thread adds
//! each changed path to that file, ended by a zero byte, and keeps the file's time current. After a crash the file
//! therefore says what the calls had touched, and until when. Anything else is the person's.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::tree::{Changes, Watcher, nanoseconds};

const FOLDER: &str = "running";
/// The thread rests this long after it has read, so that the kernel can merge the reports of a busy writer.
const REST: Duration = Duration::from_millis(2);
/// A new folder is not watched until its call ends, so the file's time is renewed even without reports. The pause
/// doubles from [`REST`] up to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(256);
/// The file of a dead process is kept this long, for whoever next works on its project.
const KEEP_TRACES_FOR: Duration = Duration::from_secs(30 * 86_400);

/// This process's sign of life. Dropping it says that none of its calls is being followed any more.
pub(super) struct Presence {
    name: String,
    path: PathBuf,
    trace: Arc<Mutex<OwnTrace>>,
    watcher: Arc<Watcher>,
    /// Closing this ends the thread.
    _stop: PipeWriter,
}

/// What the calls of a dead process had touched.
#[derive(Debug, Clone)]
pub(super) struct Trace {
    pub(super) touched: Changes,
    pub(super) last_alive: i64,
}

struct OwnTrace {
    file: File,
    bytes: u64,
    /// Past this size, the path that stands for everything is added in place of any other.
    max_bytes: u64,
    has_running_calls: bool,
}

impl Presence {
    pub(super) fn announce(store_folder: &Path, watcher: &Arc<Watcher>, max_bytes: u64) -> io::Result<Self> {
        let folder = store_folder.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        remove_old_traces(&folder);
        let name = uuid::Uuid::new_v4().simple().to_string();
        let path = folder.join(&name);
        let file = File::options().append(true).create_new(true).mode(0o600).open(&path)?;
        file.lock()?;
        let (stopped, stop) = io::pipe()?;
        let trace = Arc::new(Mutex::new(OwnTrace { file, bytes: 0, max_bytes, has_running_calls: false }));
        let presence = Self { name, path, trace: Arc::clone(&trace), watcher: Arc::clone(watcher), _stop: stop };
        let watcher = Arc::clone(watcher);
        std::thread::Builder::new().name("undo-trace".into()).spawn(move || follow(&watcher, &trace, &stopped))?;
        Ok(presence)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Adds changes that the tracker has taken from the watcher before the thread could see them.
    pub(super) fn note(&self, changes: &Changes) {
        self.trace.lock().add_changes(changes);
    }

    /// Empties the trace of all that has been settled.
    pub(super) fn restart(&self, has_running_calls: bool) {
        let mut trace = self.trace.lock();
        trace.has_running_calls = has_running_calls;
        if trace.bytes > 0 && trace.file.set_len(0).is_ok() {
            trace.bytes = 0;
        }
        trace.add_changes(&self.watcher.pending());
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

impl OwnTrace {
    fn add_changes(&mut self, changes: &Changes) {
        match changes {
            Changes::Everything => self.add([&PathBuf::new()]),
            Changes::Paths(paths) if paths.is_empty() => {}
            Changes::Paths(paths) => self.add(paths),
        }
    }

    /// Adds paths and renews the file's time. A failure only makes more of a crashed call's changes the person's.
    fn add<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        if !self.has_running_calls {
            return;
        }
        let mut text = Vec::new();
        for path in paths {
            text.extend(path.as_os_str().as_bytes());
            text.push(0);
        }
        if self.bytes <= self.max_bytes {
            self.bytes += text.len() as u64;
            let text = if self.bytes > self.max_bytes { &[0][..] } else { &text };
            self.file.write_all(text).ok();
        }
        self.file.set_modified(SystemTime::now()).ok();
    }
}

/// Returns the trace of a process that has died, or `None` if the process is alive.
pub(super) fn trace_if_dead(store_folder: &Path, process: &str) -> io::Result<Option<Trace>> {
    let mut trace = Trace { touched: Changes::none(), last_alive: 0 };
    let mut file = match File::open(store_folder.join(FOLDER).join(process)) {
        Ok(file) => file,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Some(trace)),
        Err(cause) => return Err(cause),
    };
    match file.try_lock_shared() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(cause)) => return Err(cause),
    }
    trace.last_alive = nanoseconds(file.metadata()?.modified()?);
    let mut text = Vec::new();
    file.read_to_end(&mut text)?;
    for path in text.split_inclusive(|byte| *byte == 0).filter_map(|path| path.strip_suffix(&[0])) {
        trace.touched.add(OsStr::from_bytes(path).into());
    }
    Ok(Some(trace))
}

/// Removes the trace of a dead process whose calls have been settled.
pub(super) fn remove_trace(store_folder: &Path, process: &str) {
    fs::remove_file(store_folder.join(FOLDER).join(process)).ok();
}

/// Removes the files of dead processes that say nothing, or that nobody has come for.
fn remove_old_traces(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
        // A process locks its file a moment after it has made it, so a new file is left alone.
        let limit = if metadata.len() == 0 { Duration::from_secs(60) } else { KEEP_TRACES_FOR };
        if age > limit && File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_ok()) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

/// Writes the trace until `stopped` is closed. It also keeps the kernel's queue from overflowing during a long call.
fn follow(watcher: &Watcher, trace: &Mutex<OwnTrace>, stopped: &PipeReader) {
    let Some(reports) = watcher.signal() else { return };
    let mut pause: Option<Duration> = None;
    loop {
        let mut signals = [PollFd::new(stopped, PollFlags::IN), PollFd::new(&reports, PollFlags::IN)];
        let timeout = pause.and_then(|pause| Timespec::try_from(pause).ok());
        // An interrupted wait leaves both signals empty, and counts as the end of a pause.
        poll(&mut signals, timeout.as_ref()).ok();
        let [is_stopped, has_reports] = signals.map(|signal| !signal.revents().is_empty());
        if is_stopped {
            return;
        }
        let mut trace = trace.lock();
        trace.add(&watcher.collect());
        let next_pause = if has_reports { REST } else { pause.map_or(REST, |pause| LONGEST_PAUSE.min(2 * pause)) };
        pause = (trace.bytes > 0).then_some(next_pause);
        drop(trace);
        std::thread::sleep(REST);
    }
}
