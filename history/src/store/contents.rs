//! The contents of files, each stored once.

use blake3::Hash;
use rusqlite::params;

use super::database::{Result, Store, StoreError};
use super::room::Room;

impl Store {
    /// Saves content unless it is there already, and returns whether the store now has it.
    pub(crate) fn save(&self, hash: Hash, content: &[u8], room: &mut Room) -> Result<bool> {
        // The transaction begins first, so that no other process can delete the content as unused in between.
        self.begin()?;
        if self.value::<bool>("SELECT 1 FROM contents WHERE hash = ?", [hash.as_bytes()])?.is_some() {
            return Ok(true);
        }
        let packed = lz4_flex::block::compress_prepend_size(content);
        if !self.take_room(packed.len() as u64, room)? {
            return Ok(false);
        }
        self.write("INSERT INTO contents VALUES (?, ?)", params![hash.as_bytes(), packed])?;
        self.batch_bytes.update(|bytes| bytes + packed.len() as u64);
        Ok(true)
    }

    /// Returns the content with this hash, if the store has it. Damaged content is an error, and is never returned.
    pub(crate) fn content(&self, hash: Hash) -> Result<Option<Vec<u8>>> {
        let packed: Option<Vec<u8>> = self.value("SELECT packed FROM contents WHERE hash = ?", [hash.as_bytes()])?;
        let Some(packed) = packed else { return Ok(None) };
        match lz4_flex::block::decompress_size_prepended(&packed) {
            Ok(content) if blake3::hash(&content) == hash => Ok(Some(content)),
            _ => Err(StoreError::Damaged("a saved file does not match its hash".into())),
        }
    }
}
