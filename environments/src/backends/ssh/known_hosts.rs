//! Checking a server's key against `known_hosts` files.
//!
//! libssh2's own reader stops at the first odd line and knows neither wildcards nor markers.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use globset::GlobBuilder;
use ssh2::{CheckResult, KnownHostFileKind, Session};

use crate::sandbox::locks::create_private_folder;

/// What the files say about a key.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Known,
    New,
    /// The host has another key at this `file:line`.
    Changed(String),
    /// The key is revoked at this `file:line`.
    Revoked(String),
    /// Only a certificate authority, at this `file:line`, vouches for the host.
    NeedsCertificate(String),
}

#[derive(PartialEq, Eq)]
enum Marker {
    Plain,
    Revoked,
    Authority,
}

struct Entry {
    marker: Marker,
    key: Vec<u8>,
    place: String,
}

/// The entries for one host.
pub(super) struct KnownHost {
    name: String,
    entries: Vec<Entry>,
}

impl KnownHost {
    /// Reads the host's entries. A file that is there but cannot be read is an error, since it may hold the real key.
    pub(super) fn load(name: String, files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, String> {
        let mut known = Self { name, entries: Vec::new() };
        for file in files {
            let file = file.as_ref();
            let bytes = match fs::read(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                read => read.map_err(|error| format!("cannot read {}: {error}", file.display()))?,
            };
            known.add_entries(&file.display().to_string(), &bytes)?;
        }
        Ok(known)
    }

    /// Adds the host's entries among these lines. `source` says in messages where they came from.
    pub(super) fn add_entries(&mut self, source: &str, lines: &[u8]) -> Result<(), String> {
        let hasher = Session::new().map_err(|error| error.to_string())?;
        for (index, line) in String::from_utf8_lossy(lines).trim_start_matches('\u{feff}').lines().enumerate() {
            if let Some((marker, key)) = parse(line, |hosts| covers(hosts, &self.name, &hasher)) {
                self.entries.push(Entry { marker, key, place: format!("{source}:{}", index + 1) });
            }
        }
        Ok(())
    }

    /// Whether a key for this signature algorithm is on record.
    pub(super) fn has_key_for(&self, algorithm: &str) -> bool {
        let wanted = if algorithm.starts_with("rsa-sha2-") { "ssh-rsa" } else { algorithm };
        self.marked(Marker::Plain).any(|entry| key_type(&entry.key) == Some(wanted))
    }

    pub(super) fn check(&self, key: &[u8]) -> Verdict {
        if let Some(entry) = self.marked(Marker::Revoked).find(|entry| entry.key == key) {
            Verdict::Revoked(entry.place.clone())
        } else if self.marked(Marker::Plain).any(|entry| entry.key == key) {
            Verdict::Known
        } else if let Some(entry) = self.marked(Marker::Plain).next() {
            Verdict::Changed(entry.place.clone())
        } else if let Some(entry) = self.marked(Marker::Authority).next() {
            Verdict::NeedsCertificate(entry.place.clone())
        } else {
            Verdict::New
        }
    }

    fn marked(&self, marker: Marker) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.marker == marker)
    }
}

/// Appends a line to a `known_hosts` file in one write, leaving the other lines as they are.
pub(super) fn append_line(file: &Path, line: &str) -> io::Result<()> {
    if let Some(folder) = file.parent() {
        create_private_folder(folder)?;
    }
    let is_unfinished = fs::read(file).is_ok_and(|bytes| bytes.last().is_some_and(|last| *last != b'\n'));
    let addition = if is_unfinished { format!("\n{line}") } else { line.to_owned() };
    fs::File::options().append(true).create(true).open(file)?.write_all(addition.as_bytes())
}

fn parse(line: &str, covers: impl Fn(&str) -> bool) -> Option<(Marker, Vec<u8>)> {
    let mut fields = line.split_whitespace();
    let (marker, hosts) = match fields.next()? {
        "@revoked" => (Marker::Revoked, fields.next()?),
        "@cert-authority" => (Marker::Authority, fields.next()?),
        hosts => (Marker::Plain, hosts),
    };
    let key = fields.nth(1)?;
    if hosts.starts_with('#') || !covers(hosts) {
        return None;
    }
    Some((marker, STANDARD.decode(key).ok()?))
}

