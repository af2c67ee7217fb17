//! The far end here is the local backend with a home of its own.

use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use super::*;
use crate::{Pool, Settings};

struct Rig {
    root: TempDir,
    pool: Pool,
    sync: FileSync,
}

impl Rig {
    /// The far end's home is `far`; the host's folders are under `home`.
    fn new(home: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("far")).unwrap();
        let far = root.path().join("far").display().to_string();
        let variables = [("HOME".to_owned(), far), ("PATH".to_owned(), std::env::var("PATH").unwrap())];
        let setup = Setup::new(Settings::default(), root.path().join(home), variables.into());
        Self { sync: FileSync::new(&setup), pool: Pool::new(setup).unwrap(), root }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn far(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path("far/.toolyard").join(path)).ok()
    }

    async fn before_command(&self) {
        self.sync.before_command(&self.pool.shell("default", "main").await.unwrap()).await;
    }

    async fn later(&self) {
        self.sync.history.lock().await.attempted = None;
        self.before_command().await;
    }
}

#[tokio::test]
async fn changes_and_deletions_follow_but_not_within_the_interval() {
    let rig = Rig::new("host");
    let odd = format!("skills/-it's $(odd)\n名/{}", "n".repeat(150));
    for path in ["skills/run.sh", "skills/swap", "memories/same", &odd] {
        rig.write(&format!("host/{path}"), "one");
    }
    fs::set_permissions(rig.path("host/skills/run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    rig.write("secret", "x");
    symlink(rig.path("secret"), rig.path("host/skills/link")).unwrap();
    rig.before_command().await;
    assert_eq!((rig.far(&odd), rig.far("skills/link")), (Some("one".into()), None));
    assert_eq!(fs::metadata(rig.path("far/.toolyard/skills/run.sh")).unwrap().mode() & 0o777, 0o700);

    rig.write("far/.toolyard/memories/same", "untouched");
    rig.write("host/skills/run.sh", "longer");
    for path in [&odd, "skills/swap"] {
        fs::remove_file(rig.path("host").join(path)).unwrap();
    }
    rig.write("host/skills/swap/inner", "two");
    rig.sync.history.lock().await.attempted = Some(Instant::now() + Duration::from_secs(600));
    rig.before_command().await;
    assert_eq!(rig.far("skills/run.sh").unwrap(), "one");
    rig.later().await;
    let found = ["skills/run.sh", "skills/swap/inner", "memories/same", &odd].map(|path| rig.far(path));
    assert_eq!(found, [Some("longer".into()), Some("two".into()), Some("untouched".into()), None]);
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn only_what_was_sent_is_deleted_even_by_a_later_process() {
    let mut rig = Rig::new("host");
    rig.write("host/skills/sent", "one");
    rig.write("host/skills/rewritten", "one");
    rig.before_command().await;
    rig.write("far/.toolyard/skills/theirs", "mine");
    rig.write("far/.toolyard/skills/rewritten", "mine");
    fs::remove_dir_all(rig.path("host/skills")).unwrap();
    rig.sync = FileSync::new(rig.pool.setup());
    rig.before_command().await;
    let found = ["skills/sent", "skills/theirs", "skills/rewritten"].map(|path| rig.far(path));
    assert_eq!(found, [None, Some("mine".into()), Some("mine".into())]);
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_failed_transfer_is_sent_again_whole() {
    let rig = Rig::new("host");
    rig.write("host/skills/a", "one");
    rig.write("host/skills/b", "two");
    rig.write("far/.toolyard/skills/b/theirs", "mine");
    rig.before_command().await;
    assert_eq!((rig.far("skills/b"), rig.far("skills/b/theirs")), (None, Some("mine".into())));
    fs::remove_dir_all(rig.path("far/.toolyard/skills")).unwrap();
    rig.later().await;
    assert_eq!((rig.far("skills/a"), rig.far("skills/b")), (Some("one".into()), Some("two".into())));
    assert_eq!(fs::read_dir(rig.path("far/.toolyard")).unwrap().count(), 2, "the folder and the manifest");
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_folder_that_both_ends_share_is_left_alone() {
    let rig = Rig::new("far/.toolyard");
    rig.write("far/.toolyard/skills/a", "one");
    fs::set_permissions(rig.path("far/.toolyard/skills/a"), PermissionsExt::from_mode(0o664)).unwrap();
    rig.before_command().await;
    assert!(rig.sync.history.lock().await.settled.is_some());
    assert_eq!(fs::metadata(rig.path("far/.toolyard/skills/a")).unwrap().mode() & 0o777, 0o664);
    rig.pool.shutdown().await;
}
