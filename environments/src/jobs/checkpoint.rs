//! The record of running jobs that lets the next start adopt them.
//!
//! `jobs.json` is replaced atomically under `jobs.lock`. Each process also holds a lock on a file of its own in
//! `owners/`, which the kernel releases however it dies; a process id could be reused, a lock cannot.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::stamps::is_stamp;
use crate::tree::Marks;
use crate::{lock, random_id};

const VERSION: u64 = 1;
const LOCK_DEADLINE: Duration = Duration::from_secs(5);

/// All that is known of a job at its start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) id: String,
    pub(crate) command: String,
    pub(crate) cwd: String,
    pub(crate) pid: u32,
    /// Seconds since 1970.
    pub(crate) started_at: i64,
    pub(crate) notify_on_complete: bool,
    pub(crate) watch_patterns: Vec<String>,
    /// The agent that started it, then that agent's ancestors.
    pub(crate) agents: Vec<String>,
    pub(crate) task: String,
    pub(crate) sandbox: Sandbox,
    /// A job on a terminal has none, and ends with the process that started it.
    pub(crate) spool: Option<Spool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    pub(crate) place: String,
    pub(crate) task: String,
    pub(crate) image: Option<String>,
    pub(crate) directory: Option<String>,
}

/// How to find a job where it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spool {
    pub(crate) folder: String,
    pub(crate) supervisor: u32,
    pub(crate) identity: String,
    pub(crate) marker: String,
    pub(crate) stamp: String,
}

impl Spool {
    /// Marks are used as patterns, so one that was damaged in the file counts as none.
    pub(super) fn marks(&self) -> Marks {
        let is_marker =
            |marker: &&str| marker.ends_with('.') && marker.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
        let marker = Some(self.marker.as_str()).filter(is_marker).unwrap_or_default();
        let stamp = Some(self.stamp.as_str()).filter(|stamp| is_stamp(stamp)).unwrap_or_default();
        Marks { marker: marker.into(), stamp: stamp.into() }
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    owner: String,
    #[serde(flatten)]
    record: Record,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u64,
    jobs: Vec<Entry>,
}

pub(super) struct Checkpoint {
    home: PathBuf,
    owner: String,
    sign_of_life: Mutex<Option<File>>,
}

impl Checkpoint {
    pub(super) fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), owner: random_id(), sign_of_life: Mutex::default() }
    }

    pub(super) fn exists(&self) -> bool {
        self.path().exists()
    }

    pub(super) fn add(&self, record: Record) -> io::Result<()> {
        self.change(|jobs| jobs.push(Entry { owner: self.owner.clone(), record }))
    }

    pub(super) fn remove(&self, id: &str) -> io::Result<()> {
        self.change(|jobs| jobs.retain(|job| job.record.id != id))
    }

    /// Takes over the jobs at this place whose owner is dead.
    pub(super) fn claim_orphans(&self, place: &str) -> io::Result<Vec<Record>> {
        self.change(|jobs| {
            let orphans = jobs.iter_mut().filter(|job| job.record.sandbox.place == place && !self.is_alive(&job.owner));
            let claim = |job: &mut Entry| {
                job.owner.clone_from(&self.owner);
                job.record.clone()
            };
            orphans.map(claim).collect()
        })
    }

    /// From now on, whatever is still recorded as ours is an orphan.
    pub(super) fn retire(&self) {
        if lock(&self.sign_of_life).take().is_some() {
            _ = fs::remove_file(self.owner_path(&self.owner));
        }
    }

    fn path(&self) -> PathBuf {
        self.home.join("jobs.json")
    }

    fn owner_path(&self, owner: &str) -> PathBuf {
        self.home.join("owners").join(owner.replace(['/', '.'], "_"))
    }

    fn is_alive(&self, owner: &str) -> bool {
        let path = self.owner_path(owner);
        match File::options().write(true).open(&path).map(|file| file.try_lock()) {
            Ok(Ok(())) => {
                _ = fs::remove_file(path);
                false
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => false,
            Ok(Err(_)) | Err(_) => true,
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Vec<Entry>) -> T) -> io::Result<T> {
        let mut sign_of_life = lock(&self.sign_of_life);
        DirBuilder::new().recursive(true).mode(0o700).create(self.home.join("owners"))?;
        let _exclusive = lock_file(&self.home.join("jobs.lock"))?;
        if sign_of_life.is_none() {
            *sign_of_life = Some(lock_file(&self.owner_path(&self.owner))?);
        }
        let mut jobs = self.read()?;
        let result = change(&mut jobs);
        if jobs.is_empty() {
            return if self.exists() { fs::remove_file(self.path()).map(|()| result) } else { Ok(result) };
        }
        let mut file = tempfile::NamedTempFile::new_in(&self.home)?;
        file.write_all(&serde_json::to_vec_pretty(&Contents { version: VERSION, jobs })?)?;
        file.as_file().sync_data()?;
        file.persist(self.path())?;
        Ok(result)
    }

    fn read(&self) -> io::Result<Vec<Entry>> {
        let bytes = match fs::read(self.path()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            read => read?,
        };
        let version =
            serde_json::from_slice::<serde_json::Value>(&bytes).ok().and_then(|value| value["version"].as_u64());
        if let Some(version) = version.filter(|version| *version > VERSION) {
            return Err(io::Error::other(format!("jobs.json has version {version}, which needs a newer toolyard")));
        }
        serde_json::from_slice::<Contents>(&bytes).map(|contents| contents.jobs).or_else(|cause| {
            let aside = self.home.join(format!("jobs.json.damaged-{}", random_id()));
            tracing::warn!("the job checkpoint is damaged ({cause}) and was set aside as {}", aside.display());
            fs::rename(self.path(), aside).map(|()| Vec::new())
        })
    }
}

