//! What each agent has read, so that none overwrites what it has not seen.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OwnedMutexGuard;
use toolyard_registry::{Agent, Lifecycle};

const MAX_AGENTS_PER_WORKSPACE: usize = 4_096;
const MAX_FILES_PER_AGENT: usize = 4_096;
const RECENT_WRITES: usize = 1_024;
/// The workspace of every task for which none was opened.
const SHARED_WORKSPACE: &str = "default";

/// A file, by its environment and its path with links resolved.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileKey {
    environment: String,
    path: String,
}

impl FileKey {
    /// Makes a key from a [`Shell::environment_id`](toolyard_environments::Shell::environment_id) and a resolved path.
    pub fn new(environment: &str, path: &str) -> Self {
        Self { environment: environment.into(), path: path.into() }
    }
}

/// A hash that stands for a file's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// Returns the fingerprint of these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

/// How much of a file an agent was shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extent {
    /// Every line, uncut.
    Whole,
    /// Only some lines, or lines that were cut.
    Partial,
}

/// Why an agent's picture of a file is out of date.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stale {
    /// The agent with this id has written it.
    #[error("was written by agent {0} after you last read it")]
    WrittenBy(String),
    /// Something else has changed its content.
    #[error("has changed since you last read it")]
    Changed,
}

/// Exclusive use of some files, until it is dropped.
#[derive(Debug)]
pub struct FileLock {
    files: BTreeSet<FileKey>,
    _guards: Vec<OwnedMutexGuard<()>>,
}

impl FileLock {
    pub(super) fn covers(&self, files: &BTreeSet<FileKey>) -> bool {
        self.files.is_superset(files)
    }
}

/// The reads and writes of one runtime's agents. The file tools offer theirs as the service `Arc<FileStateRegistry>`.
///
/// ```
/// use toolyard_fileops::{Extent, FileKey, FileStateRegistry, Fingerprint, Stale};
///
/// let (registry, file) = (FileStateRegistry::default(), FileKey::new("", "/project/notes.txt"));
/// registry.record_read("main", &file, Fingerprint::of(b"one"), Extent::Whole);
/// registry.note_write("helper", &file, Some(Fingerprint::of(b"one")), Some(Fingerprint::of(b"two")));
/// assert_eq!(registry.check_stale("main", &file, None), Err(Stale::WrittenBy("helper".into())));
/// ```
#[derive(Debug, Default)]
pub struct FileStateRegistry {
    state: Mutex<State>,
}

// No method leaves the state half changed if it panics.
impl UnwindSafe for FileStateRegistry {}
impl RefUnwindSafe for FileStateRegistry {}

#[derive(Debug, Default)]
struct State {
    /// Counts reads and writes, and so gives each a moment.
    clock: u64,
    /// What each agent has read, by the agent's id.
    readers: HashMap<String, Reader>,
    /// The tasks that have a workspace, and so a share of the readers, of their own.
    open_workspaces: HashSet<String>,
    /// The latest writes, oldest first.
    recent_writes: VecDeque<RecentWrite>,
    locks: HashMap<FileKey, Weak<tokio::sync::Mutex<()>>>,
}

#[derive(Debug)]
struct Reader {
    /// The workspace whose share this agent counts against.
    workspace: String,
    files: HashMap<FileKey, Seen>,
    last_read_at: u64,
}

/// An agent's picture of one file.
#[derive(Debug)]
struct Seen {
    content: Fingerprint,
    extent: Extent,
    /// Another agent that has written the file since.
    written_by: Option<String>,
    read_at: u64,
}

#[derive(Debug)]
struct RecentWrite {
    file: FileKey,
    written_at: u64,
}

impl FileStateRegistry {
    /// Records that an agent has read a file, or part of it. `content` stands for all of the file.
    pub fn record_read(&self, agent: &str, file: &FileKey, content: Fingerprint, extent: Extent) {
        // A sandbox's environment is named after its workspace, which is all that is known here of the agent's.
        self.record_read_by(&Agent::new(agent).in_task(&file.environment), file, content, extent);
    }

