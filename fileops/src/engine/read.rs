//! Reads a file, a document, an image or a directory.

use std::sync::Arc;

use toolyard_protocol::Secrets;

use super::cut::{count_newlines, mask_keeping_lines};
use super::error::{FileError, FileErrorKind};
use super::files::{Files, compute};
use super::reading::{Content, Image, Lines, Listing, Reading, Text};
use super::spelling::similar_paths;
use super::state::{Extent, Fingerprint};
use crate::documents::{self, image};
use crate::formats::text;
use crate::remote::probe::{LargePage, PageRequest, Probed, Purpose};
use crate::remote::snapshot::{MAX_FILE_BYTES, PathKind, Snapshot};

/// `head` and `tail` reject a count of lines that is much larger.
const MAX_LINE_NUMBER: usize = i32::MAX as usize;
/// Decoding and hashing take time in proportion to the size, and this many times less than matching does.
const DECODING_SPEED_UP: usize = 32;

/// A read in full detail.
#[derive(Clone)]
pub(crate) struct ReadRequest {
    pub(crate) lines: Lines,
    /// For a file over 16 MiB: the most bytes to fetch of one line, and of all the lines.
    pub(crate) line_bytes: usize,
    pub(crate) total_bytes: usize,
    /// The secrets to mask, before anything is cut.
    pub(crate) secrets: Arc<Secrets>,
}

/// A reading that does not yet count as seen by the agent.
pub(crate) struct Unrecorded {
    pub(crate) reading: Reading,
    /// The fingerprint of the whole file, if it was fetched whole.
    fingerprint: Option<Fingerprint>,
}

impl Files {
    /// Reads lines of a text file or a document, decodes an image, or lists a directory. Nothing is masked.
    ///
    /// The read is recorded, so that a later edit is refused if another agent has written the file in between.
    pub async fn read(&self, path: &str, lines: Lines) -> Result<Reading, FileError> {
        let request =
            ReadRequest { lines, line_bytes: MAX_FILE_BYTES, total_bytes: MAX_FILE_BYTES, secrets: Arc::default() };
        let unrecorded = self.read_unrecorded(path, request).await?;
        let is_partial = matches!(&unrecorded.reading.content, Content::Text(text) if !text.is_whole_file);
        self.record(&unrecorded, if is_partial { Extent::Partial } else { Extent::Whole });
        Ok(unrecorded.reading)
    }

    /// Reads for a caller that may show less than it gets, and then calls [`record`](Self::record).
    pub(crate) async fn read_unrecorded(&self, path: &str, request: ReadRequest) -> Result<Unrecorded, FileError> {
        let page = PageRequest {
            first_line: request.lines.first.min(MAX_LINE_NUMBER),
            line_count: request.lines.count.min(MAX_LINE_NUMBER),
            line_bytes: request.line_bytes,
            total_bytes: request.total_bytes,
        };
        let mut notices = Vec::new();
        let fetched = match self.fetch(&[path.to_owned()], Purpose::Read(page), &mut notices).await {
            Ok(fetched) => fetched,
            Err(error) => return Err(error.with_notices(notices)),
        };
        let file = fetched.probed.files[0].clone();
        if file.kind == PathKind::File && fetched.policy.is_secret(&file) {
            let message = format!(
                "Read denied: {} may hold secrets. Read its template, such as .env.example, or ask the user.",
                file.path
            );
            return Err(FileError::new(FileErrorKind::Protected, message).with_path(&file.path).with_notices(notices));
        }
        let interpret = move || {
            let fingerprint = fetched.probed.files[0].bytes.as_deref().map(Fingerprint::of);
            (content_of(&fetched.probed, &request), fingerprint)
        };
        let (content, fingerprint) = compute(cost_of_reading(&file), interpret).await?;
        match content {
            Ok(content) => {
                let reading = Reading { path: file.target, size: file.size, content, notices };
                Ok(Unrecorded { reading, fingerprint })
            }
            Err(error) => {
                // An agent that was told to read a file again has done so, even if it could not be shown.
                self.record_fingerprint(&file.target, fingerprint, Extent::Partial);
                Err(error.with_notices(notices))
            }
        }
    }

    /// Records that the agent has seen this much of the file.
    pub(crate) fn record(&self, unrecorded: &Unrecorded, extent: Extent) {
        self.record_fingerprint(&unrecorded.reading.path, unrecorded.fingerprint, extent);
    }

    fn record_fingerprint(&self, path: &str, fingerprint: Option<Fingerprint>, extent: Extent) {
        match fingerprint {
            Some(content) => self.state.record_read_by(&self.agent, &self.key(path), content, extent),
            None => self.state.forget(self.agent.id(), &self.key(path)),
        }
    }
}

/// Only plain text is cheap. A small archive can unpack to a large document, and a folder can have many names.
fn cost_of_reading(file: &Snapshot) -> usize {
    let Some(bytes) = &file.bytes else { return usize::MAX };
    let is_plain = image::media_type(bytes).is_none() && documents::Format::of(&file.target, bytes).is_none();
    if is_plain { bytes.len() / DECODING_SPEED_UP } else { usize::MAX }
}

