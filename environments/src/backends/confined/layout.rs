//! Which of the host's paths the sandbox can write, can read, and cannot see.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::git::repository::outside_git_folders;
use super::hidden;
use crate::pool::sync::folders::configured_folders;
use crate::{Error, Setup};

/// The folders that the sandbox has its own of, so that it does not see what the host has there.
pub(super) const PRIVATE_FOLDERS: [&str; 5] = ["/tmp", "/var/tmp", "/run", "/dev", "/proc"];
/// The folders in toolyard's home that hold what results refer to: whole web pages and sub-agents' summaries.
const SHOWN_IN_OWN_HOME: [&str; 2] = ["cache/web", "summaries"];
/// The files in a project from which clients start toolyard. Whoever can change one can lift the rules.
const CLIENT_SETTINGS: [&str; 7] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".mcp.json",
    ".vscode/mcp.json",
];

/// The rules for paths. Where several apply, that of the longest path holds. No path here has a link in it, unless its
/// field says so.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) project: PathBuf,
    /// The user's home folder.
    pub(super) home: Option<PathBuf>,
    /// `TOOLYARD_HOME`.
    pub(super) own_home: PathBuf,
    /// The paths of `--allow-write`.
    pub(super) granted: Vec<PathBuf>,
    /// The project, its Git folders if they lie outside it, and the granted paths.
    pub(super) writable: Vec<PathBuf>,
    /// What can be read although it lies in a hidden or private folder.
    pub(super) shown: Vec<PathBuf>,
    /// What cannot be read. These may be missing, and may be links or come to be.
    pub(super) hidden: Vec<PathBuf>,
    /// What cannot be changed although it may lie in a writable folder. These may have links in them.
    pub(super) read_only: Vec<PathBuf>,
    pub(super) devices: Vec<PathBuf>,
    /// The paths of `--allow-read`.
    lifted: Vec<PathBuf>,
}

impl Layout {
    /// Works out the layout. It fails if the settings name a path that is missing, or one that must not be writable.
    pub(super) fn new(setup: &Setup) -> Result<Self, Error> {
        let settings = &setup.settings;
        let home = setup.variable("HOME").map(PathBuf::from).or_else(std::env::home_dir).map(|home| real(&home));
        let own_home = real(&setup.host_path(&setup.home));
        let project = find_project(setup, home.as_deref(), &own_home)?;
        let granted = existing_paths(setup, "--allow-write", &settings.allow_write)?;
        if let Some(path) = granted.iter().find(|path| path.parent().is_none() || path.starts_with(&own_home)) {
            return Err(Error::Unavailable(format!(
                "--allow-write {} would let commands change toolyard's own settings and approvals. Name another folder.",
                path.display()
            )));
        }
        let mut layout = Self {
            writable: [vec![project.clone()], outside_git_folders(&project, home.as_deref()), granted.clone()].concat(),
            shown: Vec::new(),
            hidden: Vec::new(),
            read_only: read_only_paths(setup, &project),
            devices: find_devices(setup)?,
            lifted: existing_paths(setup, "--allow-read", &settings.allow_read)?,
            project,
            home,
            own_home,
            granted,
        };
        layout.hidden = layout.choose_hidden(setup);
        layout.shown = layout.choose_shown(setup);
        Ok(layout)
    }

    fn choose_hidden(&self, setup: &Setup) -> Vec<PathBuf> {
        let mut hidden = hidden::usual_paths(setup, self.home.as_deref());
        // A variable may name a folder that holds far more, as `XDG_RUNTIME_DIR=/tmp` or `GNUPGHOME=~` does.
        let is_needed = |path: &Path| {
            let is_private_folder = PRIVATE_FOLDERS.iter().any(|folder| path == Path::new(folder));
            is_private_folder || self.home.as_ref().is_some_and(|home| home.starts_with(path))
        };
        hidden.retain(|path| !is_needed(&real(path)));
        hidden.extend(setup.settings.confined_hide.iter().map(|path| self.resolve_setting(setup, path)));
        hidden.retain(|path| !self.is_lifted(&real(path)) && real(path) != self.project);
        hidden.push(self.own_home.clone());
        hidden
    }

