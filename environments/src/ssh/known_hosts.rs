//! Checking a server's key against `known_hosts` files.
//!
//! libssh2's own reader stops at the first odd line and knows neither wildcards nor markers.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use globset::GlobBuilder;
use ssh2::{CheckResult, KnownHostFileKind, Session};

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
    /// A file that is there but cannot be read is an error, since it may hold the real key.
    pub(super) fn load(name: String, files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, String> {
        let hasher = Session::new().map_err(|error| error.to_string())?;
        let mut entries = Vec::new();
        for file in files {
            let file = file.as_ref();
            let bytes = match fs::read(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                read => read.map_err(|error| format!("cannot read {}: {error}", file.display()))?,
            };
            for (index, line) in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().enumerate() {
                if let Some((marker, key)) = parse(line, |hosts| covers(hosts, &name, &hasher)) {
                    entries.push(Entry { marker, key, place: format!("{}:{}", file.display(), index + 1) });
                }
            }
        }
        Ok(Self { name, entries })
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

    /// Appends the key in one write, leaving the other lines as they are.
    pub(super) fn record(&self, key: &[u8], file: &Path) -> io::Result<()> {
        let kind = key_type(key).ok_or_else(|| io::Error::other("the key has no type"))?;
        file.parent().map_or(Ok(()), |folder| fs::DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
        let unfinished = fs::read(file).is_ok_and(|bytes| bytes.last().is_some_and(|last| *last != b'\n'));
        let line = format!("{}{} {kind} {}\n", if unfinished { "\n" } else { "" }, self.name, STANDARD.encode(key));
        fs::File::options().append(true).create(true).open(file)?.write_all(line.as_bytes())
    }

    fn marked(&self, marker: Marker) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.marker == marker)
    }
}

fn parse(line: &str, covers: impl Fn(&str) -> bool) -> Option<(Marker, Vec<u8>)> {
    let mut fields = line.split_whitespace();
    let (marker, hosts) = match fields.next()? {
        "@revoked" => (Marker::Revoked, fields.next()?),
        "@cert-authority" => (Marker::Authority, fields.next()?),
        hosts => (Marker::Plain, hosts),
    };
    let key = fields.nth(1)?;
    (!hosts.starts_with('#') && covers(hosts)).then_some((marker, STANDARD.decode(key).ok()?))
}

fn covers(hosts: &str, name: &str, hasher: &Session) -> bool {
    if hosts.starts_with('|') {
        // libssh2 does the hashing: whatever the key, only an entry for another host is "not found".
        return hasher.known_hosts().is_ok_and(|mut one| {
            one.read_str(&format!("{hosts} ssh-ed25519 AAAAAAAAAAAAAAAAAAAAAAAA"), KnownHostFileKind::OpenSSH).is_ok()
                && matches!(one.check(name, b"any"), CheckResult::Match | CheckResult::Mismatch)
        });
    }
    let excluded = hosts.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(|pattern| fits(pattern, name));
    !excluded && hosts.split(',').any(|pattern| fits(pattern, name))
}

fn fits(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let pattern = pattern.replace('[', "\\[").replace(']', "\\]");
    let glob = GlobBuilder::new(&pattern).case_insensitive(true).backslash_escape(true).build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(name))
}

/// A key starts with the length and name of its type.
fn key_type(key: &[u8]) -> Option<&str> {
    let (length, rest) = key.split_first_chunk::<4>()?;
    let name = str::from_utf8(rest.get(..usize::try_from(u32::from_be_bytes(*length)).ok()?)?).ok()?;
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
        load("gpu", "").record(OTHER, file.path()).unwrap();
        let known = KnownHost::load("gpu".to_owned(), [file.path()]).unwrap();
        assert_eq!(known.check(OTHER), Verdict::Known);
        assert_eq!((known.has_key_for("rsa-sha2-512"), known.has_key_for("ssh-ed25519")), (true, false));
    }
}
