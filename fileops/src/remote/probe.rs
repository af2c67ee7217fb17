//! One round trip that resolves paths and fetches files.

use std::fmt::Write;

use bytes::Bytes;
use memchr::memmem;
use toolyard_environments::{Ending, Script, Shell, quote};
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::CallContext;

use super::{compact, complaint, nonce};

/// A larger file is paged where it lies, and cannot be edited.
pub(crate) const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_PATH_BYTES: usize = 4_096;
const PROBE: &str = include_str!("probe.sh");
const LOOK: &str = include_str!("look.sh");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Missing,
    Directory,
    /// A pipe, socket or device.
    Special,
    Unreadable,
    /// One of its parents is not a directory.
    Blocked,
    /// Its links lead in a circle.
    Loop,
}

/// A path at one moment.
#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    /// As asked for, made absolute.
    pub(crate) path: String,
    /// With the links in its directories followed: the name that a move or a deletion acts on.
    pub(crate) entry: String,
    /// With every link followed: the file that a read or a write acts on.
    pub(crate) target: String,
    /// A landmark that is the same file, perhaps through a hard link.
    pub(crate) same_as: Option<String>,
    pub(crate) kind: Kind,
    pub(crate) inode: u64,
    pub(crate) links: u64,
    pub(crate) size: u64,
    /// Absent unless it is a file within the limit.
    pub(crate) bytes: Option<Bytes>,
}

impl Snapshot {
    pub(crate) fn is_link(&self) -> bool {
        self.entry != self.target || self.kind == Kind::Loop
    }

    /// Why this is no file to read or write.
    pub(crate) fn obstacle(&self) -> Option<String> {
        let problem = match self.kind {
            Kind::File | Kind::Missing => return None,
            Kind::Directory => "is a directory. Name a file, or list it with search_files",
            Kind::Special => "is a pipe, socket or device, not a regular file. Use the terminal, with a timeout",
            Kind::Unreadable => "cannot be read: permission denied",
            Kind::Blocked => "cannot exist, because one of its parents is not a directory",
            Kind::Loop => "is a symbolic link that leads in a circle",
        };
        Some(format!("{} {problem}.", self.path))
    }
}

pub(crate) struct Probed {
    /// Where each landmark really is; empty if it does not exist.
    pub(crate) landmarks: Vec<String>,
    pub(crate) files: Vec<Snapshot>,
    /// What the script printed after the files.
    extras: Vec<Bytes>,
}

/// Which lines to fetch if the file is too large to load.
pub(crate) struct PageRequest {
    pub(crate) first: usize,
    pub(crate) count: usize,
    pub(crate) line_bytes: usize,
    pub(crate) total_bytes: usize,
}

pub(crate) struct LargePage<'a> {
    /// The file's first bytes.
    pub(crate) start: &'a [u8],
    pub(crate) total_lines: usize,
    /// The lines asked for, in UTF-8 if the file is UTF-16.
    pub(crate) lines: &'a [u8],
}

impl Probed {
    pub(crate) fn large_page(&self) -> Option<LargePage<'_>> {
        let [start, newlines, last_byte, lines] = &self.extras[..] else { return None };
        let newlines: usize = std::str::from_utf8(newlines).ok()?.trim().parse().ok()?;
        Some(LargePage { start, total_lines: newlines + usize::from(last_byte[..] != *b"\n"), lines })
    }

    /// The names in the directory of a missing file.
    pub(crate) fn neighbours(&self) -> impl Iterator<Item = &str> {
        let names = self.extras.iter().flat_map(|part| part.split(|byte| *byte == 0));
        names.filter_map(|name| std::str::from_utf8(name).ok()).filter(|name| !name.is_empty())
    }
}

/// Fetches the files of an edit.
pub(crate) async fn load(
    shell: &Shell,
    context: &CallContext,
    landmarks: &[String],
    paths: &[String],
) -> Result<Probed, ToolError> {
    probe(shell, context, landmarks, paths, None).await
}

/// Fetches one file for reading: all of it, one page if it is large, or its neighbours if it is missing.
pub(crate) async fn look(
    shell: &Shell,
    context: &CallContext,
    landmarks: &[String],
    path: &str,
    page: &PageRequest,
) -> Result<Probed, ToolError> {
    probe(shell, context, landmarks, &[path.to_owned()], Some(page)).await
}

