//! The ZIP package of an Office file. Its parts may have any names, and are found through relationships.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use zip::ZipArchive;
use zip::result::ZipError;

use super::xml::Element;
use crate::documents::document::{DocumentError, MAX_UNPACKED_BYTES, check_size};

/// The start of a compound file: the container of Office 97-2003 files, and of every file with a password.
const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";

/// Whether a file starts as an Office file does, whatever state the rest of it is in.
pub(in crate::documents) fn is_package(bytes: &[u8]) -> bool {
    bytes.starts_with(ZIP_SIGNATURE) || bytes.starts_with(COMPOUND_FILE_SIGNATURE)
}

pub(super) struct Package<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// The place of each part in the archive, by its normalised name.
    indexes: HashMap<String, usize>,
    unpacked_bytes: usize,
}

/// A link from one part to another.
pub(super) struct Relationship {
    pub(super) id: String,
    /// The last word of the relationship's type, such as `styles`. The rest differs between editions of the format.
    pub(super) kind: String,
    /// The name of the part that is linked to.
    pub(super) part: String,
}

impl<'a> Package<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, DocumentError> {
        if bytes.starts_with(COMPOUND_FILE_SIGNATURE) {
            return Err(explain_compound_file(bytes));
        }
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(DocumentError::damaged)?;
        let names = zip.file_names_raw().map(|name| normalise(&String::from_utf8_lossy(name)));
        let indexes = names.zip(0..).collect();
        Ok(Self { zip, indexes, unpacked_bytes: 0 })
    }

    pub(super) fn has(&self, part: &str) -> bool {
        self.indexes.contains_key(&normalise(part))
    }

    /// The name of the package's main part, or `usual_name` if the package does not say.
    pub(super) fn main_part(&mut self, usual_name: &str) -> Result<String, DocumentError> {
        let relationships = self.relationships("")?;
        Ok(self.find(&relationships, "officeDocument", usual_name).unwrap_or_else(|| usual_name.to_owned()))
    }

    /// The part that a relationship of this kind leads to, or else the one with the usual name, if it exists.
    pub(super) fn find(&self, relationships: &[Relationship], kind: &str, usual_name: &str) -> Option<String> {
        let related = relationships.iter().filter(|relationship| relationship.kind == kind);
        let mut candidates = related.map(|relationship| relationship.part.as_str()).chain([usual_name]);
        candidates.find(|part| self.has(part)).map(str::to_owned)
    }

    /// The links from `source` to other parts. The empty name stands for the package itself.
    pub(super) fn relationships(&mut self, source: &str) -> Result<Vec<Relationship>, DocumentError> {
        let (folder, name) = source.rsplit_once('/').unwrap_or(("", source));
        let list = format!("{folder}/_rels/{name}.rels");
        if !self.has(&list) {
            return Ok(Vec::new());
        }
        let xml = self.text(&list)?;
        let root = Element::parse(&xml)?;
        let relationships = root.children_named("Relationship").filter_map(|element| {
            let target = element.attribute("Target")?;
            let part = if target.starts_with('/') { target } else { format!("{folder}/{target}") };
            let kind = element.attribute("Type").unwrap_or_default().rsplit('/').next()?.to_owned();
            Some(Relationship { id: element.attribute("Id").unwrap_or_default(), kind, part: normalise(&part) })
        });
        Ok(relationships.collect())
    }

    /// Unpacks a part. All parts together may unpack to [`MAX_UNPACKED_BYTES`].
    pub(super) fn bytes(&mut self, part: &str) -> Result<Vec<u8>, DocumentError> {
        let missing = || DocumentError::damaged(format!("its part {part} is missing"));
        let index = *self.indexes.get(&normalise(part)).ok_or_else(missing)?;
        let file = self.zip.by_index(index).map_err(|cause| match cause {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => DocumentError::Password,
            other => DocumentError::damaged(other),
        })?;
        // The declared size refuses most bombs at once. It may lie, so the bytes are counted as well.
        let declared = usize::try_from(file.size()).unwrap_or(usize::MAX);
        check_size(self.unpacked_bytes.saturating_add(declared))?;
        let room = MAX_UNPACKED_BYTES - self.unpacked_bytes;
        let mut bytes = Vec::with_capacity(declared);
        self.unpacked_bytes += file.take(room as u64 + 1).read_to_end(&mut bytes).map_err(DocumentError::damaged)?;
        check_size(self.unpacked_bytes)?;
        Ok(bytes)
    }

    /// Unpacks an XML part, which is in UTF-8 unless a byte order mark says UTF-16.
    pub(super) fn text(&mut self, part: &str) -> Result<String, DocumentError> {
        let bytes = self.bytes(part)?;
        let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
        Ok(text.into_owned())
    }
}

/// Spells a part's name in one way. Names ignore letter case, and programs differ in their slashes and escapes.
fn normalise(name: &str) -> String {
    let name = name.to_lowercase().replace("%20", " ");
    let mut segments = Vec::new();
    for segment in name.split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

fn explain_compound_file(bytes: &[u8]) -> DocumentError {
    let stream_name: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
    if memchr::memmem::find(bytes, &stream_name).is_some() {
        return DocumentError::Password;
    }
    DocumentError::Unsupported("it is an Office 97-2003 file under a newer name, or has a password".into())
}