    /// Checks an agent's picture of a file, and returns how much of it the agent has read, if anything.
    ///
    /// It fails if another agent has written the file since this one read it. Given the file's `current` content, it
    /// also fails if that is not what was read.
    pub fn check_stale(
        &self,
        agent: &str,
        file: &FileKey,
        current: Option<Fingerprint>,
    ) -> Result<Option<Extent>, Stale> {
        let state = self.state.lock();
        let Some(seen) = state.readers.get(agent).and_then(|reader| reader.files.get(file)) else { return Ok(None) };
        if let Some(writer) = &seen.written_by {
            return Err(Stale::WrittenBy(writer.clone()));
        }
        if current.is_some_and(|current| current != seen.content) {
            return Err(Stale::Changed);
        }
        Ok(Some(seen.extent))
    }

    /// Records that an agent has changed a file from `before` to `after`, where `None` means no file.
    ///
    /// The agent's own picture stays current only if it was current, since an edit shows nothing of other changes.
    pub fn note_write(&self, agent: &str, file: &FileKey, before: Option<Fingerprint>, after: Option<Fingerprint>) {
        let mut state = self.state.lock();
        let written_at = state.tick();
        state.recent_writes.push_back(RecentWrite { file: file.clone(), written_at });
        if state.recent_writes.len() > RECENT_WRITES {
            state.recent_writes.pop_front();
        }
        for (id, reader) in &mut state.readers {
            let Some(seen) = reader.files.get_mut(file) else { continue };
            if id != agent {
                seen.written_by = Some(agent.to_owned());
                continue;
            }
            let was_current = before.is_none_or(|before| before == seen.content);
            match after {
                Some(after) if was_current => seen.content = after,
                Some(_) => {}
                None => _ = reader.files.remove(file),
            }
        }
    }

    /// Waits for exclusive use of the files. They are taken in one order, so two callers cannot deadlock.
    pub async fn lock(&self, files: impl IntoIterator<Item = FileKey>) -> FileLock {
        let files: BTreeSet<FileKey> = files.into_iter().collect();
        let mutexes = self.state.lock().mutexes_of(&files);
        let mut guards = Vec::new();
        for mutex in mutexes {
            guards.push(mutex.lock_owned().await);
        }
        FileLock { files, _guards: guards }
    }

    /// Records a read as [`record_read`](Self::record_read) does, within the share of the agent's workspace.
    pub(super) fn record_read_by(&self, agent: &Agent, file: &FileKey, content: Fingerprint, extent: Extent) {
        let mut state = self.state.lock();
        let read_at = state.tick();
        let reader = state.reader(agent);
        let earlier = reader.files.get(file);
        let has_seen_all = earlier.is_some_and(|seen| seen.content == content && seen.extent == Extent::Whole);
        let extent = if has_seen_all { Extent::Whole } else { extent };
        reader.files.insert(file.clone(), Seen { content, extent, written_by: None, read_at });
        reader.last_read_at = read_at;
        if reader.files.len() > MAX_FILES_PER_AGENT {
            let oldest = reader.files.values().map(|seen| seen.read_at).min();
            reader.files.retain(|_, seen| Some(seen.read_at) != oldest);
        }
    }

    /// Drops an agent's picture of a file, after a look that gave no content to remember.
    pub(super) fn forget(&self, agent: &str, file: &FileKey) {
        if let Some(reader) = self.state.lock().readers.get_mut(agent) {
            reader.files.remove(file);
        }
    }

    /// Returns the present moment, for [`written_since`](Self::written_since).
    pub(super) fn now(&self) -> u64 {
        self.state.lock().clock
    }

    /// Whether any of the files may have been written since a moment.
    pub(super) fn written_since(&self, moment: u64, files: &BTreeSet<FileKey>) -> bool {
        let state = self.state.lock();
        let first_since = state.recent_writes.partition_point(|write| write.written_at <= moment);
        let some_are_forgotten = first_since == 0 && state.recent_writes.len() == RECENT_WRITES;
        some_are_forgotten || state.recent_writes.range(first_since..).any(|write| files.contains(&write.file))
    }
}