async fn probe(
    shell: &Shell,
    context: &CallContext,
    landmarks: &[String],
    paths: &[String],
    page: Option<&PageRequest>,
) -> Result<Probed, ToolError> {
    let paths: Vec<String> = paths.iter().map(|path| absolute(shell, path)).collect::<Result<_, _>>()?;
    let boundary = format!("<{}>", nonce());
    let reading = page.map_or("", |_| "1");
    let mut source =
        format!("limit={MAX_FILE_BYTES} reading={reading} boundary='{boundary}'\n{}landmarks", compact(PROBE));
    landmarks.iter().for_each(|path| _ = write!(source, " {}", quote(path)));
    paths.iter().for_each(|path| _ = write!(source, "\nload {}", quote(path)));
    // Nothing follows the bytes of the last file, so the program that prints them can take the shell's place.
    source += " exec";
    if let Some(PageRequest { first, count, line_bytes, total_bytes }) = page {
        _ = write!(
            source,
            "\n((${{#content}})) && exit\n{}page {first} {count} {line_bytes} {total_bytes}; neighbours",
            compact(LOOK)
        );
    }
    let output = shell.raw(Script::new(source).for_call(context)).await?;
    let failure = |cause: &str| tool_error(format!("Reading {} {cause}", paths.join(", ")));
    match output.ending {
        Ending::Exited(0) => parse(&output.stdout.into(), &boundary, landmarks.len(), &paths)
            .ok_or_else(|| failure("gave an answer that makes no sense. Does it lead to a name that is not UTF-8?")),
        Ending::TimedOut => Err(failure("timed out.")),
        Ending::Cancelled => Err(failure("was cancelled.")),
        _ => Err(failure(&format!("failed: {}", complaint(&output.stderr)))),
    }
}

fn absolute(shell: &Shell, path: &str) -> Result<String, ToolError> {
    if path.is_empty() || path.contains('\0') || path.len() > MAX_PATH_BYTES {
        return Err(tool_error(format!("A path must hold 1 to {MAX_PATH_BYTES} bytes, and no NUL character.")));
    }
    if path.ends_with('/') {
        return Err(tool_error(format!("{path} names a directory. Name a file, or list it with search_files.")));
    }
    Ok(shell.resolve(path))
}

fn parse(output: &Bytes, boundary: &str, landmarks: usize, paths: &[String]) -> Option<Probed> {
    let mut rest = output.clone();
    let finder = memmem::Finder::new(boundary);
    let field = |rest: &mut Bytes| {
        let field = rest.split_to(memchr::memchr(0, rest)? + 1);
        String::from_utf8(field[..field.len() - 1].to_vec()).ok()
    };
    let part = |rest: &mut Bytes| {
        let length = finder.find(rest)?;
        Some(rest.split_to(length + boundary.len()).slice(..length))
    };
    let landmarks = (0..landmarks).map(|_| field(&mut rest).unwrap_or_default()).collect();
    let mut files = Vec::new();
    for path in paths {
        let fields: Vec<String> = (0..7).map(|_| field(&mut rest)).collect::<Option<_>>()?;
        let [kind, entry, target, same_as, inode, links, size] = <[String; 7]>::try_from(fields).ok()?;
        let is_last = files.len() + 1 == paths.len();
        let bytes = part(&mut rest).or_else(|| is_last.then(|| std::mem::take(&mut rest)))?;
        let (kind, size) = (parse_kind(&kind)?, size.parse::<u64>().ok()?);
        let loaded = kind == Kind::File && size.max(bytes.len() as u64) <= MAX_FILE_BYTES as u64;
        files.push(Snapshot {
            path: path.clone(),
            entry,
            target,
            same_as: Some(same_as).filter(|path| !path.is_empty()),
            kind,
            inode: inode.parse().ok()?,
            links: links.parse().ok()?,
            size: if loaded { bytes.len() as u64 } else { size },
            bytes: loaded.then_some(bytes),
        });
    }
    Some(Probed { landmarks, files, extras: std::iter::from_fn(|| part(&mut rest)).collect() })
}

fn parse_kind(name: &str) -> Option<Kind> {
    Some(match name {
        "file" => Kind::File,
        "missing" => Kind::Missing,
        "directory" => Kind::Directory,
        "special" => Kind::Special,
        "unreadable" => Kind::Unreadable,
        "blocked" => Kind::Blocked,
        "loop" => Kind::Loop,
        _ => return None,
    })
}
