//! The host folders that appear in every sandbox.

use std::path::PathBuf;

use crate::Setup;

/// Where the folders appear, under the far end's home.
pub(crate) const DESTINATION: &str = ".toolyard";

/// A host folder and its name at the far end.
#[derive(Clone)]
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) name: String,
}

/// Lists the folders that the setting `sync_folders` names, whether or not they exist.
pub(crate) fn configured_folders(setup: &Setup) -> Vec<Folder> {
    let mut folders: Vec<Folder> = Vec::new();
    for setting in &setup.settings.sync_folders {
        let path = if setting.starts_with("~") { setting.clone() } else { setup.home.join(setting) };
        let path = setup.host_path(path);
        match path.file_name().and_then(|name| name.to_str()).map(str::to_owned) {
            Some(name) if folders.iter().all(|earlier| earlier.name != name) => folders.push(Folder { path, name }),
            _ => tracing::warn!("TERMINAL_SYNC_FOLDERS: {} has no name of its own and is left out", path.display()),
        }
    }
    folders
}

/// Lists the folders for a backend that mounts them.
///
/// Those under toolyard's home are created first, since a mount cannot be added later.
#[cfg(any(feature = "apptainer", feature = "docker"))]
pub(crate) fn mountable_folders(setup: &Setup) -> Vec<Folder> {
    let home = setup.host_path(&setup.home);
    let mut folders = configured_folders(setup);
    for folder in folders.iter().filter(|folder| folder.path.starts_with(&home)) {
        _ = std::fs::create_dir_all(&folder.path);
    }
    folders.retain(|folder| folder.path.is_dir());
    folders
}