impl State {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn reader(&mut self, agent: &Agent) -> &mut Reader {
        let workspace = if self.open_workspaces.contains(agent.task()) { agent.task() } else { SHARED_WORKSPACE };
        if !self.readers.contains_key(agent.id()) {
            self.make_room_in(workspace);
        }
        let new_reader = || Reader { workspace: workspace.to_owned(), files: HashMap::new(), last_read_at: 0 };
        self.readers.entry(agent.id().to_owned()).or_insert_with(new_reader)
    }

    /// If a workspace has used its share, forgets the agent of its own that read longest ago.
    fn make_room_in(&mut self, workspace: &str) {
        if self.readers.len() < MAX_AGENTS_PER_WORKSPACE {
            return;
        }
        let own_readers = self.readers.values().filter(|reader| reader.workspace == workspace);
        let moments: Vec<u64> = own_readers.map(|reader| reader.last_read_at).collect();
        if moments.len() >= MAX_AGENTS_PER_WORKSPACE {
            let oldest = moments.into_iter().min();
            self.readers.retain(|_, reader| Some(reader.last_read_at) != oldest);
        }
    }

    /// Returns each file's mutex, which lives as long as somebody holds it or waits for it.
    fn mutexes_of(&mut self, files: &BTreeSet<FileKey>) -> Vec<Arc<tokio::sync::Mutex<()>>> {
        self.locks.retain(|_, mutex| mutex.strong_count() > 0);
        let mut mutexes = Vec::new();
        for file in files {
            let mutex = self.locks.get(file).and_then(Weak::upgrade).unwrap_or_default();
            self.locks.insert(file.clone(), Arc::downgrade(&mutex));
            mutexes.push(mutex);
        }
        mutexes
    }
}

#[async_trait]
impl Lifecycle for FileStateRegistry {
    async fn workspace_accepted(&self, task: &str) {
        self.state.lock().open_workspaces.insert(task.to_owned());
    }

    async fn end_agent(&self, agent: &Agent) {
        self.state.lock().readers.remove(agent.id());
    }

    async fn close_workspace(&self, task: &str) {
        let mut state = self.state.lock();
        if state.open_workspaces.remove(task) {
            state.readers.retain(|_, reader| reader.workspace != task);
        }
        for reader in state.readers.values_mut() {
            reader.files.retain(|file, _| file.environment != task);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_is_remembered_is_bounded_and_ends_with_the_agent() {
        let registry = FileStateRegistry::default();
        let content = Fingerprint::of(b"");
        let file = |number: usize| FileKey::new("", &format!("/{number}"));
        (0..=MAX_FILES_PER_AGENT).for_each(|number| registry.record_read("a", &file(number), content, Extent::Partial));
        assert_eq!(registry.check_stale("a", &file(0), None), Ok(None));
        assert_eq!(registry.check_stale("a", &file(1), None), Ok(Some(Extent::Partial)));
        registry.end_agent(&Agent::new("a")).await;
        assert!(registry.state.lock().readers.is_empty());
    }

    #[tokio::test]
    async fn a_crowded_workspace_forgets_only_its_own_agents() {
        let registry = FileStateRegistry::default();
        let file = FileKey::new("", "/f");
        let read = |agent: &str, task: &str| {
            registry.record_read_by(&Agent::new(agent).in_task(task), &file, Fingerprint::of(b""), Extent::Whole);
        };
        registry.workspace_accepted("quiet").await;
        registry.workspace_accepted("crowded").await;
        read("first", "quiet");
        (0..=MAX_AGENTS_PER_WORKSPACE).for_each(|number| read(&number.to_string(), "crowded"));
        let is_known = |agent| registry.check_stale(agent, &file, None) == Ok(Some(Extent::Whole));
        assert_eq!(["first", "0", "1"].map(is_known), [true, false, true]);
        registry.close_workspace("crowded").await;
        assert_eq!(["first", "1"].map(is_known), [true, false]);
    }

    #[test]
    fn the_same_path_in_another_environment_is_another_file() {
        let registry = FileStateRegistry::default();
        let content = Fingerprint::of(b"");
        registry.record_read("a", &FileKey::new("one", "/f"), content, Extent::Whole);
        registry.note_write("b", &FileKey::new("two", "/f"), None, Some(content));
        assert_eq!(registry.check_stale("a", &FileKey::new("one", "/f"), Some(content)), Ok(Some(Extent::Whole)));
    }
}
