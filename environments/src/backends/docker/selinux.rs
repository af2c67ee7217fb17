//! Lets a container reach its mounted folders where SELinux confines it, as on Fedora and RHEL.
//!
//! Such a container can use only files that are labelled for containers. A new label outlasts the container, and can
//! lock other services out of a folder. So toolyard has the engine relabel its own folders, and never one of the user's.

use std::path::{Path, PathBuf};

use bollard::models::{HostConfig, Mount, MountType, SystemInfo};

use crate::Error;

/// Parts of the names of the types that a container may use: those made for it, and those of whole file systems that
/// carry no labels.
const USABLE_TYPES: [&str; 5] = ["container_", "svirt_sandbox_", "nfs_t", "cifs_t", "fusefs_t"];

/// The mounted folders that are not treated like the rest.
pub(super) struct Folders<'a> {
    /// The folders that toolyard has made for itself.
    pub(super) own: &'a [PathBuf],
    pub(super) project: Option<&'a Path>,
}

/// Has the engine relabel toolyard's own folders. Returns a warning for each other folder that is out of the
/// container's reach, and fails if the project is. `label_of` is [`enforced_label`] outside tests.
pub(super) fn fit(
    host: &mut HostConfig,
    engine: &SystemInfo,
    folders: &Folders<'_>,
    label_of: impl Fn(&Path) -> Option<String>,
) -> Result<Vec<String>, Error> {
    let has_selinux = engine.security_options.iter().flatten().any(|option| option.contains("name=selinux"));
    let is_disabling = |option: &String| matches!(option.as_str(), "label=disable" | "label:disable");
    if !has_selinux || host.privileged == Some(true) || host.security_opt.iter().flatten().any(is_disabling) {
        return Ok(Vec::new());
    }
    // A type of the user's choice has its own rules about which files it may use.
    let has_own_type = host.security_opt.iter().flatten().any(|option| option.starts_with("label=type:"));
    let mut warnings = Vec::new();
    for mount in host.mounts.take().unwrap_or_default() {
        if let Some(bind) = relabelling_bind(&mount, folders.own) {
            host.binds.get_or_insert_default().push(bind);
            continue;
        }
        let is_out_of_reach =
            |folder: &&Path| !has_own_type && label_of(folder).is_some_and(|label| !is_usable(&label));
        if let Some(folder) = bound_folder(&mount).filter(is_out_of_reach) {
            if Some(folder) == folders.project {
                return Err(Error::Unavailable(advice(folder)));
            }
            warnings.push(advice(folder));
        }
        host.mounts.get_or_insert_default().push(mount);
    }
    Ok(warnings)
}

/// Returns a folder's label, if this machine enforces labels. An engine in a virtual machine arranges its own.
pub(super) fn enforced_label(folder: &Path) -> Option<String> {
    if std::fs::read_to_string("/sys/fs/selinux/enforce").ok()?.trim() != "1" {
        return None;
    }
    let mut label = [0_u8; 1_024];
    let length = rustix::fs::getxattr(folder, "security.selinux", &mut label[..]).ok()?;
    Some(String::from_utf8_lossy(&label[..length]).into_owned())
}

fn bound_folder(mount: &Mount) -> Option<&Path> {
    mount.source.as_deref().filter(|_| mount.typ == Some(MountType::BIND)).map(Path::new)
}

/// Rewrites the mount of one of our own folders in the only form that takes a label.
///
/// The label is the shared one, since a task's old and new containers may use the folder at once.
fn relabelling_bind(mount: &Mount, own: &[PathBuf]) -> Option<String> {
    let folder = bound_folder(mount).filter(|folder| own.iter().any(|own| own == folder))?;
    let source = folder.to_str().filter(|source| !source.contains(':'))?;
    let access = if mount.read_only == Some(true) { "ro" } else { "rw" };
    Some(format!("{source}:{}:{access},z", mount.target.as_deref()?))
}

/// A label has the form `user:role:type:level`.
fn is_usable(label: &str) -> bool {
    let kind = label.split(':').nth(2).unwrap_or_default();
    USABLE_TYPES.iter().any(|usable| kind.starts_with(usable))
}

fn advice(folder: &Path) -> String {
    let folder = folder.display();
    format!(
        "SELinux keeps containers out of {folder}, and toolyard does not relabel your folders. Either relabel it with \
         `chcon -R -t container_file_t '{folder}'`, or run the container without SELinux's confinement by adding \
         `--security-opt=label=disable` to terminal.docker_extra_args."
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOME_LABEL: &str = "unconfined_u:object_r:user_home_t:s0\0";

    fn mount(source: &str, target: &str, read_only: bool) -> Value {
        json!({"Type": "bind", "Source": source, "Target": target, "ReadOnly": read_only})
    }

    fn request(security_options: &[&str]) -> HostConfig {
        let mounts = [
            mount("/own/home", "/root", false),
            mount("/own/skills", "/root/skills", true),
            mount("/me/notes", "/root/notes", true),
            mount("/me/app", "/me/app", false),
        ];
        serde_json::from_value(json!({"Mounts": mounts, "SecurityOpt": security_options})).unwrap()
    }

    /// Fits a request to an engine with this security option, where only the project has another label than a home's.
    fn fit_to(option: &str, host: &mut HostConfig, project_label: &str) -> Result<Vec<String>, Error> {
        let engine = SystemInfo { security_options: Some(vec![option.into()]), ..SystemInfo::default() };
        let project = Path::new("/me/app");
        let folders = Folders { own: &["/own/home".into(), "/own/skills".into()], project: Some(project) };
        fit(host, &engine, &folders, |folder| Some(if folder == project { project_label } else { HOME_LABEL }.into()))
    }

    #[test]
    fn only_our_own_folders_are_relabelled() {
        let mut host = request(&[]);
        let warnings = fit_to("name=selinux", &mut host, "system_u:object_r:container_file_t:s0").unwrap();
        assert_eq!(warnings, [advice(Path::new("/me/notes"))]);
        assert_eq!(host.binds.unwrap(), ["/own/home:/root:rw,z", "/own/skills:/root/skills:ro,z"]);
        assert_eq!(host.mounts.unwrap(), request(&[]).mounts.unwrap()[2..]);
    }

    #[test]
    fn a_project_that_is_out_of_reach_is_refused_with_both_ways_out() {
        let refusal = fit_to("name=selinux", &mut request(&[]), HOME_LABEL).unwrap_err().to_string();
        assert!(refusal.contains("container_file_t '/me/app'") && refusal.contains("label=disable"), "{refusal}");
        assert_eq!(fit_to("name=selinux", &mut request(&["label=type:mine_t"]), HOME_LABEL), Ok(Vec::new()));
    }

    #[test]
    fn nothing_changes_where_selinux_does_not_confine_the_container() {
        for (engine_option, own_options) in [("name=seccomp", &[][..]), ("name=selinux", &["label=disable"])] {
            let mut host = request(own_options);
            assert_eq!(fit_to(engine_option, &mut host, HOME_LABEL), Ok(Vec::new()));
            assert_eq!(host, request(own_options));
        }
    }
}
