//! Turns the settings into the request that creates a container.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::engine::Endpoint;
use super::inventory::{Afterwards, Owner};
use super::project::run_as_user;
use super::tmpfs::{HOMES, TEMPORARY, THROWAWAY, Tmpfs};
use super::{extra_args, workspace};
use crate::pool::project::storage_name;
use crate::pool::sync::folders::{DESTINATION, mountable_folders};
use crate::sandbox::locks::create_private_folder;
use crate::sandbox::naming::{short_digest, slug};
use crate::sandbox::user::User;
use crate::{SandboxOutline, SandboxSpec, Settings, Setup};

pub(super) const WORKSPACE: &str = "/workspace";
const HOME: &str = "/root";
const PROCESS_LIMIT: u32 = 256;
/// The container's main process waits on a stdin that never ends. Unlike `sleep`, it survives an agent's `pkill sleep`.
const KEEPER: [&str; 3] = ["bash", "-pc", "while read -r _; do :; done"];
/// Any of these fields of the request lets a command reach beyond the container.
const WAYS_OUT: [&str; 5] = ["Binds", "Mounts", "VolumesFrom", "Devices", "Privileged"];

/// What becomes of the files that a workspace's own image has in `/workspace`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum ImageWorkspace {
    /// The image is the one from the settings, or what is mounted there is the user's choice or is filled from it.
    NotOurConcern,
    /// Our tmpfs gives way to them.
    Kept,
    /// Our mount has to stay, to keep the task's files or to give its user somewhere to write.
    Hidden,
}

/// One container as it should be.
pub(super) struct Plan {
    /// The name changes with the request, so a container is reused only under the same settings.
    pub(super) name: String,
    pub(super) task: String,
    pub(super) afterwards: Afterwards,
    /// The body of the engine's create call, with a `Platform` if one was asked for.
    pub(super) request: Value,
    /// The names of the limits that the workspace asked for, without which the container must not start.
    pub(super) required_limits: Vec<&'static str>,
    pub(super) start_directory: Option<String>,
    /// The mounted folders that toolyard has made, as opposed to the user's.
    pub(super) own_folders: Vec<PathBuf>,
    pub(super) image_workspace: ImageWorkspace,
}

impl Plan {
    /// Plans the container of a task, and makes the host folders that it mounts.
    pub(super) fn new(setup: &Setup, spec: &SandboxSpec, endpoint: &Endpoint, owner: &Owner) -> Result<Self, String> {
        let settings = &setup.settings;
        let mut request = configured(setup)?;
        request["Image"] = spec.image.as_ref().unwrap_or(&settings.docker_image).as_str().into();
        let required_limits = workspace::apply(spec, &mut request);
        let mounted_project = setup.project.as_deref().filter(|_| endpoint.is_local());
        let user = mounted_project.and_then(|_| run_as_user(setup, &mut request, HOME));
        let keeps_homes = keeps_the_images_homes(spec, &request);
        let mut mounts = Mounts { host: &mut request["HostConfig"], identities: Vec::new(), own_folders: Vec::new() };
        if let Some(folder) = mounted_project {
            mounts.project(folder)?;
        }
        let current = CurrentFolder::of(setup);
        if let Some(current) = &current {
            mounts.folder(&current.folder, WORKSPACE, Access::Write);
        }
        let start_directory = current.and_then(|current| current.start_directory);
        // A remote engine keeps the folder in a volume, which it fills from the image.
        let is_volume = settings.container_persistent && !endpoint.is_local();
        let image_workspace = if spec.image.is_none() || is_volume || !mounts.is_free(WORKSPACE) {
            ImageWorkspace::NotOurConcern
        } else if keeps_homes && !settings.container_persistent {
            ImageWorkspace::Kept
        } else {
            ImageWorkspace::Hidden
        };
        if settings.container_persistent {
            mounts.persistent(endpoint, owner, &storage_name(setup, &spec.task), user)?;
        } else {
            mounts.tmpfs(&THROWAWAY);
            if !keeps_homes {
                mounts.tmpfs(&HOMES);
            }
        }
        mounts.tmpfs(&TEMPORARY);
        if endpoint.is_local() {
            for folder in mountable_folders(setup) {
                mounts.folder(&folder.path, &format!("{HOME}/{DESTINATION}/{}", folder.name), Access::Read);
                if is_in_our_home(setup, &folder.path) {
                    mounts.own_folders.push(folder.path);
                }
            }
        }
        let Mounts { identities, own_folders, .. } = mounts;

        let afterwards = afterwards(settings, &spec.task);
        owner.label(&mut request["Labels"], &spec.task, afterwards);
        let fingerprint = short_digest(json!([request, identities, settings.container_disk]).to_string());
        let name = format!("toolyard-{}-{fingerprint}", slug(&spec.task));
        // This is no part of the name, so a kept container from before it was granted is not replaced for lack of it.
        allow_ending_other_users_commands(settings, &mut request["HostConfig"]);
        let task = spec.task.clone();
        Ok(Self { name, task, afterwards, request, required_limits, start_directory, own_folders, image_workspace })
    }