fn content_of(probed: &Probed, request: &ReadRequest) -> Result<Content, FileError> {
    let file = &probed.files[0];
    match (file.kind, probed.names()) {
        (PathKind::Directory, Some(names)) => {
            return Ok(Content::Directory(Listing { names: names.first, total: names.total }));
        }
        (PathKind::Directory, None) => {
            let predicate = "is a directory that cannot be listed: permission denied";
            return Err(FileError::about(FileErrorKind::PermissionDenied, file, predicate));
        }
        (PathKind::Missing, names) => {
            let neighbours = names.map(|names| names.first).unwrap_or_default();
            return Err(FileError::not_found(file).with_similar_paths(similar_paths(&file.target, &neighbours)));
        }
        _ => {}
    }
    if let Some(obstacle) = FileError::obstacle(file) {
        return Err(obstacle);
    }
    match (&file.bytes, probed.large_page()) {
        (Some(bytes), _) if image::media_type(bytes).is_some() => image_of(file, bytes),
        (Some(bytes), _) => text_of(file, bytes, request).map(Content::Text),
        (None, Some(page)) => text_of_large_file(file, &page, request).map(Content::Text),
        (None, None) => Err(FileError::about(FileErrorKind::Busy, file, "grew while it was being read. Read it again")),
    }
}

fn image_of(file: &Snapshot, bytes: &[u8]) -> Result<Content, FileError> {
    let picture = image::prepare(bytes).map_err(|cause| {
        FileError::about(FileErrorKind::UnreadableImage, file, format!("cannot be read: {cause}")).with_source(cause)
    })?;
    Ok(Content::Image(Image { media_type: picture.media_type.into(), data: picture.data, note: picture.note }))
}

fn text_of(file: &Snapshot, bytes: &[u8], request: &ReadRequest) -> Result<Text, FileError> {
    let mut failure = FileError::about(FileErrorKind::Binary, file, "is a binary file");
    if let Some(format) = documents::Format::of(&file.target, bytes) {
        match documents::read(format, bytes, &request.secrets) {
            Ok(document) => {
                let lines = select_lines(&document.text, request);
                return Ok(Text { is_extracted: true, is_whole_file: false, notes: document.notes, ..lines });
            }
            Err(cause) => {
                let predicate = format!("cannot be read: {cause}");
                failure = FileError::about(FileErrorKind::UnreadableDocument, file, predicate).with_source(cause);
            }
        }
        if !format.may_be_plain_text(bytes) {
            return Err(failure);
        }
    }
    let (text, format) = text::decode(bytes).ok_or(failure)?;
    Ok(Text { encoding: format.encoding(), encoding_is_guessed: format.is_guessed(), ..select_lines(&text, request) })
}

fn select_lines(whole: &str, request: &ReadRequest) -> Text {
    let whole = mask_keeping_lines(&request.secrets, whole);
    let has_unended_line = !whole.is_empty() && !whole.ends_with('\n');
    let total_lines = count_newlines(&whole) + usize::from(has_unended_line);
    let text: String = whole.split_inclusive('\n').skip(request.lines.first - 1).take(request.lines.count).collect();
    Text {
        is_whole_file: text.len() == whole.len(),
        text,
        total_lines,
        encoding: None,
        encoding_is_guessed: false,
        is_extracted: false,
        notes: Vec::new(),
    }
}

fn text_of_large_file(file: &Snapshot, page: &LargePage<'_>, request: &ReadRequest) -> Result<Text, FileError> {
    if image::media_type(page.start).is_some() {
        return Err(FileError::about(FileErrorKind::UnreadableImage, file, "is an image over 16 MiB"));
    }
    let is_pdf = documents::Format::of(&file.target, page.start) == Some(documents::Format::Pdf);
    let Some((_, start_format)) = text::decode(page.start).filter(|_| !is_pdf) else {
        return Err(FileError::about(FileErrorKind::Binary, file, "is a binary file, or a document over 16 MiB"));
    };
    let (lines, lines_format) = text::decode_lines(without_cut_last_line(page.lines, request.total_bytes));
    let format = if start_format.is_wide() { start_format } else { lines_format };
    Ok(Text {
        text: mask_cut_lines(&lines, request),
        total_lines: page.total_lines,
        is_whole_file: false,
        encoding: format.encoding(),
        encoding_is_guessed: format.is_guessed(),
        is_extracted: false,
        notes: Vec::new(),
    })
}

/// Drops the last line of a page that reached its limit in the middle of it, unless that is its only line.
fn without_cut_last_line(lines: &[u8], total_bytes: usize) -> &[u8] {
    match memchr::memrchr(b'\n', lines) {
        Some(last_newline) if lines.len() >= total_bytes => &lines[..=last_newline],
        _ => lines,
    }
}

/// Masks a page whose long lines the far end has cut, perhaps in the middle of a secret.
fn mask_cut_lines(lines: &str, request: &ReadRequest) -> String {
    let mut trimmed = String::with_capacity(lines.len());
    for line in lines.split_inclusive('\n') {
        let text = line.trim_end_matches('\n');
        let was_cut = text.len() >= request.line_bytes;
        trimmed.push_str(if was_cut { request.secrets.trim_cut_end(text) } else { text });
        trimmed.push_str(&line[text.len()..]);
    }
    mask_keeping_lines(&request.secrets, &trimmed).into_owned()
}
