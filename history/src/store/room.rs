//! Keeps the store within its cap and its age limit.
//!
//! Room is made by deleting, in this order: contents that nothing names, the snapshots of other projects that have
//! nothing to undo, and the oldest steps. A project's present files are never deleted to make room for its new ones.

use toolyard_protocol::FileLock;

use super::database::{PAGE_BYTES, Result, Store, now, path_at};
use super::steps::StepId;

const DAY: i64 = 86_400 * 1_000_000_000;
/// The snapshot of a project that has been unused for this long may be deleted to make room.
const IDLE_TIME: i64 = 600 * 1_000_000_000;
/// Each clearing frees an eighth of the store. So one call that writes a great deal costs at most half of the history.
const CLEARINGS_PER_PASS: u8 = 4;
/// What a content takes beyond its own bytes, with its entry and its change.
const OVERHEAD_BYTES: u64 = 512;

/// How much of the store one pass over a project may take, and at whose cost.
#[derive(Debug)]
pub(crate) struct Room {
    /// How full the store may get.
    limit: u64,
    clearings_left: u8,
    /// The newest step that may be deleted. Later ones are the pass's own.
    newest_expendable: StepId,
    /// How many more bytes are known to fit, so that the database need not be measured for each file.
    known_to_fit: u64,
    /// Whether something has been refused.
    is_exhausted: bool,
}

impl Room {
    fn up_to(limit: u64) -> Self {
        Self { limit, clearings_left: 0, newest_expendable: 0, known_to_fit: 0, is_exhausted: false }
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }
}

impl Store {
    /// The room for files that are seen for the first time. They displace nothing, and leave some room for changes.
    pub(crate) fn room_for_snapshot(&self) -> Room {
        Room::up_to(self.content_limit() / 4 * 3)
    }

    /// The room for files that have changed, which displace the oldest history.
    pub(crate) fn room_for_changes(&self) -> Result<Room> {
        let newest_expendable = self.newest_step()?;
        Ok(Room { clearings_left: CLEARINGS_PER_PASS, newest_expendable, ..Room::up_to(self.content_limit()) })
    }

    /// The room for what an undo merges. It must not displace what it is undoing, so it may use the reserve.
    pub(crate) fn room_for_undo(&self) -> Room {
        Room::up_to(self.largest_database() / 16 * 15)
    }

    /// Frees half of the store for a new project or after a failure, as far as deleting the older half of the history can.
    pub(crate) fn clear_half(&self) -> Result<()> {
        let middle_step = self.value("SELECT ifnull((min(id) + max(id)) / 2 - 1, 0) FROM steps", [])?;
        self.shrink_to(self.content_limit() / 2, middle_step.unwrap_or(0))
    }

    /// Deletes what is over the age limit, and once a day the contents that nothing names.
    pub(crate) fn sweep_if_due(&self) -> Result<()> {
        let oldest_kept = now().saturating_sub((self.settings.max_age_days * DAY as f64) as i64);
        let oldest_step = self.value::<i64>("SELECT time FROM steps ORDER BY id LIMIT 1", [])?;
        let last_sweep = self.value::<i64>("SELECT last_sweep FROM upkeep", [])?.unwrap_or(0);
        // A cap that has been lowered is met here too.
        let is_over_cap = self.pages("PRAGMA page_count")? > self.largest_database();
        let has_old_steps = oldest_step.is_some_and(|time| time < oldest_kept);
        if !has_old_steps && !is_over_cap && now().saturating_sub(last_sweep).abs() < DAY {
            return Ok(());
        }
        let last_old_step = self.value("SELECT ifnull(max(id), 0) FROM steps WHERE time < ?", [oldest_kept])?;
        self.delete_steps_up_to(last_old_step.unwrap_or(0))?;
        while self.delete_idle_project(oldest_kept)? {}
        self.delete_unnamed_contents()?;
        self.shrink_to(self.content_limit(), self.newest_step()?)?;
        if self.used_bytes()? > self.largest_database() {
            self.delete_snapshots()?;
        }
        self.write("UPDATE upkeep SET last_sweep = ?", [now()])?;
        self.commit()?;
        self.give_back_free_pages()
    }

    /// Counts content of this size against the room, and returns whether it fits.
    pub(super) fn take_room(&self, bytes: u64, room: &mut Room) -> Result<bool> {
        // Pages are seldom full, so a content can take up to twice its size.
        let most_taken = 2 * bytes + OVERHEAD_BYTES;
        if let Some(rest) = room.known_to_fit.checked_sub(most_taken) {
            room.known_to_fit = rest;
            return Ok(true);
        }
        let needed = bytes + OVERHEAD_BYTES;
        let mut free = room.limit.saturating_sub(self.used_bytes()?);
        if free < needed && room.clearings_left > 0 {
            room.clearings_left -= 1;
            self.shrink_to(room.limit.saturating_sub(needed.max(room.limit / 8)), room.newest_expendable)?;
            free = room.limit.saturating_sub(self.used_bytes()?);
        }
        // Other processes write too, so the measurement is trusted for one batch only.
        room.known_to_fit = free.saturating_sub(most_taken).min(self.largest_batch());
        room.is_exhausted |= free < needed;
        Ok(free >= needed)
    }

