//! The numbers of calls, which all the processes of one home folder share, so that an id names one call among them all.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use parking_lot::Mutex;
use toolyard_registry::{CallNumbers, Host};

use super::lock::while_locked;

/// The file holds the last number that was given out, in decimal. It is not in the record's folder, since undo needs
/// the numbers to go on rising when a person deletes the record.
const FILE_NAME: &str = "last-call";
/// The number is padded to this width and overwritten in place, which works on a full disk too.
const WIDTH: usize = 20;

/// Has the host's calls numbered together with those of every other process that uses its home folder.
/// Each new number is also above `highest_known`, which guards against the loss of the shared counter.
pub fn number_calls(host: &Host, highest_known: u64) {
    host.number_calls_with(SharedNumbers { path: host.home().join(FILE_NAME), last: Mutex::new(highest_known) });
}

struct SharedNumbers {
    path: PathBuf,
    /// The last number that this process gave out.
    last: Mutex<u64>,
}

impl CallNumbers for SharedNumbers {
    fn next(&self) -> u64 {
        let mut last = self.last.lock();
        let own_next = last.saturating_add(1);
        *last = while_locked(&self.path, |file| advance(file, own_next)).unwrap_or_else(|cause| {
            tracing::debug!("{} cannot be used, so this process numbers its calls alone: {cause}", self.path.display());
            own_next
        });
        *last
    }
}

/// Raises the number in the file by one, and to `at_least`, and returns it. A damaged number counts as 0.
fn advance(file: &File, at_least: u64) -> io::Result<u64> {
    let mut digits = [0; WIDTH];
    let length = file.read_at(&mut digits, 0)?;
    let stored: u64 = String::from_utf8_lossy(&digits[..length]).trim().parse().unwrap_or(0);
    let next = stored.saturating_add(1).max(at_least);
    file.write_all_at(format!("{next:WIDTH$}\n").as_bytes(), 0)?;
    Ok(next)
}