/// Whether the first field of a line, which is a hash or a list of patterns, names this host.
fn covers(hosts: &str, name: &str, hasher: &Session) -> bool {
    if hosts.starts_with('|') {
        return is_hash_of(hosts, name, hasher);
    }
    let excluded = hosts.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(|pattern| fits(pattern, name));
    !excluded && hosts.split(',').any(|pattern| fits(pattern, name))
}

/// Whether a hashed host name stands for this name.
///
/// libssh2 can do the hashing only as part of checking a key. So it gets a list of one entry with a made-up key, and
/// answers "not found" only if that entry is for another host.
fn is_hash_of(hash: &str, name: &str, hasher: &Session) -> bool {
    let Ok(mut list) = hasher.known_hosts() else { return false };
    let entry = format!("{hash} ssh-ed25519 AAAAAAAAAAAAAAAAAAAAAAAA");
    if list.read_str(&entry, KnownHostFileKind::OpenSSH).is_err() {
        return false;
    }
    matches!(list.check(name, b"any"), CheckResult::Match | CheckResult::Mismatch)
}

fn fits(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let pattern = pattern.replace('[', "\\[").replace(']', "\\]");
    let glob = GlobBuilder::new(&pattern).case_insensitive(true).backslash_escape(true).build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(name))
}

/// Returns the name of a key's type. A key starts with the length of that name, and then the name.
pub(super) fn key_type(key: &[u8]) -> Option<&str> {
    let (length, rest) = key.split_first_chunk::<4>()?;
    let length = usize::try_from(u32::from_be_bytes(*length)).ok()?;
    let name = str::from_utf8(rest.get(..length)?).ok()?;
    name.bytes().all(|byte| byte.is_ascii_graphic()).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &[u8] = b"\0\0\0\x0bssh-ed25519 first";
    const OTHER: &[u8] = b"\0\0\0\x07ssh-rsa second";

    fn load(name: &str, text: &str) -> KnownHost {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = text.replace("KEY", &format!("t {}", STANDARD.encode(KEY)));
        fs::write(&file, text.replace("OTHER", &format!("t {}", STANDARD.encode(OTHER)))).unwrap();
        KnownHost::load(name.to_owned(), [file.path(), Path::new("/no/such/file")]).unwrap()
    }

    #[test]
    fn entries_are_found_in_every_spelling() {
        for (name, text) in [
            ("gpu", "broken line\n@odd x y z\nweb,GPU KEY a comment"),
            ("gpu", "\u{feff}gpu KEY\r\n"),
            ("gpu", "gpu OTHER\ngpu KEY"),
            ("gpu3.lab", "gpu?.* KEY"),
            ("[gpu]:2222", "[g*]:2222 KEY"),
            ("[gpu]:2222", "|1|AAECAwQFBgcICQoLDA0ODxAREhM=|3dopcRj1pyGxVDVDBEwBLfharhU= KEY"),
        ] {
            assert_eq!(load(name, text).check(KEY), Verdict::Known, "{text}");
        }
    }

    #[test]
    fn entries_for_other_hosts_do_not_count() {
        for text in [
            "[gpu]:2222 KEY",
            "*,!gpu KEY",
            "#,gpu KEY",
            "|1|AAECAwQFBgcICQoLDA0ODxAREhM=|3dopcRj1pyGxVDVDBEwBLfharhU= KEY",
            "@revoked * OTHER",
        ] {
            assert_eq!(load("gpu", text).check(KEY), Verdict::New, "{text}");
        }
    }

    #[test]
    fn another_key_a_revoked_one_and_an_authority_are_not_new() {
        assert!(matches!(load("gpu", "\ngpu OTHER").check(KEY), Verdict::Changed(place) if place.ends_with(":2")));
        assert!(matches!(load("gpu", "gpu KEY\n@revoked * KEY").check(KEY), Verdict::Revoked(_)));
        assert!(matches!(load("gpu", "@cert-authority * KEY").check(KEY), Verdict::NeedsCertificate(_)));
    }

    #[test]
    fn a_recorded_key_gets_a_line_of_its_own() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "# no newline").unwrap();
        append_line(file.path(), &format!("gpu ssh-rsa {}\n", STANDARD.encode(OTHER))).unwrap();
        let known = KnownHost::load("gpu".to_owned(), [file.path()]).unwrap();
        assert_eq!(known.check(OTHER), Verdict::Known);
        assert_eq!((known.has_key_for("rsa-sha2-512"), known.has_key_for("ssh-ed25519")), (true, false));
    }
}
