//! Lists a tree by ripgrep's rules, a level at a time, so that an ignored tree is never entered.

use std::collections::VecDeque;
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolyard_environments::{compact_script, quote};

use super::caller::{Caller, Root, as_path};
use super::error::SearchError;
use super::page::{Page, RelativePath};
use super::query::Query;

const LIST: &str = include_str!("list.sh");
const DIRECTORIES_PER_TRIP: usize = 256;
const MAX_ENTRIES: usize = 200_000;
/// The ignore files, strongest first, are `.rgignore`, `.ignore`, and from this index `.gitignore` and `info/exclude`.
const FIRST_GIT_KIND: usize = 2;

/// The ignore files of one directory.
#[derive(Default)]
struct Rules {
    parent: Option<Arc<Rules>>,
    kinds: [Option<Gitignore>; 4],
    is_repository: bool,
}

impl Rules {
    /// These rules, and then those of each directory above.
    fn upwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |rules| rules.parent.as_deref())
    }

    /// Whether the ignore files leave a path out, take it in, or say nothing. Git's hold only inside their repository.
    fn verdict(&self, path: &[u8], is_directory: bool) -> Match<()> {
        let levels_in_repository = self.upwards().position(|rules| rules.is_repository).map_or(0, |level| level + 1);
        for kind in 0..self.kinds.len() {
            let levels = if kind < FIRST_GIT_KIND { usize::MAX } else { levels_in_repository };
            for file in self.upwards().take(levels).filter_map(|rules| rules.kinds[kind].as_ref()) {
                let verdict = file.matched(as_path(path), is_directory);
                if !verdict.is_none() {
                    return verdict.map(|_| ());
                }
            }
        }
        Match::None
    }
}

/// A file or a directory that the search does not skip, or a link to one.
pub(super) struct Entry {
    pub(super) path: RelativePath,
    pub(super) is_directory: bool,
    pub(super) is_link: bool,
}

/// What list.sh printed for one directory. The paths of its entries are only their names.
#[derive(Default)]
struct Listed<'a> {
    directory: &'a [u8],
    rules: Rules,
    entries: Vec<Entry>,
    is_unreadable: bool,
}

fn parse(output: &[u8]) -> Vec<Listed<'_>> {
    let mut directories: Vec<Listed<'_>> = Vec::new();
    for (letter, text) in output.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
        if *letter == b'D' {
            directories.push(Listed { directory: text, ..Listed::default() });
            continue;
        }
        let Some(listed) = directories.last_mut() else { continue };
        match letter {
            b'G' => listed.rules.is_repository = true,
            b'U' => listed.is_unreadable = true,
            b'0'..=b'3' => listed.rules.kinds[usize::from(letter - b'0')] = compile(listed.directory, text),
            _ => listed.entries.push(Entry {
                path: text.to_vec(),
                is_directory: letter.eq_ignore_ascii_case(&b's'),
                is_link: letter.is_ascii_uppercase(),
            }),
        }
    }
    directories
}

fn compile(directory: &[u8], text: &[u8]) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(as_path(directory));
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{FEFF}').lines() {
        // As in Git, a broken line is skipped.
        _ = builder.add_line(None, line);
    }
    builder.build().ok()
}

/// What a walk lists.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    Everything,
    /// Only directories, down to this many levels below the root.
    Folders {
        max_depth: usize,
    },
}

/// A directory that is still to be listed.
struct Waiting {
    /// The absolute path, without a last slash.
    directory: Vec<u8>,
    depth: usize,
    parent_rules: Option<Arc<Rules>>,
}

/// A walk through the root's directory, shallowest entries first.
pub(super) struct Walk<'a> {
    caller: Caller<'a>,
    query: &'a Query,
    root: Root,
    scope: Scope,
    waiting: VecDeque<Waiting>,
    entries_seen: usize,
    unreadable: usize,
}

