//! Stored JSON files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::{Value, json};
use toolyard_protocol::{JsonFile, JsonFileError};

#[test]
fn a_file_gets_its_version_and_is_private() {
    let home = tempfile::tempdir().unwrap();
    let file = JsonFile::new(home.path().join("new/state.json"), 2);
    assert_eq!(file.read::<Value>().unwrap(), None);
    file.write(&json!({"count": 1})).unwrap();
    assert_eq!(file.read::<Value>().unwrap().unwrap().to_string(), r#"{"version":2,"count":1}"#);
    assert_eq!(fs::metadata(file.path()).unwrap().permissions().mode() & 0o777, 0o600);
    file.remove().unwrap();
    file.remove().unwrap();
    assert_eq!(fs::read_dir(home.path().join("new")).unwrap().count(), 0);
}

#[test]
fn a_newer_file_is_told_from_a_damaged_one() {
    let home = tempfile::tempdir().unwrap();
    let file = JsonFile::new(home.path().join("state.json"), 1);
    fs::write(file.path(), "\u{feff}{\"version\": 2}").unwrap();
    assert!(matches!(file.read::<Value>(), Err(JsonFileError::Newer { found: 2, known: 1 })));
    fs::write(file.path(), "{\"version\": 1, ").unwrap();
    assert!(matches!(file.read::<Value>(), Err(JsonFileError::Damaged(_))));
}

#[test]
fn the_lock_has_one_holder_at_a_time() {
    let home = tempfile::tempdir().unwrap();
    let file = JsonFile::new(home.path().join("state.json"), 1);
    let held = file.lock(Duration::ZERO).unwrap();
    assert_eq!(file.lock(Duration::ZERO).unwrap_err().kind(), std::io::ErrorKind::TimedOut);
    drop(held);
    file.lock(Duration::ZERO).unwrap();
}
