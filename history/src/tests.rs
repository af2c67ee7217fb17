//! What a release has stored must open in every later one.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use toolyard_registry::Host;

use crate::{Follower, Options, Selection, Settings, Sight, UndoError};

/// The store after two calls. The first changed `notes.txt`. The second deleted `old.txt` and was cut short by a crash.
const STORE: &str = include_str!("../samples/undo-v1.sql");
const TRACE: &[u8] = include_bytes!("../samples/undo-trace-v1");

#[tokio::test]
async fn the_calls_in_a_store_of_version_1_can_be_undone() {
    let home = tempfile::tempdir().unwrap();
    let project = tempfile::tempdir().unwrap();
    let root = project.path().canonicalize().unwrap();
    fs::write(root.join("notes.txt"), "after\n").unwrap();
    fs::create_dir_all(home.path().join("undo/running")).unwrap();
    fs::write(home.path().join("undo/running/crashed"), TRACE).unwrap();
    let database = rusqlite::Connection::open(home.path().join("undo/store.db")).unwrap();
    database.execute_batch(STORE).unwrap();
    database.execute("UPDATE projects SET root = ?", [root.as_os_str().as_bytes()]).unwrap();
    drop(database);

    let host = Arc::new(Host::new(home.path(), Default::default()));
    let settings = Settings { max_age_days: 36_500.0, ..Settings::default() };
    let follower = Follower::install(&host, &root, Sight::Direct, &settings, None);
    let outcome = follower.undo().undo(Selection::Since(1), Options::default()).await.unwrap();
    assert_eq!(outcome.calls, [1, 2]);
    let contents = ["notes.txt", "old.txt"].map(|name| fs::read_to_string(root.join(name)).unwrap());
    assert_eq!(contents, ["before\n", "old\n"]);
}

#[test]
fn a_store_of_a_later_version_is_refused() {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join("undo")).unwrap();
    let database = rusqlite::Connection::open(home.path().join("undo/store.db")).unwrap();
    database.execute_batch("PRAGMA user_version = 2").unwrap();

    let refusal = crate::find_project(home.path(), &Settings::default(), home.path(), None).unwrap_err();
    assert!(matches!(&refusal, UndoError::Failed(message) if message.contains("use a newer toolyard")), "{refusal}");
}
