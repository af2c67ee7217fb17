//! What the store knows of a path at one moment, and of its change from one moment to another.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use blake3::Hash;
use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};

use crate::tree::{Kind, parent_of};

/// The stored number of each kind and each reason is its place in these lists, so add to them only at the end.
const KINDS: [Kind; 4] = [Kind::File, Kind::Link, Kind::Folder, Kind::Untracked];
const REASONS: [Reason; 7] = [
    Reason::TooLarge,
    Reason::IgnoredAndLarge,
    Reason::NoRoom,
    Reason::Unreadable,
    Reason::NotTracked,
    Reason::MovedIn,
    Reason::AfterCrash,
];
/// The stored number of a state that has no reason to be unsaved.
const SAVED: u8 = u8::MAX;

/// Why a change cannot be undone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    TooLarge,
    IgnoredAndLarge,
    NoRoom,
    Unreadable,
    NotTracked,
    /// The file was not made by the call. It came from a place that is not tracked, so it may be the only copy.
    MovedIn,
    /// The file changed again after toolyard was killed, so part of the change may be a person's.
    AfterCrash,
}

impl Reason {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::TooLarge => "not saved: over the size limit",
            Self::IgnoredAndLarge => "not saved: over the size limit for ignored files",
            Self::NoRoom => "not saved: the store is full",
            Self::Unreadable => "not saved: it cannot be read",
            Self::NotTracked => "not saved: ignored folders and .git are not tracked",
            Self::MovedIn => "moved here from a place that is not tracked",
            Self::AfterCrash => "changed again after toolyard was killed",
        }
    }

    fn number(self) -> u8 {
        place_in(&REASONS, &self)
    }
}

/// A file, link or folder at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct State {
    pub(crate) kind: Kind,
    pub(crate) mode: u32,
    /// The hash of a file's bytes or of a link's target. For a file that was not read, that of its size and time.
    pub(crate) content: Option<Hash>,
    /// Why the store does not have the content, if it does not.
    pub(crate) unsaved: Option<Reason>,
}

impl State {
    pub(crate) fn folder(mode: u32) -> Self {
        Self { kind: Kind::Folder, mode, content: None, unsaved: None }
    }

    pub(crate) fn untracked() -> Self {
        Self { kind: Kind::Untracked, mode: 0, content: None, unsaved: Some(Reason::NotTracked) }
    }

    /// Whether two states differ in nothing but the mode, if at all. `None` is the state of a path with nothing at it.
    pub(crate) fn same_content(first: Option<Self>, second: Option<Self>) -> bool {
        first.map(|state| (state.kind, state.content)) == second.map(|state| (state.kind, state.content))
    }

    /// Whether two states are the same on disk, whether or not both are saved.
    pub(crate) fn same(first: Option<Self>, second: Option<Self>) -> bool {
        Self::same_content(first, second) && first.map(|state| state.mode) == second.map(|state| state.mode)
    }

    pub(crate) fn is_folder(state: Option<Self>) -> bool {
        state.is_some_and(|state| state.kind == Kind::Folder)
    }
}

/// One path's change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) before: Option<State>,
    pub(crate) after: Option<State>,
    /// Whether the file was ignored on either side, in which case its content is never shown.
    pub(crate) is_ignored: bool,
    /// Why taking the change back could destroy something that the call did not make.
    pub(crate) doubt: Option<Reason>,
}

impl Change {
    /// Whether only the mode has changed.
    pub(crate) fn keeps_content(&self) -> bool {
        State::same_content(self.before, self.after)
    }

    /// Whether this only notes that an ignored folder is gone.
    pub(crate) fn is_of_untracked(&self) -> bool {
        self.before.is_some_and(|before| before.kind == Kind::Untracked)
    }

    /// Why undo leaves this change as it is, if it does. It never deletes a new file of which it has no copy.
    pub(crate) fn obstacle(&self) -> Option<Reason> {
        if self.keeps_content() {
            return self.doubt;
        }
        self.before.or(self.after).and_then(|state| state.unsaved).or(self.doubt)
    }

    /// What the caller has to be told of this change: an obstacle, or new content that is not saved.
    pub(crate) fn loss(&self) -> Option<Reason> {
        let new_content = self.after.filter(|_| !self.keeps_content());
        self.obstacle().or(new_content.and_then(|after| after.unsaved))
    }
}

/// The changes that a person is shown. A folder that came or went with its files is left out, as is an ignored one.
pub(crate) fn listed(changes: &[Change]) -> Vec<&Change> {
    let tracked = || changes.iter().filter(|change| !change.is_of_untracked());
    let parents: HashSet<&Path> = tracked().map(|change| parent_of(&change.path)).collect();
    let only_holds_others = |change: &Change| {
        let comes_or_goes = change.before.is_none() || change.after.is_none();
        comes_or_goes && parents.contains(change.path.as_path())
    };
    tracked().filter(|change| !only_holds_others(change)).collect()
}

/// A state is stored as its kind, its reason, two bytes of mode and any hash.
impl ToSql for State {
    fn to_sql(&self, column: Assign<'_>) -> rusqlite::Result<()> {
        let [_, _, mode_high, mode_low] = self.mode.to_be_bytes();
        let mut bytes = vec![place_in(&KINDS, &self.kind), self.unsaved.map_or(SAVED, Reason::number)];
        bytes.extend([mode_high, mode_low]);
        bytes.extend(self.content.iter().flat_map(Hash::as_bytes));
        bytes.to_sql(column)
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let [kind, reason, mode_high, mode_low, hash @ ..] = value.as_blob()? else {
            return Err(FromSqlError::InvalidType);
        };
        Ok(Self {
            kind: *KINDS.get(usize::from(*kind)).ok_or(FromSqlError::InvalidType)?,
            mode: u16::from_be_bytes([*mode_high, *mode_low]).into(),
            content: Hash::from_slice(hash).ok(),
            unsaved: REASONS.get(usize::from(*reason)).copied(),
        })
    }
}

impl ToSql for Reason {
    fn to_sql(&self, column: Assign<'_>) -> rusqlite::Result<()> {
        self.number().to_sql(column)
    }
}

impl FromSql for Reason {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        REASONS.get(usize::from(u8::column_result(value)?)).copied().ok_or(FromSqlError::InvalidType)
    }
}

fn place_in<T: PartialEq>(list: &[T], item: &T) -> u8 {
    list.iter().take_while(|listed| *listed != item).count() as u8
}
