//! From the settings to the request that creates a container.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::engine::Endpoint;
use super::extra_args;
use super::inventory::{Afterwards, Owner};
use crate::holders::container::host_ids;
use crate::holders::create_private_folder;
use crate::holders::naming::{short_digest, slug};
use crate::{SandboxSpec, Setup, sync};

const WORKSPACE: &str = "/workspace";
const HOME: &str = "/root";
const PROCESS_LIMIT: u32 = 256;
/// Waits on a stdin that never ends. Unlike `sleep`, it survives an agent's `pkill sleep`.
const KEEPER: [&str; 3] = ["bash", "-pc", "while read -r _; do :; done"];
const TEMPORARY: [(&str, &str); 3] =
    [("/tmp", "exec,size=512m"), ("/var/tmp", "noexec,size=256m"), ("/run", "noexec,size=64m")];
const THROWAWAY: [(&str, &str); 3] =
    [(WORKSPACE, "exec,size=10g,mode=1777"), ("/home", "exec,size=1g,mode=1777"), (HOME, "exec,size=1g,mode=1777")];
/// Any of these lets a command reach beyond the container.
const WAYS_OUT: [&str; 5] = ["Binds", "Mounts", "VolumesFrom", "Devices", "Privileged"];

/// One container as it should be.
pub(super) struct Plan {
    /// It changes with the request, so a container is reused only under the same settings.
    pub(super) name: String,
    pub(super) task: String,
    pub(super) afterwards: Afterwards,
    /// The body of the engine's create call, with a `Platform` if one was asked for.
    pub(super) request: Value,
    pub(super) start_directory: Option<String>,
}

impl Plan {
    /// Also makes the host folders that the container mounts.
    pub(super) fn new(setup: &Setup, spec: &SandboxSpec, endpoint: &Endpoint, owner: &Owner) -> Result<Self, String> {
        let settings = &setup.settings;
        let mut request = configured(setup)?;
        request["Image"] = spec.image.as_ref().unwrap_or(&settings.docker_image).as_str().into();
        let mut mounts = Mounts { host: &mut request["HostConfig"], identities: Vec::new() };
        let start_directory = settings.docker_mount_cwd_to_workspace.then(|| mounts.project(setup)).flatten();
        if settings.container_persistent {
            mounts.persistent(endpoint, owner, &slug(&spec.task))?;
        } else {
            mounts.tmpfs(&THROWAWAY);
        }
        mounts.tmpfs(&TEMPORARY);
        if endpoint.is_local() {
            for folder in sync::mountable_folders(setup) {
                mounts.folder(&folder.path, &format!("{HOME}/{}/{}", sync::DESTINATION, folder.name), Access::Read);
            }
        }
        let identities = mounts.identities;

        let afterwards = match (settings.container_persistent && settings.docker_persist_across_processes, &*spec.task)
        {
            (false, _) => Afterwards::Remove,
            (true, "default") => Afterwards::Run,
            (true, _) => Afterwards::Stop,
        };
        owner.label(&mut request["Labels"], &spec.task, afterwards);
        let fingerprint = short_digest(json!([request, identities, settings.container_disk]).to_string());
        let name = format!("toolyard-{}-{fingerprint}", slug(&spec.task));
        Ok(Self { name, task: spec.task.clone(), afterwards, request, start_directory })
    }

    pub(super) fn image(&self) -> &str {
        self.request["Image"].as_str().unwrap_or_default()
    }

    /// To the engine, 0 and -1 mean none.
    pub(super) fn process_limit(&self) -> Option<u32> {
        self.request["HostConfig"]["PidsLimit"].as_u64()?.try_into().ok().filter(|limit| *limit > 0)
    }

    pub(super) fn platform(&self) -> &str {
        self.request["Platform"].as_str().unwrap_or_default()
    }
}

/// Whether the settings keep commands away from the host's files.
pub(super) fn is_isolated(setup: &Setup) -> bool {
    let closed = |request: Value| WAYS_OUT.iter().all(|field| request["HostConfig"][field].is_null());
    !setup.settings.docker_mount_cwd_to_workspace && configured(setup).is_ok_and(closed)
}

/// The part of the request that is the same for every task.
pub(super) fn configured(setup: &Setup) -> Result<Value, String> {
    let settings = &setup.settings;
    if !(settings.container_cpu == 0.0 || settings.container_cpu >= 0.01) {
        return Err("TERMINAL_CONTAINER_CPU has to be at least 0.01, or 0 for no limit".into());
    }
    let mut capabilities = vec!["DAC_OVERRIDE", "CHOWN", "FOWNER"];
    let mut variables: Vec<_> = settings.docker_env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let mut request = json!({"Entrypoint": KEEPER, "OpenStdin": true, "Healthcheck": {"Test": ["NONE"]}});
    if settings.docker_run_as_host_user {
        let (user, group) = host_ids();
        request["User"] = format!("{user}:{group}").into();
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
    /// Tells a folder from a later one of the same name, which a running container would not see.
    identities: Vec<String>,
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

    fn tmpfs(&mut self, folders: &[(&str, &str)]) {
        for (target, options) in folders {
            if self.is_free(target) {
                self.host["Tmpfs"][target] = format!("rw,nosuid,{options}").into();
            }
        }
    }

    /// Mounts the `cwd` setting if that is a host folder, or else the current one. Returns where shells start.
    fn project(&mut self, setup: &Setup) -> Option<String> {
        let named = setup.settings.cwd.as_deref().filter(|cwd| !Path::new(cwd).starts_with(WORKSPACE));
        let on_host = named.map(|cwd| setup.host_path(cwd)).filter(|folder| folder.is_dir());
        self.folder(on_host.as_ref().unwrap_or(&setup.host_path(".")), WORKSPACE, Access::Write);
        (on_host.is_some() || setup.settings.cwd.is_none()).then(|| WORKSPACE.to_owned())
    }

    fn persistent(&mut self, endpoint: &Endpoint, owner: &Owner, task: &str) -> Result<(), String> {
        for (name, target, mode) in [("home", HOME, 0o755), ("workspace", WORKSPACE, 0o777)] {
            if !endpoint.is_local() {
                self.add("volume", &format!("toolyard-{task}-{}-{name}", owner.id), target, &Access::Write);
            } else if self.is_free(target) {
                self.folder(&open_folder(owner.folder.join(task).join(name), mode)?, target, Access::Write);
            }
        }
        Ok(())
    }
}

/// A folder that any user of the image can reach, inside one that only this user can.
fn open_folder(folder: PathBuf, mode: u32) -> Result<PathBuf, String> {
    if !folder.is_dir() {
        create_private_folder(&folder)
            .and_then(|()| fs::set_permissions(&folder, PermissionsExt::from_mode(mode)))
            .map_err(|cause| format!("Cannot create {}: {cause}. Set TERMINAL_SANDBOX_DIR.", folder.display()))?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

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
}