    fn choose_shown(&self, setup: &Setup) -> Vec<PathBuf> {
        let mut shown = self.lifted.clone();
        shown.retain(|path| *path != self.own_home && !self.is_writable(path));
        shown.extend(SHOWN_IN_OWN_HOME.map(|name| self.own_home.join(name)));
        let shared_folders = configured_folders(setup).into_iter().map(|folder| real(&folder.path));
        shown.extend(shared_folders.filter(|path| path.starts_with(&self.own_home) && path.is_dir()));

        // A project, a home or a toolchain under /tmp keeps its neighbours, read-only, as it would anywhere else.
        let on_path = std::env::split_paths(setup.variable("PATH").unwrap_or_default());
        let toolchains = on_path.filter(|folder| folder.is_absolute() && folder.is_dir()).map(|folder| real(&folder));
        let needed = self.writable.iter().chain(&self.home).cloned().chain(toolchains);
        let neighbourhoods = needed.filter_map(|path| top_temporary_folder(&path));
        shown.extend(neighbourhoods.filter(|folder| folder.is_dir() && !self.is_writable(folder)));
        shown.retain(|path| !self.hidden.iter().any(|hidden| real(hidden) == *path));
        shown.sort();
        shown.dedup();
        shown
    }

    /// Makes a path from the settings absolute. A relative one is in the project.
    fn resolve_setting(&self, setup: &Setup, path: &Path) -> PathBuf {
        if path.starts_with("~") { setup.host_path(path) } else { self.project.join(path) }
    }

    /// Whether the user has asked for exactly this path, which then is not hidden.
    pub(super) fn is_lifted(&self, path: &Path) -> bool {
        self.lifted.iter().chain(&self.granted).any(|lifted| lifted == path)
    }

    /// The innermost writable folder that holds the path, if one does.
    pub(super) fn writable_folder_of(&self, path: &Path) -> Option<&Path> {
        let holding = self.writable.iter().filter(|folder| path.starts_with(folder));
        holding.max_by_key(|folder| folder.components().count()).map(PathBuf::as_path)
    }

    pub(super) fn writable_names(&self) -> Vec<String> {
        self.writable.iter().map(|folder| folder.to_string_lossy().into_owned()).collect()
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.writable_folder_of(path).is_some()
    }

    /// The hidden path that hides this one, if any does.
    pub(super) fn hidden_by(&self, path: &Path) -> Option<PathBuf> {
        let is_reopened = |hidden: &Path| {
            let mut visible = self.shown.iter().chain(&self.writable);
            visible.any(|visible| visible.starts_with(hidden) && path.starts_with(visible))
        };
        self.hidden.iter().map(|hidden| real(hidden)).find(|hidden| path.starts_with(hidden) && !is_reopened(hidden))
    }

    /// Whether the path lies where the sandbox has a folder of its own in place of the host's.
    pub(super) fn is_private(&self, path: &Path) -> bool {
        let is_mounted = self.shown.iter().chain(&self.writable).any(|visible| path.starts_with(visible));
        !is_mounted && PRIVATE_FOLDERS.iter().any(|folder| path.starts_with(folder))
    }

    /// The folders of `PATH` in which no command can have planted a program.
    pub(super) fn trusted_path(&self, setup: &Setup) -> Vec<PathBuf> {
        let on_path = std::env::split_paths(setup.variable("PATH").unwrap_or("/usr/bin:/bin"));
        on_path.filter(|folder| folder.is_absolute() && !self.is_writable(&real(folder))).collect()
    }

    /// Finds a program that will run outside the sandbox.
    pub(super) fn find_program(&self, setup: &Setup, name: &str) -> Option<PathBuf> {
        let is_executable =
            |path: &Path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let mut candidates = self.trusted_path(setup).into_iter().map(|folder| folder.join(name));
        candidates.find(|path| is_executable(path) && !self.is_writable(&real(path)))
    }
}

