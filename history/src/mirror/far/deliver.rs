//! Sends a parcel to the far end, piece by piece, and has it installed there.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;
use toolyard_environments::compact_script;

use super::listing::{self, Clock, Listing};
use super::parcel::Parcel;
use super::script::{Far, Fields, calls, word};
use crate::mirror::error::SyncError;

const RECEIVE: &str = include_str!("receive.sh");
const INSTALL: &str = include_str!("install.sh");
const PIECE_BYTES: u64 = 16 << 20;
/// Below this size, starting `gzip` costs more than it saves.
const SMALLEST_COMPRESSED_BYTES: usize = 64 << 10;

/// What the copy holds when a parcel arrives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Destination {
    /// Nothing, and nobody has used it. The files keep the host's times, so that `make` sees them in the same order.
    Empty,
    /// Earlier files. The new ones get the far end's present time, so that they are newer than anything built there.
    InUse,
}

pub(crate) enum Delivery {
    /// Nothing was changed, because these guarded paths had been written since the survey.
    Refused(Vec<PathBuf>),
    /// The parcel is in place. `placed` has what was still as it was sent when it was listed, just after `clock`.
    Installed { placed: Listing, clock: Clock },
}

impl Far {
    /// Begins a parcel that this far end can unpack.
    pub(crate) fn parcel(&self, spool: File) -> Parcel {
        Parcel::new(spool, (!self.has_tar).then(String::new))
    }

    pub(crate) fn deliver(&mut self, mut parcel: Parcel, destination: Destination) -> Result<Delivery, SyncError> {
        let (archive, size) = parcel.seal()?;
        let mut offset = 0;
        while size - offset > PIECE_BYTES {
            self.send_piece(&archive, offset, "")?;
            offset += PIECE_BYTES;
        }
        let installation = definitions(&parcel, destination) + &compact_script(INSTALL);
        let output = self.send_piece(&archive, offset, &installation)?;

        let mut fields = Fields::of(&output);
        let busy = fields.bytes()?;
        if !busy.is_empty() {
            return Ok(Delivery::Refused(listing::parse(busy).into_keys().collect()));
        }
        let staged = listing::parse(fields.bytes()?);
        let clock = Clock::parse(fields.bytes()?).ok_or_else(SyncError::garbled)?;
        let mut placed = listing::parse(fields.bytes()?);
        if destination == Destination::InUse {
            // A job may have written to a file between its arrival and the listing.
            placed.retain(|path, entry| {
                staged
                    .get(path)
                    .is_some_and(|sent| sent.mode == entry.mode && sent.stamp.written == entry.stamp.written)
            });
        }
        Ok(Delivery::Installed { placed, clock })
    }

    /// Sends the archive's next piece, and then runs more bash in the same script.
    fn send_piece(&mut self, archive: &File, offset: u64, afterwards: &str) -> Result<Vec<u8>, SyncError> {
        let mut piece = Vec::new();
        let size = offset + archive.take(PIECE_BYTES).read_to_end(&mut piece)? as u64;
        let mut filter = "cat";
        if self.has_gzip && piece.len() >= SMALLEST_COMPRESSED_BYTES {
            piece = compress(&piece)?;
            filter = "gzip -dc";
        }
        let receiving = format!("offset={offset} size={size} filter=({filter})\n{}", compact_script(RECEIVE));
        self.run_advancing(&(receiving + afterwards), Some(piece))
    }
}

fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// Returns the bash that defines what `install.sh` expects.
fn definitions(parcel: &Parcel, destination: Destination) -> String {
    let function = |name: &str, body: &str| format!("{name}() {{\n:\n{body}}}\n");
    let guarded: Vec<String> = parcel.guarded.iter().map(|path| word(path)).collect();
    let mut source = format!("guarded=({})\n", guarded.join(" "));
    source += &function("unpack", &unpacking(parcel, destination));
    match destination {
        Destination::Empty => {
            source += &function("describe_staged", "");
            source += &function("apply", "place_everything\n");
            source += &function("describe_placed", "pruned=(-name .git)\ndescribe_trees .\n");
        }
        Destination::InUse => {
            let describe_files = calls("describe 0", parcel.files.values().flatten());
            source += &function("describe_staged", &describe_files);
            source += &function("apply", &applying(parcel));
            source += &function("describe_placed", &describe_files);
        }
    }
    source
}

fn unpacking(parcel: &Parcel, destination: Destination) -> String {
    match (&parcel.extraction, destination) {
        (Some(extraction), _) => making_folders(parcel) + extraction,
        (None, Destination::Empty) => "tar -xof \"$archive\"\n".into(),
        (None, Destination::InUse) => "tar -xmof \"$archive\"\n".into(),
    }
}

fn applying(parcel: &Parcel) -> String {
    let placing: String = parcel.files.values().map(|files| calls("place", files)).collect();
    calls("rm -rf --", &parcel.removed) + &making_folders(parcel) + &placing
}

fn making_folders(parcel: &Parcel) -> String {
    let mut source = calls("mkdir -p --", parcel.folders.values().flatten().chain(parcel.files.keys()));
    for (mode, folders) in &parcel.folders {
        source += &calls(&format!("chmod {mode:o}"), folders);
    }
    source
}
