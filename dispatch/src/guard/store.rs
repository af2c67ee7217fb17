//! The classes that a person has allowed for good.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const FILE: &str = "approvals.json";
const VERSION: u32 = 1;
const LOCK_TRIES: u32 = 100;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    allowed: BTreeSet<String>,
}

/// A file that cannot be read allows nothing.
pub(super) fn allowed(home: &Path) -> BTreeSet<String> {
    let path = home.join(FILE);
    read(&path).unwrap_or_else(|cause| {
        tracing::warn!("{} is ignored: {cause}", path.display());
        BTreeSet::new()
    })
}

fn read(path: &Path) -> io::Result<BTreeSet<String>> {
    let text = match fs::read_to_string(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(BTreeSet::new()),
        text => text?,
    };
    let damaged = |cause| io::Error::new(ErrorKind::InvalidData, cause);
    let value: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{FEFF}')).map_err(damaged)?;
    if let Some(version) = value["version"].as_u64().filter(|version| *version != u64::from(VERSION)) {
        return Err(io::Error::other(format!("it has version {version}, and this toolyard knows {VERSION}")));
    }
    Ok(Stored::deserialize(value).map_err(damaged)?.allowed)
}

/// Adds keys, safely beside other processes that do the same. It blocks for up to two seconds.
pub(super) fn allow(home: &Path, keys: &[&str]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(home)?;
    let path = home.join(FILE);
    let lock = File::create(path.with_extension("lock"))?;
    let is_locked = |_| lock.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(20))).is_ok();
    if !(0..LOCK_TRIES).any(is_locked) {
        return Err(io::Error::other("another process holds its lock"));
    }
    let mut allowed = match read(&path) {
        Err(cause) if cause.kind() == ErrorKind::InvalidData => {
            fs::rename(&path, path.with_extension("damaged"))?;
            BTreeSet::new()
        }
        allowed => allowed?,
    };
    allowed.extend(keys.iter().map(|key| (*key).to_owned()));
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    writeln!(file, "{}", serde_json::to_string_pretty(&Stored { version: VERSION, allowed })?)?;
    file.sync_all()?;
    fs::rename(draft, path)
}
