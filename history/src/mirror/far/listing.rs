//! Reads what the far end says of its files. None of it is trusted: a record that makes no sense is dropped.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::FileType;

use crate::mirror::state::Kind;

/// The files of a copy by their paths inside it. The copy's own folder has the empty path.
pub(crate) type Listing = BTreeMap<PathBuf, Entry>;

/// One file, link or folder at the far end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) stamp: FarStamp,
}

/// What tells one version of a far file from the next. Times are text in UTC, which sorts as they do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct FarStamp {
    pub(crate) inode: String,
    /// The size and the time of the last write, which a move and a snapshot both keep.
    pub(crate) written: String,
    /// The time of the last change of any kind. It is empty if it cannot be relied on.
    pub(crate) changed: String,
}

/// A reading of the far end's file system clock.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Clock {
    pub(crate) seconds: i64,
    pub(crate) text: String,
}

impl Clock {
    pub(super) fn parse(field: &[u8]) -> Option<Self> {
        let (seconds, text) = str::from_utf8(field).ok()?.trim_end().split_once('/')?;
        Some(Self { seconds: seconds.parse().ok()?, text: text.to_owned() })
    }
}

impl FarStamp {
    /// Returns the stamp to remember of a file that was listed just after this reading of the clock.
    ///
    /// A file that changed in the present tick may change again without getting a new time, so it must be read again.
    pub(crate) fn as_of(&self, clock: &Clock) -> Self {
        if self.changed < clock.text { self.clone() } else { Self { changed: String::new(), ..self.clone() } }
    }
}

pub(super) fn parse(field: &[u8]) -> Listing {
    let Some(records) = field.strip_prefix(b"//").and_then(|rest| rest.strip_suffix(b"\n")) else {
        return Listing::new();
    };
    split(records, b"\n//").filter_map(parse_record).collect()
}

/// Splits bytes at each occurrence of a word.
pub(super) fn split<'a>(bytes: &'a [u8], word: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut start = 0;
    memchr::memmem::find_iter(bytes, word).chain([bytes.len()]).map(move |end| {
        let part = &bytes[start..end];
        start = end + word.len();
        part
    })
}

fn parse_record(record: &[u8]) -> Option<(PathBuf, Entry)> {
    let mut parts = record.splitn(6, |byte| *byte == b'/');
    let mut text = || str::from_utf8(parts.next()?).ok();
    let raw_mode = u32::from_str_radix(text()?, 16).ok()?;
    let inode = text()?.to_owned();
    let size: u64 = text()?.parse().ok()?;
    let written = format!("{size} {}", text()?);
    let changed = text()?.to_owned();
    let kind = match FileType::from_raw_mode(raw_mode as _) {
        FileType::Directory => Kind::Folder,
        FileType::RegularFile => Kind::File,
        FileType::Symlink => Kind::Link,
        _ => return None,
    };
    let entry = Entry { kind, mode: raw_mode, size, stamp: FarStamp { inode, written, changed } };
    Some((parse_path(parts.next()?)?, entry))
}

/// Accepts only a path that names something inside the copy, in the one way in which `find` spells it.
fn parse_path(bytes: &[u8]) -> Option<PathBuf> {
    if bytes == b"." {
        return Some(PathBuf::new());
    }
    let relative = bytes.strip_prefix(b"./")?;
    let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..");
    relative.split(|byte| *byte == b'/').all(is_name).then(|| OsStr::from_bytes(relative).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(paths: &[&str]) -> Vec<PathBuf> {
        let records: String = paths.iter().map(|path| format!("//81a4/7/3/then/now/{path}\n")).collect();
        parse(records.as_bytes()).into_keys().collect()
    }

    #[test]
    fn a_name_may_hold_newlines() {
        assert_eq!(listed(&["./a\n/b\n", "./c"]), ["a\n/b\n", "c"].map(PathBuf::from));
    }

    #[test]
    fn a_path_that_leaves_the_copy_is_dropped() {
        let hostile = ["./../x", "/etc/passwd", ".//etc", "./a/../../x", "../x", "./a/./b", "./a/", "x", "./kept"];
        assert_eq!(listed(&hostile), [PathBuf::from("kept")]);
    }
}
