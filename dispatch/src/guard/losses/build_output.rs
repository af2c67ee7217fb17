//! Tells build output from other ignored files.
//!
//! Being ignored is not enough, since data sets, results and local settings are ignored too. Nor is a name, since a
//! folder `build` may hold sources. Build output has one of the usual names, and is ignored with all that is in it.

use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{Glob, GlobSet};

use super::survey::{Entry, Kind, Repository};

/// The names of folders that tools fill, and fill again if they are deleted.
#[rustfmt::skip]
pub(super) const FOLDER_NAMES: &[&str] = &[
    "build", "_build", ".build", "dist", "out", "target", "bin", "obj", "cmake-build-*", "CMakeFiles", ".cache",
    "coverage", "htmlcov", ".nyc_output", "node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache",
    ".vite", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".venv", "venv",
    "*.egg-info", ".eggs", ".gradle", ".dart_tool", "zig-out", ".zig-cache", "_site",
];
#[rustfmt::skip]
const FILE_NAMES: &[&str] = &[
    "*.pyc", "*.pyo", "*.o", "*.a", "*.so", "*.class", "*.tsbuildinfo", ".coverage", "coverage.xml", ".eslintcache",
    ".DS_Store",
];

static FOLDERS: LazyLock<GlobSet> = LazyLock::new(|| matcher_of(FOLDER_NAMES));
static FILES: LazyLock<GlobSet> = LazyLock::new(|| matcher_of(FILE_NAMES));

fn matcher_of(patterns: &[&str]) -> GlobSet {
    GlobSet::new(patterns.iter().flat_map(|pattern| Glob::new(pattern))).unwrap_or_default()
}

/// Whether the last name of a path is that of a folder of build output.
pub(super) fn has_folder_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FOLDERS.is_match(name))
}

/// The entry and those of its parents that are named like build output. If one is wholly ignored, so is the entry.
pub(super) fn candidates(entry: &Entry) -> Vec<PathBuf> {
    let names = if entry.kind == Kind::File { &FILES } else { &FOLDERS };
    let itself = entry.path.file_name().is_some_and(|name| names.is_match(name)).then_some(entry.path.as_path());
    let parents = entry.path.ancestors().skip(1).filter(|parent| has_folder_name(parent));
    let is_in_git_store = entry.path.iter().any(|name| name == ".git");
    if is_in_git_store { Vec::new() } else { itself.into_iter().chain(parents).map(Path::to_owned).collect() }
}

impl Repository {
    /// Whether a path is in this repository, and not in another one inside it.
    pub(super) fn holds(&self, path: &Path) -> bool {
        let is_in_inner_repository = path.ancestors().skip(1).any(|parent| self.unignored.contains(parent));
        path.starts_with(&self.top) && path != self.top && !is_in_inner_repository
    }

    /// Whether the repository ignores a path with all that is below it.
    pub(super) fn ignores(&self, path: &Path) -> bool {
        let first_from_here = self.unignored.range::<Path, _>((Bound::Included(path), Bound::Unbounded)).next();
        self.holds(path) && !first_from_here.is_some_and(|listed| listed.starts_with(path))
    }
}