    /// How full contents may make the database. The rest is for entries and steps, so that a change can still be noted.
    fn content_limit(&self) -> u64 {
        self.largest_database() / 8 * 7
    }

    fn used_bytes(&self) -> Result<u64> {
        Ok(self.pages("PRAGMA page_count")?.saturating_sub(self.pages("PRAGMA freelist_count")?))
    }

    /// The bytes of the pages that a query counts.
    fn pages(&self, query: &str) -> Result<u64> {
        Ok(self.value(query, [])?.map_or(0, i64::cast_unsigned) * PAGE_BYTES)
    }

    fn newest_step(&self) -> Result<StepId> {
        Ok(self.value("SELECT ifnull(max(id), 0) FROM steps", [])?.unwrap_or(0))
    }

    fn shrink_to(&self, target: u64, newest_expendable: StepId) -> Result<()> {
        if self.used_bytes()? > target {
            self.delete_unnamed_contents()?;
        }
        while self.used_bytes()? > target {
            if !self.delete_idle_project(now() - IDLE_TIME)? && !self.delete_oldest_steps(newest_expendable)? {
                break;
            }
            self.delete_unnamed_contents()?;
        }
        Ok(())
    }

    /// Deletes a tenth of the steps that may be deleted, and returns whether there were any.
    fn delete_oldest_steps(&self, newest_expendable: StepId) -> Result<bool> {
        let query = "SELECT id FROM steps WHERE id <= ? AND stage = 'done' ORDER BY id";
        let steps: Vec<StepId> = self.rows(query, [newest_expendable], |row| row.get(0))?;
        let Some(last) = steps.get(steps.len() / 10) else { return Ok(false) };
        self.delete_steps_up_to(*last)?;
        Ok(true)
    }

    fn delete_steps_up_to(&self, last: StepId) -> Result<()> {
        let doomed = "SELECT id FROM steps WHERE id <= ? AND stage = 'done'";
        let owners = format!("SELECT call FROM owners WHERE step IN ({doomed})");
        self.write(&format!("UPDATE calls SET has_expired = 1 WHERE id IN ({owners})"), [last])?;
        self.write(&format!("DELETE FROM changes WHERE step IN ({doomed})"), [last])?;
        self.write(&format!("DELETE FROM owners WHERE step IN ({doomed})"), [last])?;
        self.write(&format!("DELETE FROM steps WHERE id IN ({doomed})"), [last])?;
        // A project keeps its newest expired call, so that an undo from before that call is known to be incomplete.
        let statement = "DELETE FROM calls
            WHERE id NOT IN (SELECT call FROM owners) AND id NOT IN (SELECT call FROM running)
            AND id NOT IN (SELECT max(id) FROM calls WHERE has_expired GROUP BY project)";
        self.write(statement, []).map(drop)
    }

    /// Deletes one project that has no steps and was last used before a time, and returns whether there was one.
    /// A process that still watches it takes a new snapshot before its next call.
    fn delete_idle_project(&self, used_before: i64) -> Result<bool> {
        let query = "SELECT id, root FROM projects
            WHERE used < ? AND id NOT IN (SELECT project FROM steps UNION SELECT project FROM running) ORDER BY used";
        for (id, root) in self.rows(query, [used_before], |row| Ok((row.get::<_, i64>(0)?, path_at(row, 1)?)))? {
            // The lock of this process's own project is held, so that one is passed over too.
            let Some(_lock) = FileLock::try_acquire(self.lock_of(&root))? else { continue };
            self.write("DELETE FROM files WHERE project = ?", [id])?;
            self.write("DELETE FROM calls WHERE project = ?", [id])?;
            self.write("DELETE FROM projects WHERE id = ?", [id])?;
            // The deletion has to be visible by the time that the lock is free.
            self.commit()?;
            self.begin()?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Deletes every snapshot, for a store that is over its cap without any history. They are taken again, smaller.
    fn delete_snapshots(&self) -> Result<()> {
        self.write("UPDATE projects SET has_snapshot = 0", [])?;
        self.write("DELETE FROM files", [])?;
        self.delete_unnamed_contents()
    }

    fn delete_unnamed_contents(&self) -> Result<()> {
        let statement = "DELETE FROM contents WHERE hash IN (
            SELECT hash FROM contents
            EXCEPT SELECT substr(state, 5) FROM files
            EXCEPT SELECT substr(before, 5) FROM changes
            EXCEPT SELECT substr(after, 5) FROM changes)";
        self.write(statement, []).map(drop)
    }

    /// Makes the database file smaller, a batch at a time, since the pages that move pass through the log.
    fn give_back_free_pages(&self) -> Result<()> {
        let statement = format!("PRAGMA incremental_vacuum({})", self.largest_batch() / PAGE_BYTES);
        let batches = self.pages("PRAGMA freelist_count")?.div_ceil(self.largest_batch() / PAGE_BYTES * PAGE_BYTES);
        for _ in 0..batches {
            self.rows(&statement, [], |_| Ok(()))?;
        }
        if batches > 0 {
            self.rows("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
        }
        Ok(())
    }
}
