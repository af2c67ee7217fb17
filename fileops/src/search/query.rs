//! A request, checked and compiled.

use ignore::overrides::Override;
use regex::Regex;

use super::caller::as_path;
use super::error::{Input, SearchError};
use super::globs;
use super::pattern::Pattern;
use super::request::{Listing, Request};

const MAX_INPUT_BYTES: usize = 64 << 10;
const MAX_LIMIT: usize = 5_000;
const MAX_CONTEXT: usize = 50;

/// The kinds of file that a search takes in although they are usually skipped.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    pub(super) hidden: bool,
    pub(super) ignored: bool,
    pub(super) links: bool,
}

/// A test that a listed name must pass on the host, beside the globs.
#[derive(Clone)]
pub(super) enum NameTest {
    Globs(Override),
    /// A glob for the name's [`globs::loose_path`].
    LooseGlob(Override),
    /// A regular expression for the name or for the whole path.
    Regex(Regex),
}

impl NameTest {
    pub(super) fn passes(&self, path: &[u8]) -> bool {
        let text = || String::from_utf8_lossy(path);
        match self {
            Self::Globs(globs) => !globs.matched(as_path(path), false).is_ignore(),
            Self::LooseGlob(glob) => glob.matched(globs::loose_path(&text()), false).is_whitelist(),
            Self::Regex(regex) => {
                let path = text();
                regex.is_match(&path) || path.rsplit('/').next().is_some_and(|name| regex.is_match(name))
            }
        }
    }
}

/// The globs that choose the files of a search.
#[derive(Clone)]
pub(super) struct Selection {
    /// The globs as ripgrep's `--glob` takes them.
    pub(super) globs: Vec<String>,
    pub(super) compiled: Override,
}

impl Selection {
    /// Adds the directories that the globs spell out, and leaves out `.git`.
    pub(super) fn new(wanted: &[String]) -> Result<Self, SearchError> {
        let mut globs: Vec<String> = wanted.iter().flat_map(|glob| globs::named_directories(glob)).collect();
        globs.extend_from_slice(wanted);
        globs.push("!.git".into());
        Ok(Self { compiled: globs::compile(&globs)?, globs })
    }
}

#[derive(Clone)]
pub(super) struct Query {
    pub(super) listing: Listing,
    /// What to find in the files. It is not used when names are listed.
    pub(super) pattern: Pattern,
    pub(super) path: String,
    pub(super) selection: Selection,
    pub(super) name_test: Option<NameTest>,
    pub(super) reach: Reach,
    pub(super) limit: usize,
    pub(super) offset: usize,
    pub(super) context: usize,
}

impl Query {
    pub(super) fn new(request: &Request) -> Result<Self, SearchError> {
        let inputs =
            [(Input::Pattern, &request.pattern), (Input::Path, &request.path), (Input::FileGlob, &request.file_glob)];
        for (input, text) in inputs {
            if text.contains('\0') || text.len() > MAX_INPUT_BYTES {
                return Err(SearchError::UnusableInput(input));
            }
        }
        let filter = globs::for_filter(&request.file_glob);
        let (selection, name_test) = if request.listing == Listing::Names {
            (Selection::new(&globs::for_names(&request.pattern))?, Some(NameTest::Globs(globs::compile(&filter)?)))
        } else {
            (Selection::new(&filter)?, None)
        };
        Ok(Self {
            listing: request.listing,
            pattern: Pattern::new(&request.pattern),
            path: request.path.clone(),
            selection,
            name_test,
            reach: Reach::default(),
            limit: request.limit.min(MAX_LIMIT),
            offset: request.offset,
            context: if request.listing == Listing::Lines { request.context.min(MAX_CONTEXT) } else { 0 },
        })
    }
}
