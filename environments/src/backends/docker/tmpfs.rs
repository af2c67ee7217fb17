//! The container's file systems in memory, and how they share its memory limit.
//!
//! Files in a tmpfs count against the limit, and the kernel cannot free them. If they filled it, it would kill every
//! process, and the container would take the task's files with it. So together they get only a part of the limit,
//! and a write beyond that fails like a write to a full disk.

use bollard::models::{HostConfig, Mount, MountType};

use super::extra_args::parse_size;

/// A tmpfs that toolyard mounts.
pub(super) struct Tmpfs {
    pub(super) path: &'static str,
    /// Its mount options, with the size that it has where memory is plentiful.
    options: &'static str,
    /// Its claim on memory that is short, relative to the others.
    weight: i64,
}

/// The folders that are in memory in every container.
pub(super) const TEMPORARY: [Tmpfs; 3] = [
    Tmpfs { path: "/tmp", options: "exec,size=512m", weight: 3 },
    Tmpfs { path: "/var/tmp", options: "noexec,size=256m", weight: 1 },
    Tmpfs { path: "/run", options: "noexec,size=64m", weight: 1 },
];
/// The folders that are also in memory in a container that is not persistent. Its `/var/tmp` takes the place of the
/// usual one, because evaluation frameworks run their helper programs from there.
pub(super) const THROWAWAY: [Tmpfs; 2] = [
    Tmpfs { path: "/var/tmp", options: "exec,size=256m", weight: 1 },
    Tmpfs { path: "/workspace", options: "exec,size=10g,mode=1777", weight: 12 },
];
/// The home folders, which such a container has in memory too, unless it needs what its image has there.
pub(super) const HOMES: [Tmpfs; 2] = [
    Tmpfs { path: "/home", options: "exec,size=1g,mode=1777", weight: 1 },
    Tmpfs { path: "/root", options: "exec,size=1g,mode=1777", weight: 3 },
];
const SHM: &str = "/dev/shm";
const DEFAULT_SHM_BYTES: i64 = 64 << 20;
const UNLIMITED: i64 = i64::MAX;
/// The weight of a tmpfs that the user asked for with no size, or with one that memory cannot hold.
const USERS_WEIGHT: i64 = 6;
/// Even an empty file costs the kernel about 1 KB, so the number of files is limited too.
const BYTES_PER_FILE: i64 = 8 << 10;
const FEWEST_FILES: i64 = 512;

impl Tmpfs {
    pub(super) fn mount_options(&self) -> String {
        format!("rw,nosuid,{}", self.options)
    }
}

/// What one tmpfs asks for.
struct Claim {
    path: String,
    wanted_bytes: i64,
    /// A tmpfs that the user asked for has no weight of its own.
    weight: Option<i64>,
}

/// Shrinks the container's tmpfs mounts until together they fit in three quarters of its memory limit.
///
/// A size that the user chose is kept if it is below the limit, and the other mounts make room for it.
pub(super) fn fit_to_memory(host: &mut HostConfig) {
    let Some(memory) = host.memory.filter(|bytes| *bytes > 0) else { return };
    let is_kept = |claim: &Claim| claim.weight.is_none() && claim.wanted_bytes < memory;
    let (kept, mut flexible): (Vec<_>, Vec<_>) = claims(host).into_iter().partition(is_kept);
    let kept_bytes: i64 = kept.iter().map(|claim| claim.wanted_bytes).sum();
    // Commands need somewhere to write, however much the user has given away.
    let mut bytes_left = (memory / 4 * 3 - kept_bytes).max(memory / 16);

    let weight_of = |claim: &Claim| claim.weight.unwrap_or(USERS_WEIGHT);
    let mut weight_left: i64 = flexible.iter().map(weight_of).sum();
    // The modest claims go first, so that what they leave of their shares passes to the others.
    flexible.sort_by_key(|claim| claim.wanted_bytes / weight_of(claim));
    for claim in flexible {
        let share = bytes_left / weight_left * weight_of(&claim);
        if share < claim.wanted_bytes {
            resize(host, &claim.path, share);
        }
        bytes_left -= share.min(claim.wanted_bytes);
        weight_left -= weight_of(&claim);
    }
}