    pub(super) fn image(&self) -> &str {
        self.request["Image"].as_str().unwrap_or_default()
    }

    /// Returns the limit on processes, if there is one. To the engine, 0 and -1 mean none.
    pub(super) fn process_limit(&self) -> Option<u32> {
        self.request["HostConfig"]["PidsLimit"].as_u64()?.try_into().ok().filter(|limit| *limit > 0)
    }

    pub(super) fn platform(&self) -> &str {
        self.request["Platform"].as_str().unwrap_or_default()
    }
}

/// Grants `KILL`, which root needs to end a command that has become another user, unless the user has dropped it.
fn allow_ending_other_users_commands(settings: &Settings, host: &mut Value) {
    let is_kill = |name: &Value| name.as_str().is_some_and(|name| matches!(&*name.to_uppercase(), "KILL" | "CAP_KILL"));
    let names_it = |field: &str| host[field].as_array().is_some_and(|names| names.iter().any(is_kill));
    if !settings.docker_run_as_host_user && !names_it("CapDrop") && !names_it("CapAdd") {
        extra_args::push(&mut host["CapAdd"], "KILL".into());
    }
}

/// Whether a synced folder is one of the usual two in toolyard's home, and no link to a folder of the user's.
fn is_in_our_home(setup: &Setup, folder: &Path) -> bool {
    let home = setup.host_path(&setup.home);
    let is_usual = Settings::default().sync_folders.iter().any(|name| home.join(name) == folder);
    is_usual && !folder.is_symlink()
}

/// Whether a throwaway container leaves `/root` and `/home` as its image has them. An image that was made for a task
/// keeps its toolchains and start-up files there.
///
/// A user whom the settings impose, or a read-only file system, would leave the container no home to write to.
fn keeps_the_images_homes(spec: &SandboxSpec, request: &Value) -> bool {
    spec.image.is_some() && request["User"].is_null() && request["HostConfig"]["ReadonlyRootfs"] != true
}

/// The host's folder that `docker_mount_cwd_to_workspace` mounts.
struct CurrentFolder {
    folder: PathBuf,
    /// Where shells start. There is none if the `cwd` setting names a folder of the container, which then counts.
    start_directory: Option<String>,
}

impl CurrentFolder {
    /// The folder is the `cwd` setting if that is a host folder, or else this process's own.
    fn of(setup: &Setup) -> Option<Self> {
        if !setup.settings.docker_mount_cwd_to_workspace {
            return None;
        }
        let named = setup.settings.cwd.as_deref().filter(|cwd| !Path::new(cwd).starts_with(WORKSPACE));
        let on_host = named.map(|cwd| setup.host_path(cwd)).filter(|folder| folder.is_dir());
        let starts_there = on_host.is_some() || setup.settings.cwd.is_none();
        Some(Self {
            folder: on_host.unwrap_or_else(|| setup.host_path(".")),
            start_directory: starts_there.then(|| WORKSPACE.to_owned()),
        })
    }
}

/// Describes the shared container. Its limits are read from the request, since extra arguments overrule the settings.
pub(super) fn outline(setup: &Setup) -> SandboxOutline {
    let mut outline = SandboxOutline::default().with_image(&setup.settings.docker_image);
    outline.directory = CurrentFolder::of(setup).and_then(|current| current.start_directory);
    let Ok(request) = configured(setup) else { return outline };
    let host = &request["HostConfig"];
    if let Some(bytes @ 1..) = host["Memory"].as_u64() {
        outline = outline.with_limit(format!("Memory is limited to {} MB.", bytes >> 20));
    }
    if host["NetworkMode"] == "none" {
        outline = outline.with_limit("There is no network.");
    }
    outline
}