/// Resolves the links in an absolute path, as far as the path exists.
pub(super) fn real(path: &Path) -> PathBuf {
    if let Ok(resolved) = fs::canonicalize(path) {
        return resolved;
    }
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent).join(name),
        _ => path.to_owned(),
    }
}

fn find_project(setup: &Setup, home: Option<&Path>, own_home: &Path) -> Result<PathBuf, Error> {
    let start = setup.settings.cwd.as_deref().filter(|directory| !directory.is_empty()).unwrap_or(".");
    let named = setup.project.clone().unwrap_or_else(|| setup.host_path(start));
    let refusal = |problem: &str| {
        Error::Unavailable(format!(
            "The confined backend cannot take {} as the project: {problem}. Nothing was run. Start toolyard in the \
             project's folder, or name it with --project DIR.",
            named.display()
        ))
    };
    let project = fs::canonicalize(&named).map_err(|cause| refusal(&cause.to_string()))?;
    if !project.is_dir() {
        return Err(refusal("it is not a folder"));
    }
    if project.parent().is_none() {
        return Err(refusal("it is the root folder, so commands could change everything"));
    }
    if home.is_some_and(|home| home.starts_with(&project)) {
        return Err(refusal("it is or holds the home folder, so commands could change all that is in it"));
    }
    if project == own_home {
        return Err(refusal("it is toolyard's own home, so commands could change their own rules"));
    }
    Ok(project)
}

fn existing_paths(setup: &Setup, flag: &str, paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let resolve = |path: &PathBuf| {
        fs::canonicalize(setup.host_path(path)).map_err(|cause| {
            Error::Unavailable(format!("{flag} {}: {cause}. Create it first, or correct the path.", path.display()))
        })
    };
    paths.iter().map(resolve).collect()
}

fn read_only_paths(setup: &Setup, project: &Path) -> Vec<PathBuf> {
    let mut paths = CLIENT_SETTINGS.map(|name| project.join(name)).to_vec();
    let own_settings = ["TOOLYARD_CONFIG", "TOOLYARD_MCP_CONFIG"].into_iter().filter_map(|name| setup.variable(name));
    paths.extend(own_settings.map(|path| setup.host_path(path)));
    for path in &setup.settings.confined_read_only {
        paths.push(if path.starts_with("~") { setup.host_path(path) } else { project.join(path) });
    }
    paths
}

/// Finds the devices that the settings grant. An entry that ends in `*` stands for all whose names start like it.
fn find_devices(setup: &Setup) -> Result<Vec<PathBuf>, Error> {
    let mut devices = Vec::new();
    for entry in &setup.settings.confined_devices {
        let found = match entry.strip_suffix('*').and_then(|start| start.rsplit_once('/')) {
            Some((folder, start)) => {
                let entries = fs::read_dir(folder).into_iter().flatten().flatten();
                let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
                matching.map(|entry| entry.path()).collect()
            }
            None => vec![PathBuf::from(entry)],
        };
        let is_device = |path: &PathBuf| path.exists() && real(path).parent().is_some_and(|it| it.starts_with("/dev"));
        if found.is_empty() || !found.iter().all(is_device) {
            return Err(Error::Unavailable(format!(
                "terminal.confined_devices: `{entry}` names nothing in /dev. Write it as /dev/dri or /dev/nvidia*."
            )));
        }
        devices.extend(found);
    }
    Ok(devices)
}

/// The folder right below `/tmp` or `/var/tmp` that holds the path, if it lies there.
fn top_temporary_folder(path: &Path) -> Option<PathBuf> {
    let is_temporary = |folder: &Path| folder == Path::new("/tmp") || folder == Path::new("/var/tmp");
    path.ancestors().find(|ancestor| ancestor.parent().is_some_and(is_temporary)).map(Path::to_owned)
}
