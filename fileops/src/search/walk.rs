//! Lists a tree by ripgrep's rules, a level at a time, so that an ignored tree is never entered.

use std::collections::VecDeque;
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolyard_environments::quote;
use toolyard_protocol::ToolError;

use super::page::Page;
use super::streamed::too_much;
use super::{Search, as_path};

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
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |rules| rules.parent.as_deref())
    }

    /// Whether the files leave this path out or take it in. Git's hold only inside their own repository.
    fn ignores(&self, path: &[u8], is_directory: bool) -> Option<bool> {
        let in_repository = self.lineage().position(|rules| rules.is_repository).map_or(0, |depth| depth + 1);
        (0..self.kinds.len()).find_map(|kind| {
            let levels = self.lineage().take(if kind < FIRST_GIT_KIND { usize::MAX } else { in_repository });
            let mut matches =
                levels.filter_map(|rules| Some(rules.kinds[kind].as_ref()?.matched(as_path(path), is_directory)));
            matches.find(|found| !found.is_none()).map(|found| found.is_ignore())
        })
    }
}

/// What the script printed for one directory.
#[derive(Default)]
struct Listed<'a> {
    directory: &'a [u8],
    rules: Rules,
    /// Names, and whether each is a directory.
    entries: Vec<(&'a [u8], bool)>,
    is_unreadable: bool,
}

fn parse(output: &[u8]) -> Vec<Listed<'_>> {
    let mut directories: Vec<Listed<'_>> = Vec::new();
    for (kind, text) in output.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
        match (kind, directories.last_mut()) {
            (b'D', _) => directories.push(Listed { directory: text, ..Listed::default() }),
            (b'G', Some(listed)) => listed.rules.is_repository = true,
            (b'U', Some(listed)) => listed.is_unreadable = true,
            (b'0'..=b'3', Some(listed)) => {
                listed.rules.kinds[usize::from(kind - b'0')] = compile(listed.directory, text)
            }
            (_, Some(listed)) => listed.entries.push((text, *kind == b'd')),
            (_, None) => {}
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

/// The files to search, relative to the root's directory.
pub(super) async fn files(search: Search<'_>, page: &mut Page<'_>) -> Result<Vec<Vec<u8>>, ToolError> {
    let root = page.root.clone();
    if let Some(file) = root.file {
        return Ok(vec![file]);
    }
    let prefix = root.join(b"");
    let above: String = memchr::memchr_iter(b'/', &prefix[..prefix.len() - 1])
        .map(|end| format!("rules {}\n", quote(&prefix[..end])))
        .collect();
    let output = search.run_in(&root, &format!("{LIST}{above}")).await?;
    let inherited =
        parse(&output).into_iter().fold(None, |parent, listed| Some(Arc::new(Rules { parent, ..listed.rules })));

    let mut waiting = VecDeque::from([(prefix[..prefix.len() - 1].to_vec(), inherited)]);
    let (mut files, mut entries) = (Vec::new(), 0);
    while !waiting.is_empty() {
        let batch: Vec<_> = waiting.drain(..waiting.len().min(DIRECTORIES_PER_TRIP)).collect();
        let calls: String = batch.iter().map(|(directory, _)| format!("list {}\n", quote(directory))).collect();
        let output = search.run_in(&root, &format!("{LIST}{calls}")).await?;
        for (listed, (directory, parent)) in parse(&output).into_iter().zip(batch) {
            page.unreadable += usize::from(listed.is_unreadable);
            entries += listed.entries.len();
            if entries > MAX_ENTRIES {
                return Err(too_much(&format!("{MAX_ENTRIES} directory entries")));
            }
            let rules = Arc::new(Rules { parent, ..listed.rules });
            for (name, is_directory) in listed.entries {
                let path = [&directory[..], b"/", name].concat();
                let relative = &path[prefix.len()..];
                let is_skipped = match search.query.overrides.matched(as_path(relative), is_directory) {
                    Match::None => rules.ignores(&path, is_directory).unwrap_or(name.starts_with(b".")),
                    found => found.is_ignore(),
                };
                match (is_skipped, is_directory) {
                    (true, _) => {}
                    (false, true) => waiting.push_back((path, Some(Arc::clone(&rules)))),
                    (false, false) => files.push(relative.to_vec()),
                }
            }
        }
    }
    Ok(files)
}