/// Says what becomes of a task's container when its last holder leaves.
pub(super) fn afterwards(settings: &Settings, task: &str) -> Afterwards {
    if !(settings.container_persistent && settings.docker_persist_across_processes) {
        return Afterwards::Remove;
    }
    if task == "default" { Afterwards::Run } else { Afterwards::Stop }
}

/// Whether the settings keep commands away from the host's files.
pub(super) fn is_isolated(setup: &Setup) -> bool {
    let closed = |request: Value| WAYS_OUT.iter().all(|field| request["HostConfig"][field].is_null());
    !setup.settings.docker_mount_cwd_to_workspace && configured(setup).is_ok_and(closed)
}

/// Builds the part of the request that is the same for every task.
pub(super) fn configured(setup: &Setup) -> Result<Value, String> {
    let settings = &setup.settings;
    if !(settings.container_cpu == 0.0 || settings.container_cpu >= 0.01) {
        return Err("TERMINAL_CONTAINER_CPU has to be at least 0.01, or 0 for no limit".into());
    }
    let mut capabilities = vec!["DAC_OVERRIDE", "CHOWN", "FOWNER"];
    let mut variables: Vec<_> = settings.docker_env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let mut request = json!({"Entrypoint": KEEPER, "OpenStdin": true, "Healthcheck": {"Test": ["NONE"]}});
    if settings.docker_run_as_host_user {
        request["User"] = User::of_project(setup).unwrap_or_else(User::current).to_string().into();
        variables.insert(0, format!("HOME={HOME}"));
    } else {
        capabilities.extend(["SETUID", "SETGID"]);
    }
    request["Env"] = variables.into();
    request["HostConfig"] = json!({
        "Init": true,
        "CapDrop": ["ALL"],
        "CapAdd": capabilities,
        "SecurityOpt": ["no-new-privileges"],
        "PidsLimit": PROCESS_LIMIT,
        "NanoCpus": (settings.container_cpu * 1e9) as i64,
        "Memory": i64::try_from(settings.container_memory.saturating_mul(1 << 20)).unwrap_or(0),
        "Binds": Some(&settings.docker_volumes).filter(|volumes| !volumes.is_empty()),
    });
    extra_args::apply(&settings.docker_extra_args, &mut request)?;
    for volume in request["HostConfig"]["Binds"].as_array_mut().into_iter().flatten() {
        *volume = resolve_volume(setup, volume.as_str().unwrap_or_default())?.into();
    }
    if !settings.docker_network {
        let asked = std::mem::replace(&mut request["HostConfig"]["NetworkMode"], "none".into());
        if asked.as_str().is_some_and(|network| network != "none") {
            return Err("TERMINAL_DOCKER_NETWORK is off, but TERMINAL_DOCKER_EXTRA_ARGS names a network".into());
        }
    }
    Ok(request)
}

fn resolve_volume(setup: &Setup, volume: &str) -> Result<String, String> {
    match volume.split_once(':') {
        Some((host, rest)) if rest.starts_with('/') && host.starts_with(['.', '~']) => {
            Ok(format!("{}:{rest}", setup.host_path(host).display()))
        }
        Some((host, rest)) if rest.starts_with('/') && !host.is_empty() => Ok(volume.to_owned()),
        _ => Err(format!("TERMINAL_DOCKER_VOLUMES: write `{volume}` as HOST:/CONTAINER or HOST:/CONTAINER:ro")),
    }
}

#[derive(PartialEq)]
enum Access {
    Read,
    Write,
}

/// Adds our mounts wherever the user has put none.
struct Mounts<'a> {
    host: &'a mut Value,
    /// The inode and birth time of each mounted folder. A running container would not see a later folder of the
    /// same name, so these are part of the container's name.
    identities: Vec<String>,
    own_folders: Vec<PathBuf>,
}

