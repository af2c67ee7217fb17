//! Writes a folder of this machine as a tar.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tar::{Builder, Header};

use super::error::{AtPath, FileError};

/// The permissions that its owner needs to fill a folder.
const FILLABLE: u32 = 0o700;

/// Writes the folder's content, with the folder itself as the entry `.`. Links are kept and never followed.
pub(super) fn pack(folder: &Path, output: impl Write) -> Result<(), FileError> {
    let mut archive = Builder::new(output);
    let metadata = fs::metadata(folder).at(folder)?;
    append(&mut archive, folder, Path::new("."), &metadata).at(folder)?;
    let mut folders = vec![(PathBuf::from("."), metadata)];
    let mut unread = vec![PathBuf::new()];
    while let Some(inner) = unread.pop() {
        let on_disk = folder.join(&inner);
        for entry in fs::read_dir(&on_disk).at(&on_disk)? {
            let entry = entry.at(&on_disk)?;
            let name = inner.join(entry.file_name());
            let metadata = entry.metadata().at(entry.path())?;
            append(&mut archive, &entry.path(), &name, &metadata).at(entry.path())?;
            if metadata.is_dir() {
                unread.push(name.clone());
                folders.push((name, metadata));
            }
        }
    }
    // A folder that cannot be written gets its real mode last. Root's tar would set that at once, and could then not
    // fill the folder in a sandbox that takes root's powers away.
    for (name, metadata) in folders.iter().rev().filter(|(_, metadata)| metadata.mode() & FILLABLE != FILLABLE) {
        let mut header = Header::new_gnu();
        header.set_metadata(metadata);
        archive.append_data(&mut header, name, io::empty()).at(folder)?;
    }
    archive.into_inner().and_then(|mut output| output.flush()).at(folder)
}

fn append(archive: &mut Builder<impl Write>, on_disk: &Path, name: &Path, metadata: &Metadata) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_metadata(metadata);
    if metadata.is_dir() {
        header.set_mode(metadata.mode() | FILLABLE);
        return archive.append_data(&mut header, name, io::empty());
    }
    if metadata.is_symlink() {
        let target = fs::read_link(on_disk)?;
        // `append_link` tidies a target that fits the header, and keeps a longer one as it is.
        return match header.set_link_name_literal(target.as_os_str().as_bytes()) {
            Ok(()) => archive.append_data(&mut header, name, io::empty()),
            Err(_) => archive.append_link(&mut header, name, target),
        };
    }
    if !metadata.is_file() {
        tracing::warn!("{} is left out, since it is a socket, a pipe or a device", on_disk.display());
        return Ok(());
    }
    // The header has promised a size, and any other number of bytes would garble the rest of the archive.
    let mut content = File::open(on_disk)?.take(metadata.len());
    archive.append_data(&mut header, name, &mut content)?;
    if content.limit() > 0 {
        return Err(io::Error::other("it shrank while it was read"));
    }
    Ok(())
}