fn lock_file(path: &Path) -> io::Result<File> {
    let (file, started) = (File::create(path)?, Instant::now());
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_DEADLINE => {
                std::thread::sleep(Duration::from_millis(2))
            }
            locked => return locked.map(|()| file).map_err(io::Error::from),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(id: &str, place: &str) -> Record {
        Record { id: id.into(), sandbox: Sandbox { place: place.into(), ..Sandbox::default() }, ..Record::default() }
    }

    #[test]
    fn only_a_dead_owners_jobs_at_this_place_are_claimed_and_only_once() {
        let home = tempfile::tempdir().unwrap();
        let [dead, alive, heir, late] = std::array::from_fn(|_| Checkpoint::new(home.path()));
        std::thread::scope(|scope| {
            scope.spawn(|| ["here", "there"].map(|place| dead.add(record(place, place)).unwrap()));
            scope.spawn(|| (0..10).for_each(|number| alive.add(record(&number.to_string(), "here")).unwrap()));
        });
        dead.retire();
        assert_eq!(heir.claim_orphans("here").unwrap(), [record("here", "here")]);
        assert_eq!(late.claim_orphans("here").unwrap(), []);
        assert_eq!(late.read().unwrap().len(), 12);
    }

    #[test]
    fn a_damaged_file_is_set_aside_and_a_newer_one_left_alone() {
        let home = tempfile::tempdir().unwrap();
        let checkpoint = Checkpoint::new(home.path());
        fs::write(checkpoint.path(), "{\"version\": 1, \"jo").unwrap();
        assert_eq!(checkpoint.claim_orphans("here").unwrap(), []);
        let mut names = fs::read_dir(home.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert!(names.any(|name| name.to_str().unwrap().starts_with("jobs.json.damaged-")));
        fs::write(checkpoint.path(), "{\"version\": 2}").unwrap();
        assert!(checkpoint.add(record("a", "here")).unwrap_err().to_string().contains("newer"));
        assert_eq!(fs::read(checkpoint.path()).unwrap(), b"{\"version\": 2}");
    }

    #[test]
    fn a_damaged_mark_finds_nothing() {
        let marks = |marker: &str, stamp: &str| {
            let (folder, identity) = Default::default();
            let marks = Spool { folder, supervisor: 2, identity, marker: marker.into(), stamp: stamp.into() }.marks();
            marks.marker + &marks.stamp
        };
        assert_eq!(marks("7a41c2e90d13.s4.", "5302871164920000003"), "7a41c2e90d13.s4.5302871164920000003");
        assert_eq!(marks("7", "unlimited"), "");
        assert_eq!(marks("7a41c2e90d13.s4.|", "530287116492......."), "");
    }

    #[test]
    fn the_stored_sample_of_version_1_opens_whole() {
        let (home, sample) = (tempfile::tempdir().unwrap(), include_str!("../../tests/samples/jobs-v1.json"));
        let checkpoint = Checkpoint::new(home.path());
        fs::write(checkpoint.path(), sample).unwrap();
        let mut stored: serde_json::Value = serde_json::from_str(sample).unwrap();
        stored["jobs"][0].as_object_mut().unwrap().remove("owner");
        assert_eq!(serde_json::to_value(checkpoint.claim_orphans("local:box").unwrap()).unwrap(), stored["jobs"]);
    }
}
