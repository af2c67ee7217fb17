//! Parses a PDF into its objects, also when its cross-reference table is wrong.
//!
//! That table gives the position of each object. Careless programs miscount them, and viewers then look for the
//! objects themselves, so nobody notices. `lopdf` does not, so it is given the file with a new table.

use std::collections::BTreeMap;
use std::fmt::Write;

use memchr::memmem;
use pdf_extract::xref::XrefEntry;
use pdf_extract::{Document as Pdf, ObjectId};

use crate::documents::document::DocumentError;

const HEADER: &[u8] = b"%PDF-";
const END_MARKER: &[u8] = b"%%EOF";
const OBJECT_KEYWORD: &[u8] = b"obj";
/// The most bytes that the two numbers before `obj` take, with their spaces.
const MAX_ID_BYTES: usize = 24;

/// Parses the file. One that only forbids printing or copying has an empty password, which `lopdf` tries by itself.
pub(super) fn open(bytes: &[u8]) -> Result<Pdf, DocumentError> {
    let bytes = without_surroundings(bytes);
    match Pdf::load_mem(bytes) {
        Ok(pdf) if pdf.trailer.has(b"Encrypt") => Err(DocumentError::Password),
        Ok(pdf) => Ok(with_misplaced_objects(pdf, bytes)),
        Err(pdf_extract::Error::Decryption(_) | pdf_extract::Error::InvalidPassword) => Err(DocumentError::Password),
        Err(cause) => load_with_new_table(bytes).ok_or_else(|| DocumentError::damaged(cause)),
    }
}

/// Drops what a server or a mail program put around the file. `lopdf` looks for the end only in the last few hundred
/// bytes. Objects after the last end marker are no such addition: the file was cut short, and has to fail.
fn without_surroundings(bytes: &[u8]) -> &[u8] {
    let bytes = &bytes[memmem::find(bytes, HEADER).unwrap_or(0)..];
    let end = memmem::rfind(bytes, END_MARKER).map_or(bytes.len(), |start| start + END_MARKER.len());
    if object_positions(&bytes[end..]).is_empty() { &bytes[..end] } else { bytes }
}

/// Adds the objects that the table lists at a wrong position, which `lopdf` leaves out without an error.
fn with_misplaced_objects(mut pdf: Pdf, bytes: &[u8]) -> Pdf {
    let is_misplaced = |(number, entry): (&u32, &XrefEntry)| match entry {
        XrefEntry::Normal { generation, .. } => !pdf.objects.contains_key(&(*number, *generation)),
        _ => false,
    };
    if pdf.reference_table.entries.iter().any(is_misplaced)
        && let Some(rebuilt) = load_with_new_table(bytes)
    {
        for (id, object) in rebuilt.objects {
            pdf.objects.entry(id).or_insert(object);
        }
    }
    pdf
}

/// Parses the file with a table of the objects that it really has.
///
/// A file that was cut short would lose pages unseen, and the new table has no keys for an encrypted one, so neither
/// is tried.
fn load_with_new_table(bytes: &[u8]) -> Option<Pdf> {
    if !bytes.ends_with(END_MARKER) || memmem::find(bytes, b"/Encrypt").is_some() {
        return None;
    }
    let positions = object_positions(bytes);
    let ((last_number, _), _) = positions.last_key_value()?;
    let mut table = String::from("xref\n");
    for ((number, generation), position) in &positions {
        _ = writeln!(table, "{number} 1\n{position:010} {generation:05} n ");
    }
    let table_position = bytes.len() + 1;
    _ = write!(table, "trailer\n<< /Size {} >>\nstartxref\n{table_position}\n%%EOF", last_number.checked_add(1)?);

    let mut pdf = Pdf::load_mem(&[bytes, b"\n", table.as_bytes()].concat()).ok()?;
    let mut objects = pdf.objects.iter();
    let (catalog_id, _) = objects.rfind(|(_, object)| object.as_dict().is_ok_and(|keys| keys.has_type(b"Catalog")))?;
    pdf.trailer.set("Root", *catalog_id);
    Some(pdf)
}

/// Where each line such as `12 0 obj` starts. An object that the file has twice was revised, so the last one counts.
fn object_positions(bytes: &[u8]) -> BTreeMap<ObjectId, usize> {
    memmem::find_iter(bytes, OBJECT_KEYWORD).filter_map(|keyword| id_before(bytes, keyword)).collect()
}

/// The id that stands between the start of a line and the keyword at this position, and where that line starts.
fn id_before(bytes: &[u8], keyword: usize) -> Option<(ObjectId, usize)> {
    let earliest = keyword.saturating_sub(MAX_ID_BYTES);
    let line_start = earliest + memchr::memrchr2(b'\n', b'\r', &bytes[earliest..keyword])? + 1;
    let (number, generation) = str::from_utf8(&bytes[line_start..keyword]).ok()?.trim().split_once(' ')?;
    Some(((number.parse().ok()?, generation.parse().ok()?), line_start))
}