impl Mounts<'_> {
    fn is_free(&self, target: &str) -> bool {
        let items = |field: &str| self.host[field].as_array().into_iter().flatten();
        let binds = items("Binds").filter_map(|bind| bind.as_str()?.split(':').nth(1));
        let mut taken = binds.chain(items("Mounts").filter_map(|mount| mount["Target"].as_str()));
        !taken.any(|taken| Path::new(taken) == Path::new(target)) && self.host["Tmpfs"][target].is_null()
    }

    fn add(&mut self, kind: &str, source: &str, target: &str, access: &Access) {
        if self.is_free(target) {
            let mount = json!({"Type": kind, "Source": source, "Target": target, "ReadOnly": *access == Access::Read});
            extra_args::push(&mut self.host["Mounts"], mount);
        }
    }

    fn folder(&mut self, source: &Path, target: &str, access: Access) {
        let identity = fs::metadata(source).map(|found| format!("{} {:?}", found.ino(), found.created().ok()));
        self.identities.extend(identity);
        self.add("bind", &source.to_string_lossy(), target, &access);
    }

    /// Mounts the project at the path that it has on the host.
    fn project(&mut self, folder: &Path) -> Result<(), String> {
        let target = folder.to_string_lossy();
        let same_path = format!("{target}:{target}");
        let is_same = |bind: &Value| bind.as_str().is_some_and(|bind| bind.starts_with(&same_path));
        let user_mounts_it = self.host["Binds"].as_array().is_some_and(|binds| binds.iter().any(is_same));
        if !self.is_free(&target) && !user_mounts_it {
            return Err(format!("The Docker settings mount something else at {target}, where the project belongs."));
        }
        self.folder(folder, &target, Access::Write);
        Ok(())
    }

    fn tmpfs(&mut self, mounts: &[Tmpfs]) {
        for mount in mounts {
            if self.is_free(mount.path) {
                self.host["Tmpfs"][mount.path] = mount.mount_options().into();
            }
        }
    }

    fn persistent(&mut self, endpoint: &Endpoint, owner: &Owner, task: &str, user: Option<User>) -> Result<(), String> {
        for (name, target, mode) in [("home", HOME, 0o755), ("workspace", WORKSPACE, 0o777)] {
            if !endpoint.is_local() {
                self.add("volume", &format!("toolyard-{task}-{}-{name}", owner.id), target, &Access::Write);
            } else if self.is_free(target) {
                let source = open_folder(owner.folder.join(task).join(name), mode, user)?;
                self.folder(&source, target, Access::Write);
                self.own_folders.push(source);
            }
        }
        Ok(())
    }
}

