//! The file of running jobs that lets the next start adopt them.
//!
//! Several processes may share `jobs.json`. Each also holds a lock on a file of its own in `owners/`, which the kernel
//! releases however the process dies. That lock tells whether a job's owner is alive; a process id could be reused.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolyard_protocol::{FileLock, JsonFile, JsonFileError};

use super::record::Record;
use crate::random_id;

const VERSION: u64 = 1;
const LOCK_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Entry {
    owner: String,
    #[serde(flatten)]
    record: Record,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    jobs: Vec<Entry>,
}

enum Change {
    Add(Box<Record>),
    Remove { id: String },
}

/// This process's access to the file. A failure is only logged, since a job runs as well without its entry.
pub(super) struct Checkpoint {
    store: Arc<Store>,
    /// The changes that wait for a write. One write takes all of them, so a crowd of jobs costs few writes.
    waiting: Mutex<Vec<Change>>,
    /// Held during a write, so that waiting for one takes up no thread.
    turn: tokio::sync::Mutex<()>,
}

impl Checkpoint {
    pub(super) fn new(home: &Path) -> Self {
        let store = Store {
            home: home.to_owned(),
            file: JsonFile::new(home.join("jobs.json"), VERSION),
            owner: random_id(),
            sign_of_life: Mutex::default(),
        };
        Self { store: Arc::new(store), waiting: Mutex::default(), turn: tokio::sync::Mutex::default() }
    }

    pub(super) fn exists(&self) -> bool {
        self.store.file.path().exists()
    }

    pub(super) async fn add(&self, record: Record) {
        self.apply(Change::Add(Box::new(record))).await;
    }

    pub(super) async fn remove(&self, id: &str) {
        self.apply(Change::Remove { id: id.to_owned() }).await;
    }

    /// Takes over the jobs at this place whose owner is dead.
    pub(super) async fn claim_orphans(&self, place: String) -> Vec<Record> {
        let _turn = self.turn.lock().await;
        self.on_blocking_thread(move |store| store.claim_orphans(&place)).await.unwrap_or_default()
    }

    /// Gives up this process's jobs. From now on, whatever is still recorded as ours is an orphan.
    pub(super) fn retire(&self) {
        if self.store.sign_of_life.lock().take().is_some() {
            _ = fs::remove_file(self.store.owner_path(&self.store.owner));
        }
    }

    async fn apply(&self, change: Change) {
        self.waiting.lock().push(change);
        let _turn = self.turn.lock().await;
        let changes = std::mem::take(&mut *self.waiting.lock());
        if !changes.is_empty() {
            self.on_blocking_thread(|store| store.apply(changes)).await;
        }
    }

    async fn on_blocking_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        let store = Arc::clone(&self.store);
        let done = tokio::task::spawn_blocking(move || work(&store)).await.ok()?;
        done.inspect_err(|cause| tracing::warn!("jobs will not survive a crash; jobs.json failed: {cause}")).ok()
    }
}

/// The blocking half of a [`Checkpoint`].
struct Store {
    home: PathBuf,
    file: JsonFile,
    /// This process's name in the file.
    owner: String,
    sign_of_life: Mutex<Option<FileLock>>,
}

impl Store {
    fn apply(&self, changes: Vec<Change>) -> io::Result<()> {
        self.update(|jobs| {
            for change in changes {
                match change {
                    Change::Add(record) => jobs.push(Entry { owner: self.owner.clone(), record: *record }),
                    Change::Remove { id } => jobs.retain(|job| job.record.id != id),
                }
            }
        })
    }

    fn claim_orphans(&self, place: &str) -> io::Result<Vec<Record>> {
        let mut claimed = Vec::new();
        self.update(|jobs| {
            for job in jobs {
                if job.record.sandbox.place == place && !self.is_alive(&job.owner) {
                    job.owner.clone_from(&self.owner);
                    claimed.push(job.record.clone());
                }
            }
        })?;
        Ok(claimed)
    }

    fn owner_path(&self, owner: &str) -> PathBuf {
        self.home.join("owners").join(owner.replace(['/', '.'], "_"))
    }