impl<'a> Walk<'a> {
    /// Reads the ignore files of the directories above the root.
    pub(super) async fn start(page: &Page<'a>, scope: Scope) -> Result<Self, SearchError> {
        let mut directory = page.root.join(b"");
        directory.pop();
        let mut source = compact_script(LIST);
        for slash in memchr::memchr_iter(b'/', &directory) {
            source.push_str(&format!("print_rules {}\n", quote(&directory[..slash])));
        }
        let output = page.caller.run_in(&page.root, &source).await?;
        let mut parent_rules = None;
        for listed in parse(&output) {
            parent_rules = Some(Arc::new(Rules { parent: parent_rules, ..listed.rules }));
        }
        Ok(Self {
            caller: page.caller,
            query: page.query,
            root: page.root.clone(),
            scope,
            waiting: VecDeque::from([Waiting { directory, depth: 0, parent_rules }]),
            entries_seen: 0,
            unreadable: 0,
        })
    }

    /// Lists the next directories in one round trip. It returns nothing once all are listed.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<Entry>>, SearchError> {
        if self.waiting.is_empty() {
            return Ok(None);
        }
        let batch: Vec<Waiting> = self.waiting.drain(..self.waiting.len().min(DIRECTORIES_PER_TRIP)).collect();
        let (function, max_depth) = match self.scope {
            Scope::Everything => ("list_all", usize::MAX),
            Scope::Folders { max_depth } => ("list_folders", max_depth),
        };
        let mut source = compact_script(LIST);
        for waiting in &batch {
            source.push_str(&format!("{function} {}\n", quote(&waiting.directory)));
        }
        let output = self.caller.run_in(&self.root, &source).await?;

        let root_length = self.root.join(b"").len();
        let mut entries = Vec::new();
        for (listed, waiting) in parse(&output).into_iter().zip(batch) {
            self.unreadable += usize::from(listed.is_unreadable);
            self.entries_seen += listed.entries.len();
            if self.entries_seen > MAX_ENTRIES {
                return Err(SearchError::TooMuchWithoutRipgrep(format!("{MAX_ENTRIES} directory entries")));
            }
            let rules = Arc::new(Rules { parent: waiting.parent_rules, ..listed.rules });
            let depth = waiting.depth + 1;
            for named in listed.entries {
                let absolute = [&waiting.directory[..], b"/", &named.path].concat();
                let is_hidden = named.path.starts_with(b".");
                let entry = Entry { path: absolute[root_length..].to_vec(), ..named };
                if self.skips(&entry, &absolute, &rules, is_hidden) {
                    continue;
                }
                if entry.is_directory && self.follows(&entry) && depth < max_depth {
                    self.waiting.push_back(Waiting {
                        directory: absolute,
                        depth,
                        parent_rules: Some(Arc::clone(&rules)),
                    });
                }
                entries.push(entry);
            }
        }
        Ok(Some(entries))
    }

    fn follows(&self, entry: &Entry) -> bool {
        !entry.is_link || self.query.reach.links
    }

    /// A glob has the first word, an ignore file the second, and only then does it count that a name is hidden.
    fn skips(&self, entry: &Entry, absolute: &[u8], rules: &Rules, is_hidden: bool) -> bool {
        let reach = self.query.reach;
        let mut verdict = self.query.selection.compiled.matched(as_path(&entry.path), entry.is_directory).map(|_| ());
        if verdict.is_none() && !reach.ignored {
            verdict = rules.verdict(absolute, entry.is_directory);
        }
        verdict.is_ignore() || (verdict.is_none() && is_hidden && !reach.hidden)
    }
}

/// The files to search.
pub(super) async fn files(page: &mut Page<'_>) -> Result<Vec<RelativePath>, SearchError> {
    if let Some(file) = &page.root.file {
        return Ok(vec![file.clone()]);
    }
    let mut walk = Walk::start(page, Scope::Everything).await?;
    let mut files = Vec::new();
    while let Some(entries) = walk.next().await? {
        let wanted = entries.into_iter().filter(|entry| !entry.is_directory && walk.follows(entry));
        files.extend(wanted.map(|entry| entry.path));
    }
    page.unreadable += walk.unreadable;
    Ok(files)
}