/// Makes a folder that any user of the image can reach, inside one that only this user can.
fn open_folder(folder: PathBuf, mode: u32, user: Option<User>) -> Result<PathBuf, String> {
    if !folder.is_dir() {
        create_private_folder(&folder)
            .and_then(|()| fs::set_permissions(&folder, PermissionsExt::from_mode(mode)))
            .and_then(|()| user.map_or(Ok(()), |user| user.give(&folder)))
            .map_err(|cause| format!("Cannot create {}: {cause}. Set TERMINAL_SANDBOX_DIR.", folder.display()))?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setup(home: &Path, settings: Value) -> Setup {
        let variables =
            [("HOME", "/h"), ("DOCKER_HOST", "unix:///none")].map(|(name, value)| (name.into(), value.into()));
        Setup::new(serde_json::from_value::<Settings>(settings).unwrap(), home, variables.into())
    }

    fn plan(home: &Path, settings: Value) -> Result<Plan, String> {
        let setup = setup(home, settings);
        let endpoint = Endpoint::find(&setup.variables).unwrap();
        Plan::new(&setup, &SandboxSpec::new("default"), &endpoint, &Owner::new(&setup, &endpoint))
    }

    #[test]
    fn the_name_changes_with_what_shapes_the_container_and_nothing_else() {
        let home = tempfile::tempdir().unwrap();
        let name = |settings| plan(home.path(), settings).unwrap().name;
        let usual = name(json!({}));
        assert_eq!(usual, name(json!({"timeout": 5, "cwd": "/tmp", "docker_forward_env": ["HOME"]})));
        for other in [json!({"docker_network": false}), json!({"docker_env": {"A": "b"}}), json!({"container_disk": 1})]
        {
            assert_ne!(usual, name(other));
        }
    }

    #[test]
    fn the_users_mounts_take_the_place_of_ours() {
        let home = tempfile::tempdir().unwrap();
        let settings = json!({"docker_volumes": ["~/code:/workspace/", "cache:/tmp:ro"], "sync_folders": []});
        let host = plan(home.path(), settings).unwrap().request["HostConfig"].take();
        assert_eq!(host["Binds"], json!(["/h/code:/workspace/", "cache:/tmp:ro"]));
        assert_eq!(
            (&host["Mounts"][0]["Target"], &host["Mounts"][1], &host["Tmpfs"]["/tmp"]),
            (&json!("/root"), &Value::Null, &Value::Null)
        );
    }

    #[test]
    fn root_may_signal_other_users_unless_that_is_dropped() {
        let home = tempfile::tempdir().unwrap();
        let may_kill = |settings| {
            let added = plan(home.path(), settings).unwrap().request["HostConfig"]["CapAdd"].take();
            added.as_array().unwrap().contains(&json!("KILL"))
        };
        assert!(may_kill(json!({})));
        assert!(!may_kill(json!({"docker_extra_args": ["--cap-drop=cap_kill"]})));
        assert!(!may_kill(json!({"docker_run_as_host_user": true})));
    }

    #[test]
    fn a_folder_of_the_users_never_counts_as_our_own() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("notes")).unwrap();
        std::os::unix::fs::symlink("notes", home.path().join("memories")).unwrap();
        let own = plan(home.path(), json!({"sync_folders": ["skills", "memories", "notes"]})).unwrap().own_folders;
        let expected = ["sandboxes/docker/default/home", "sandboxes/docker/default/workspace", "skills"];
        assert_eq!(own, expected.map(|name| home.path().join(name)));
    }

    #[test]
    fn any_way_to_the_host_ends_isolation() {
        assert!(is_isolated(&setup(Path::new("/none"), json!({"docker_extra_args": ["--shm-size", "1g"]}))));
        for settings in [
            json!({"docker_volumes": ["/a:/b"]}),
            json!({"docker_mount_cwd_to_workspace": true}),
            json!({"docker_extra_args": ["-v", "/a:/b"]}),
            json!({"docker_extra_args": ["--mount=type=bind,src=/a,dst=/b"]}),
            json!({"docker_extra_args": ["--privileged"]}),
        ] {
            assert!(!is_isolated(&setup(Path::new("/none"), settings)));
        }
    }

    #[test]
    fn settings_that_make_no_sense_are_named() {
        for (settings, named) in [
            (json!({"docker_volumes": ["/only"]}), "TERMINAL_DOCKER_VOLUMES"),
            (json!({"container_cpu": -1}), "TERMINAL_CONTAINER_CPU"),
            (json!({"docker_network": false, "docker_extra_args": ["--net=host"]}), "TERMINAL_DOCKER_NETWORK"),
        ] {
            assert!(configured(&setup(Path::new("/none"), settings)).unwrap_err().contains(named));
        }
    }

    fn outline_with(adjust: impl FnOnce(&mut Settings)) -> SandboxOutline {
        let mut settings = Settings { docker_image: "made-up:1".into(), container_memory: 700, ..Settings::default() };
        adjust(&mut settings);
        outline(&Setup::new(settings, "unused", Default::default()))
    }

    #[test]
    fn the_outline_has_the_limits_that_the_container_really_gets() {
        let image = || SandboxOutline::default().with_image("made-up:1");
        assert_eq!(outline_with(|_| {}), image().with_limit("Memory is limited to 700 MB."));
        assert_eq!(outline_with(|settings| settings.container_memory = 0), image());
        let overruled = outline_with(|settings| {
            settings.docker_extra_args = vec!["--memory=1g".into(), "--network=none".into()];
        });
        assert_eq!(overruled, image().with_limit("Memory is limited to 1024 MB.").with_limit("There is no network."));
    }

    #[test]
    fn shells_start_in_a_mounted_project_unless_cwd_is_in_the_container() {
        for (cwd, expected) in [(None, Some(WORKSPACE)), (Some("/"), Some(WORKSPACE)), (Some("/workspace/src"), None)] {
            let outline = outline_with(|settings| {
                settings.docker_mount_cwd_to_workspace = true;
                settings.cwd = cwd.map(String::from);
            });
            assert_eq!(outline.directory.as_deref(), expected, "{cwd:?}");
        }
    }
}
