//! Turns what is found at a path into an entry, and saves its content.

use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;

use rustix::io::Errno;

use crate::settings::Settings;
use crate::store::{Entry, Reason, Result, Room, State, Store};
use crate::tree::{Found, Kind, Stamp, Tree};

/// Reads the files of one project into the store.
pub(super) struct Reader<'a> {
    pub(super) store: &'a Store,
    pub(super) settings: &'a Settings,
}

impl Reader<'_> {
    /// Whether an entry still describes what has been found, so that it need not be read.
    pub(super) fn is_current(&self, entry: &Entry, found: &Found, room: &Room) -> bool {
        let could_be_saved_now = match entry.state.unsaved {
            Some(Reason::NoRoom) => !room.is_exhausted(),
            Some(Reason::TooLarge | Reason::IgnoredAndLarge) => self.size_refusal(found, None).is_none(),
            _ => false,
        };
        let is_same = entry.state.kind == found.kind && entry.is_ignored == found.is_ignored;
        is_same && entry.size == found.size && found.stamp.is_unchanged_since(&entry.stamp) && !could_be_saved_now
    }

    /// Makes the entry of what has been found, given the path's `old` one. Returns `None` if the path has changed
    /// again meanwhile, in which case the watcher reports it once more.
    pub(super) fn entry(
        &self,
        tree: &Tree,
        found: &Found,
        old: Option<&Entry>,
        room: &mut Room,
    ) -> Result<Option<Entry>> {
        let is_ignored = found.is_ignored;
        // A folder's size and times change with each of its entries, and are of no use.
        let of_folder =
            |state| Entry { state, is_ignored, size: 0, stamp: Stamp { inode: found.stamp.inode, ..Stamp::default() } };
        Ok(match found.kind {
            Kind::Folder => Some(of_folder(State::folder(found.mode))),
            Kind::Untracked => Some(of_folder(State::untracked())),
            Kind::File | Kind::Link => {
                let state = self.state_with_content(tree, found, old, room)?;
                state.map(|state| Entry { state, is_ignored, size: found.size, stamp: found.stamp })
            }
        })
    }

    fn state_with_content(
        &self,
        tree: &Tree,
        found: &Found,
        old: Option<&Entry>,
        room: &mut Room,
    ) -> Result<Option<State>> {
        let state = |content, unsaved| Some(State { kind: found.kind, mode: found.mode, content, unsaved });
        let unread = |reason| state(Some(found.stamp.stand_in_hash(found.size)), Some(reason));
        if let Some(reason) = self.size_refusal(found, old) {
            return Ok(unread(reason));
        }
        let content = match read(tree, found, self.settings.largest_file()) {
            Ok(content) => content,
            Err(cause) if is_another_thing_now(&cause) => return Ok(None),
            Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => return Ok(unread(Reason::TooLarge)),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                // After a mere `chmod`, the content is still the one that was saved.
                let unchanged = old.filter(|old| looks_unwritten(old, found));
                return Ok(
                    unchanged.map_or(unread(Reason::Unreadable), |old| state(old.state.content, old.state.unsaved))
                );
            }
            // One bad sector must not end the tracking of all other files.
            Err(cause) if Errno::from_io_error(&cause) == Some(Errno::IO) => return Ok(unread(Reason::Unreadable)),
            Err(cause) => return Err(cause.into()),
        };
        let hash = blake3::hash(&content);
        let is_saved = self.store.save(hash, &content, room)?;
        Ok(state(Some(hash), (!is_saved).then_some(Reason::NoRoom)))
    }

    /// Why a file is too large to save, if it is. One that is saved stays so when a new rule ignores it.
    fn size_refusal(&self, found: &Found, old: Option<&Entry>) -> Option<Reason> {
        if found.kind != Kind::File {
            return None;
        }
        if found.size > self.settings.largest_file() {
            return Some(Reason::TooLarge);
        }
        let is_saved = old.is_some_and(|old| old.state.unsaved.is_none() && old.size == found.size);
        let is_over_limit = found.is_ignored && found.size > self.settings.largest_ignored_file();
        (is_over_limit && !is_saved).then_some(Reason::IgnoredAndLarge)
    }
}

/// Whether a file has the size and the time of writing that its entry has.
pub(super) fn looks_unwritten(entry: &Entry, found: &Found) -> bool {
    entry.state.kind == found.kind
        && entry.size == found.size
        && entry.stamp.inode == found.stamp.inode
        && entry.stamp.modified == found.stamp.modified
}

/// Reads a file's bytes or a link's target.
fn read(tree: &Tree, found: &Found, max_bytes: u64) -> io::Result<Vec<u8>> {
    if found.kind == Kind::Link {
        return Ok(tree.read_link(&found.path)?.into_os_string().into_vec());
    }
    // One spare byte lets the end be found without growing the buffer.
    let mut content = Vec::with_capacity(usize::try_from(found.size).unwrap_or(0) + 1);
    tree.open(&found.path)?.take(max_bytes + 1).read_to_end(&mut content)?;
    if content.len() as u64 > max_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(content)
}

/// Whether a read failed because the path is gone, or is no longer of the kind that was found.
fn is_another_thing_now(cause: &io::Error) -> bool {
    let is_gone = matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
    is_gone || matches!(Errno::from_io_error(cause), Some(Errno::LOOP | Errno::INVAL | Errno::NXIO))
}