/// Lists what is in memory: the mounts of `--tmpfs` and of `--mount type=tmpfs`, and `/dev/shm`.
fn claims(host: &HostConfig) -> Vec<Claim> {
    let mut claims = Vec::new();
    for (path, options) in host.tmpfs.iter().flatten() {
        let size = options.split(',').find_map(|option| parse_size(option.strip_prefix("size=")?));
        let is_this = |ours: &&Tmpfs| ours.path == path && ours.mount_options() == *options;
        let ours = TEMPORARY.iter().chain(&THROWAWAY).chain(&HOMES).find(is_this);
        let wanted_bytes = size.filter(|bytes| *bytes > 0).unwrap_or(UNLIMITED);
        claims.push(Claim { path: path.clone(), wanted_bytes, weight: ours.map(|ours| ours.weight) });
    }
    for mount in host.mounts.iter().flatten().filter(|mount| mount.typ == Some(MountType::TMPFS)) {
        claims.push(Claim { path: mount.target.clone().unwrap_or_default(), wanted_bytes: UNLIMITED, weight: None });
    }
    claims.push(match host.shm_size {
        Some(wanted_bytes) => Claim { path: SHM.into(), wanted_bytes, weight: None },
        None => Claim { path: SHM.into(), wanted_bytes: DEFAULT_SHM_BYTES, weight: Some(1) },
    });
    claims
}

fn resize(host: &mut HostConfig, path: &str, bytes: i64) {
    if let Some(options) = host.tmpfs.as_mut().and_then(|mounts| mounts.get_mut(path)) {
        *options = with_size(options, bytes);
    } else if let Some(mount) = host.mounts.iter_mut().flatten().find(|mount| is_tmpfs_at(mount, path)) {
        mount.tmpfs_options.get_or_insert_default().size_bytes = Some(bytes);
    } else {
        host.shm_size = Some(bytes);
    }
}

fn is_tmpfs_at(mount: &Mount, path: &str) -> bool {
    mount.typ == Some(MountType::TMPFS) && mount.target.as_deref() == Some(path)
}

/// Replaces the limits in a list of mount options.
fn with_size(options: &str, bytes: i64) -> String {
    let is_limit = |option: &str| option.starts_with("size=") || option.starts_with("nr_inodes=");
    let limits = format!("size={bytes},nr_inodes={}", (bytes / BYTES_PER_FILE).max(FEWEST_FILES));
    let mut kept: Vec<&str> = options.split(',').filter(|option| !option.is_empty() && !is_limit(option)).collect();
    kept.push(&limits);
    kept.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host<'a>(megabytes: i64, mounts: impl IntoIterator<Item = &'a Tmpfs>) -> HostConfig {
        let tmpfs = mounts.into_iter().map(|mount| (mount.path.to_owned(), mount.mount_options())).collect();
        HostConfig { memory: Some(megabytes << 20), tmpfs: Some(tmpfs), ..HostConfig::default() }
    }

    fn size_of(host: &HostConfig, path: &str) -> i64 {
        let options = &host.tmpfs.as_ref().unwrap()[path];
        options.split(',').find_map(|option| parse_size(option.strip_prefix("size=")?)).unwrap()
    }

    #[test]
    fn the_mounts_together_leave_a_quarter_of_any_limit() {
        for megabytes in [16, 128, 1_024, 5_120, 16_384] {
            let mut host = host(megabytes, TEMPORARY.iter().chain(&THROWAWAY).chain(&HOMES));
            fit_to_memory(&mut host);
            let mounts: i64 = host.tmpfs.iter().flatten().map(|(path, _)| size_of(&host, path)).sum();
            let total = mounts + host.shm_size.unwrap_or(DEFAULT_SHM_BYTES);
            assert!(total <= (megabytes << 20) / 4 * 3, "{megabytes} MB");
            assert!(size_of(&host, "/workspace") > (megabytes << 20) / 3, "{megabytes} MB");
        }
    }

    #[test]
    fn nothing_changes_where_memory_is_plentiful_or_unlimited() {
        for mut host in [host(5_120, &TEMPORARY), host(0, &THROWAWAY)] {
            let before = host.clone();
            fit_to_memory(&mut host);
            assert_eq!(host, before);
        }
    }

    #[test]
    fn a_users_size_is_kept_only_if_it_is_below_the_limit() {
        let mounts = [("/small", "size=50m"), ("/unsized", ""), ("/huge", "noexec,size=1g")];
        let mut host = host(100, []);
        host.tmpfs = Some(mounts.map(|(path, options)| (path.to_owned(), options.to_owned())).into());
        host.mounts = serde_json::from_str(r#"[{"Type": "tmpfs", "Target": "/mounted"}]"#).unwrap();
        fit_to_memory(&mut host);
        let mounted = host.mounts.as_ref().unwrap()[0].tmpfs_options.as_ref().unwrap().size_bytes.unwrap();
        assert_eq!(size_of(&host, "/small"), 50 << 20);
        assert!(size_of(&host, "/unsized") + size_of(&host, "/huge") + mounted < 25 << 20);
        assert!(host.tmpfs.unwrap()["/huge"].starts_with("noexec,size="));
    }
}
