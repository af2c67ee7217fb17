//! What each agent has read, so that none overwrites what it has not seen.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use tokio::sync::OwnedMutexGuard;
use toolyard_registry::{Agent, Lifecycle};

const MAX_AGENTS: usize = 4_096;
const MAX_FILES_PER_AGENT: usize = 4_096;
const RECENT_WRITES: usize = 1_024;

/// A file, by its environment and its path with links resolved.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileKey {
    environment: String,
    path: String,
}

impl FileKey {
    /// Takes [`Shell::environment_id`](toolyard_environments::Shell::environment_id) and a resolved path.
    pub fn new(environment: &str, path: &str) -> Self {
        Self { environment: environment.into(), path: path.into() }
    }
}

/// Stands for a file's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// The fingerprint of these bytes.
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
    /// Less than that.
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
    pub(crate) fn covers(&self, files: &BTreeSet<FileKey>) -> bool {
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
pub struct FileStateRegistry(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// Counts reads and writes.
    clock: u64,
    agents: HashMap<String, Reader>,
    recent_writes: VecDeque<(u64, FileKey)>,
    locks: HashMap<FileKey, Weak<tokio::sync::Mutex<()>>>,
}

#[derive(Debug, Default)]
struct Reader {
    files: HashMap<FileKey, Seen>,
    last_read: u64,
}

#[derive(Debug)]
struct Seen {
    content: Fingerprint,
    extent: Extent,
    written_by: Option<String>,
    at: u64,
}

impl FileStateRegistry {
    /// The agent has read the file, or part of it. `content` stands for all of it.
    pub fn record_read(&self, agent: &str, file: &FileKey, content: Fingerprint, extent: Extent) {
        let mut state = self.state();
        state.clock += 1;
        let at = state.clock;
        let reader = state.agents.entry(agent.to_owned()).or_default();
        let known = reader.files.get(file).is_some_and(|seen| seen.content == content && seen.extent == Extent::Whole);
        let extent = if known { Extent::Whole } else { extent };
        reader.files.insert(file.clone(), Seen { content, extent, written_by: None, at });
        reader.last_read = at;
        evict(&mut reader.files, MAX_FILES_PER_AGENT, |seen| seen.at);
        evict(&mut state.agents, MAX_AGENTS, |reader| reader.last_read);
    }

    /// Fails if another agent has written the file since this one read it or, given its `current` content,
    /// if that is not what was read. Otherwise returns how much was read, if anything.
    pub fn check_stale(
        &self,
        agent: &str,
        file: &FileKey,
        current: Option<Fingerprint>,
    ) -> Result<Option<Extent>, Stale> {
        match self.state().agents.get(agent).and_then(|reader| reader.files.get(file)) {
            Some(Seen { written_by: Some(writer), .. }) => Err(Stale::WrittenBy(writer.clone())),
            Some(seen) if current.is_some_and(|current| current != seen.content) => Err(Stale::Changed),
            seen => Ok(seen.map(|seen| seen.extent)),
        }
    }

    /// The agent has changed the file from `before` to `after`; `None` is no file.
    /// Its own picture stays current only if it was current, since an edit shows nothing of other changes.
    pub fn note_write(&self, agent: &str, file: &FileKey, before: Option<Fingerprint>, after: Option<Fingerprint>) {
        let mut state = self.state();
        state.clock += 1;
        let write = (state.clock, file.clone());
        state.recent_writes.push_back(write);
        if state.recent_writes.len() > RECENT_WRITES {
            state.recent_writes.pop_front();
        }
        for (id, reader) in &mut state.agents {
            let Some(seen) = reader.files.get_mut(file) else { continue };
            match after {
                _ if id != agent => seen.written_by = Some(agent.to_owned()),
                Some(after) if before.is_none_or(|before| before == seen.content) => seen.content = after,
                Some(_) => {}
                None => _ = reader.files.remove(file),
            }
        }
    }

    /// Waits for exclusive use of the files. They are taken in one order, so two callers cannot deadlock.
    pub async fn lock(&self, files: impl IntoIterator<Item = FileKey>) -> FileLock {
        let files: BTreeSet<FileKey> = files.into_iter().collect();
        let mutexes: Vec<_> = {
            let mut state = self.state();
            state.locks.retain(|_, lock| lock.strong_count() > 0);
            let mut shared = |file: &FileKey| {
                let mutex = state.locks.get(file).and_then(Weak::upgrade).unwrap_or_default();
                state.locks.insert(file.clone(), Arc::downgrade(&mutex));
                mutex
            };
            files.iter().map(&mut shared).collect()
        };
        let mut guards = Vec::new();
        for mutex in mutexes {
            guards.push(mutex.lock_owned().await);
        }
        FileLock { files, _guards: guards }
    }

    /// The agent has looked at the file and has no content to remember.
    pub(crate) fn forget(&self, agent: &str, file: &FileKey) {
        self.state().agents.get_mut(agent).map(|reader| reader.files.remove(file));
    }

    pub(crate) fn now(&self) -> u64 {
        self.state().clock
    }

    /// Whether any of the files may have been written since that moment.
    pub(crate) fn written_since(&self, moment: u64, files: &BTreeSet<FileKey>) -> bool {
        let state = self.state();
        let mut since = state.recent_writes.iter().rev().take_while(|(at, _)| *at > moment).enumerate();
        since.any(|(count, (_, file))| files.contains(file) || count + 1 == RECENT_WRITES)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn evict<K: Clone + Eq + std::hash::Hash, V>(map: &mut HashMap<K, V>, most: usize, age: fn(&V) -> u64) {
    if map.len() > most
        && let Some(oldest) = map.iter().min_by_key(|(_, value)| age(value)).map(|(key, _)| key.clone())
    {
        map.remove(&oldest);
    }
}

#[async_trait]
impl Lifecycle for FileStateRegistry {
    async fn end_agent(&self, agent: &Agent) {
        self.state().agents.remove(agent.id());
    }

    async fn close_workspace(&self, task: &str) {
        self.state().agents.values_mut().for_each(|reader| reader.files.retain(|file, _| file.environment != task));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_is_remembered_is_bounded_and_ends_with_the_agent() {
        let (registry, content) = (FileStateRegistry::default(), Fingerprint::of(b""));
        let file = |number: usize| FileKey::new("", &format!("/{number}"));
        (0..=MAX_FILES_PER_AGENT).for_each(|number| registry.record_read("a", &file(number), content, Extent::Partial));
        assert_eq!(registry.check_stale("a", &file(0), None), Ok(None));
        assert_eq!(registry.check_stale("a", &file(1), None), Ok(Some(Extent::Partial)));
        registry.end_agent(&Agent::new("a")).await;
        assert!(registry.state().agents.is_empty());
    }

    #[test]
    fn the_same_path_in_another_environment_is_another_file() {
        let (registry, content) = (FileStateRegistry::default(), Fingerprint::of(b""));
        registry.record_read("a", &FileKey::new("one", "/f"), content, Extent::Whole);
        registry.note_write("b", &FileKey::new("two", "/f"), None, Some(content));
        assert_eq!(registry.check_stale("a", &FileKey::new("one", "/f"), Some(content)), Ok(Some(Extent::Whole)));
    }
}