    /// Whether an owner still holds its lock. If that cannot be found out, its jobs are better left alone.
    fn is_alive(&self, owner: &str) -> bool {
        let path = self.owner_path(owner);
        let Ok(Some(_released_lock)) = FileLock::try_acquire(&path) else { return true };
        _ = fs::remove_file(path);
        false
    }

    fn update(&self, change: impl FnOnce(&mut Vec<Entry>)) -> io::Result<()> {
        let _exclusive = self.file.lock(LOCK_DEADLINE)?;
        self.show_sign_of_life()?;
        let mut jobs = self.read()?;
        change(&mut jobs);
        if jobs.is_empty() { self.file.remove() } else { self.file.write(&Contents { jobs }) }
    }

    fn show_sign_of_life(&self) -> io::Result<()> {
        let mut sign_of_life = self.sign_of_life.lock();
        if sign_of_life.is_none() {
            *sign_of_life = Some(FileLock::acquire(self.owner_path(&self.owner), LOCK_DEADLINE)?);
        }
        Ok(())
    }

    fn read(&self) -> io::Result<Vec<Entry>> {
        match self.file.read::<Contents>() {
            Ok(contents) => Ok(contents.map(|contents| contents.jobs).unwrap_or_default()),
            Err(JsonFileError::Damaged(cause)) => {
                let aside = self.home.join(format!("jobs.json.damaged-{}", random_id()));
                tracing::warn!("the job checkpoint is damaged ({cause}) and was set aside as {}", aside.display());
                fs::rename(self.file.path(), aside)?;
                Ok(Vec::new())
            }
            Err(cause) => Err(cause.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;
    use crate::jobs::record::Sandbox;

    fn record(id: &str, place: &str) -> Record {
        Record { id: id.into(), sandbox: Sandbox { place: place.into(), ..Sandbox::default() }, ..Record::default() }
    }

    #[tokio::test]
    async fn only_a_dead_owners_jobs_at_this_place_are_claimed_and_only_once() {
        let home = tempfile::tempdir().unwrap();
        let [dead, alive, heir, late] = std::array::from_fn(|_| Checkpoint::new(home.path()));
        let of_dead = ["here", "there"].map(|place| dead.add(record(place, place)));
        let of_alive = (0..10).map(|number| alive.add(record(&number.to_string(), "here")));
        tokio::join!(join_all(of_dead), join_all(of_alive));
        dead.retire();
        assert_eq!(heir.claim_orphans("here".into()).await, [record("here", "here")]);
        assert_eq!(late.claim_orphans("here".into()).await, []);
        assert_eq!(late.store.read().unwrap().len(), 12);
    }

    #[test]
    fn a_damaged_file_is_set_aside_and_a_newer_one_left_alone() {
        let home = tempfile::tempdir().unwrap();
        let store = Checkpoint::new(home.path()).store;
        fs::write(store.file.path(), "{\"version\": 1, \"jo").unwrap();
        assert_eq!(store.claim_orphans("here").unwrap(), []);
        let mut names = fs::read_dir(home.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert!(names.any(|name| name.to_str().unwrap().starts_with("jobs.json.damaged-")));

        fs::write(store.file.path(), "{\"version\": 2}").unwrap();
        assert!(store.claim_orphans("here").unwrap_err().to_string().contains("upgrade"));
        assert_eq!(fs::read(store.file.path()).unwrap(), b"{\"version\": 2}");
    }

    #[test]
    fn the_stored_sample_of_version_1_opens_whole_and_is_written_alike() {
        let home = tempfile::tempdir().unwrap();
        let store = Checkpoint::new(home.path()).store;
        let sample = include_str!("../../tests/samples/jobs-v1.json");
        fs::write(store.file.path(), sample).unwrap();
        assert_eq!(store.claim_orphans("local:box").unwrap().len(), 1);

        let mut expected: serde_json::Value = serde_json::from_str(sample).unwrap();
        expected["jobs"][0]["owner"] = store.owner.as_str().into();
        assert_eq!(store.file.read::<serde_json::Value>().unwrap(), Some(expected));
    }
}
