//! Gives package managers caches that they can write to, without letting them change the user's.
//!
//! A cache that the user has gets an overlay: commands see what it holds, so a build needs no network for what has
//! been downloaded before, and their changes go to a private folder. Any other starts out empty.

use std::io;
use std::path::{Path, PathBuf};

use super::layout::{Layout, real};
use super::namespaces::Namespaces;
use super::storage::{EMPTY_CACHES, Storage};
use crate::Setup;

struct Cache {
    name: &'static str,
    /// The variable that moves the cache.
    variable: &'static str,
    /// Where the cache is in the home folder, unless the variable is set.
    usual_place: Option<&'static str>,
}

/// pip, uv, Poetry, Yarn, Go's builds and most others keep theirs in the first.
const CACHES: [Cache; 8] = [
    Cache { name: "xdg", variable: "XDG_CACHE_HOME", usual_place: Some(".cache") },
    Cache { name: "cargo", variable: "CARGO_HOME", usual_place: Some(".cargo") },
    Cache { name: "npm", variable: "npm_config_cache", usual_place: Some(".npm") },
    Cache { name: "go", variable: "GOPATH", usual_place: Some("go") },
    Cache { name: "gradle", variable: "GRADLE_USER_HOME", usual_place: Some(".gradle") },
    Cache { name: "maven", variable: "MAVEN_USER_HOME", usual_place: Some(".m2") },
    Cache { name: "pip", variable: "PIP_CACHE_DIR", usual_place: None },
    Cache { name: "uv", variable: "UV_CACHE_DIR", usual_place: None },
];

/// Mounts the overlays. Returns the variables, with their values, that lead to the caches which start out empty.
pub(super) fn set_up(
    setup: &Setup,
    layout: &Layout,
    storage: &Storage,
    namespaces: &Namespaces,
) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    for cache in &CACHES {
        let usual = layout.home.as_ref().zip(cache.usual_place).map(|(home, place)| home.join(place));
        let Some(folder) = setup.variable(cache.variable).map(|path| setup.host_path(path)).or(usual) else { continue };
        let folder = real(&folder);
        if layout.is_writable(&folder) {
            continue;
        }
        if let Err(cause) = mount_overlay(cache, &folder, layout, storage, namespaces) {
            tracing::debug!("{} gets no overlay, so its cache starts out empty: {cause}", folder.display());
            variables.push((cache.variable, format!("{EMPTY_CACHES}/{}", cache.name)));
        }
    }
    variables
}

fn mount_overlay(
    cache: &Cache,
    folder: &Path,
    layout: &Layout,
    storage: &Storage,
    namespaces: &Namespaces,
) -> io::Result<()> {
    if !folder.is_dir() || layout.is_private(folder) || layout.hidden_by(folder).is_some() {
        return Err(io::ErrorKind::NotFound.into());
    }
    // An overlay would bury whatever is mounted below it.
    let holds = |path: &PathBuf| path.starts_with(folder);
    if holds(&layout.own_home) || layout.writable.iter().chain(&layout.shown).any(holds) {
        return Err(io::Error::other("another of the sandbox's folders lies in it"));
    }
    let [changes, scratch] = storage.overlay_folders(cache.name)?;
    namespaces.mount_overlay(folder, &changes, &scratch)
}
