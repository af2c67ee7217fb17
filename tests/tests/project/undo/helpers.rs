//! What the tests of undo share.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Rig, Server};

/// All that is in a folder: each path's kind, mode and content, written so that a failed comparison can be read.
pub(super) fn picture(root: &Path) -> BTreeMap<PathBuf, String> {
    let mut picture = BTreeMap::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let metadata = path.symlink_metadata().unwrap();
            let mode = metadata.permissions().mode() & 0o7777;
            let description = if metadata.is_symlink() {
                format!("link to {:?}", fs::read_link(&path).unwrap())
            } else if metadata.is_dir() {
                folders.push(path.clone());
                format!("folder {mode:o}")
            } else {
                format!("file {mode:o} {}", fs::read(&path).unwrap().escape_ascii())
            };
            picture.insert(path.strip_prefix(root).unwrap().to_owned(), description);
        }
    }
    picture
}

/// Runs a command in a folder, as the person does.
#[track_caller]
pub(super) fn by_hand(folder: &Path, command: &str) {
    let output = Command::new("bash").args(["-c", command]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "`{command}` gave {output:?}");
}

/// Runs a command through `toolyard call`, and returns its result.
#[track_caller]
pub(super) fn call_once(rig: &Rig, command: &str) -> Value {
    let printed = rig.succeed(&["call", "terminal", &json!({ "command": command }).to_string()]);
    let result: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(result["exit_code"], 0, "`{command}` gave {result}");
    result
}

/// Runs the program, which has to exit with 1, and returns all that it printed.
#[track_caller]
pub(super) fn refused(rig: &Rig, arguments: &[&str]) -> String {
    let output = rig.run(arguments);
    assert_eq!(output.status.code(), Some(1), "{arguments:?}: {output:?}");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

/// The ids of the calls that have changed files, oldest first.
pub(super) fn ids(server: &mut Server) -> Vec<String> {
    let listed = server.call("undo", json!({"action": "list"}));
    listed["calls"].as_array().unwrap().iter().map(|call| call["id"].as_str().unwrap().to_owned()).collect()
}

/// Sets the lines of the section `[history]`.
pub(super) fn configure(rig: &Rig, lines: &str) {
    fs::create_dir_all(rig.beside("home")).unwrap();
    fs::write(rig.beside("home/config.toml"), format!("[history]\n{lines}\n")).unwrap();
}

/// Waits until a server has noted, for whoever comes after a crash, that its running call has touched a path.
pub(super) fn wait_for_trace(rig: &Rig, path: &str) {
    toolyard_tests::eventually_blocking("the trace of the call", || {
        let mut traces = fs::read_dir(rig.beside("home/undo/running")).ok()?;
        let names_path = |trace: String| trace.split('\0').any(|touched| touched == path);
        traces.any(|trace| fs::read_to_string(trace.unwrap().path()).is_ok_and(names_path)).then_some(())
    });
}

/// The warning in a result, or an empty text.
pub(super) fn warning(result: &Value) -> &str {
    result["_warning"].as_str().unwrap_or_default()
}
