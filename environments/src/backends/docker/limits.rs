//! Fitting a container's limits to what the engine can enforce.

use async_trait::async_trait;
use bollard::Docker;
use bollard::models::{ContainerUpdateBody, HostConfig, SystemInfo};

use super::workspace::NANOCORES;
use crate::backend::launcher::ProcessLimit;

/// The PID limit of one container.
pub(super) struct Pids {
    pub(super) api: Docker,
    pub(super) container: String,
    pub(super) usual: u32,
}

#[async_trait]
impl ProcessLimit for Pids {
    fn usual(&self) -> usize {
        self.usual as usize
    }

    async fn set(&self, processes: usize) {
        let update = ContainerUpdateBody { pids_limit: processes.try_into().ok(), ..Default::default() };
        if let Err(cause) = self.api.update_container(&self.container, update).await {
            tracing::debug!("the process limit of {} was not set to {processes}: {cause}", self.container);
        }
    }
}

/// Drops the limits that the engine says it lacks, and returns their names.
pub(super) fn fit(host: &mut HostConfig, engine: &SystemInfo, disk_mb: u64) -> Vec<&'static str> {
    let cores = engine.ncpu.map_or(i64::MAX, |count| count.saturating_mul(NANOCORES));
    if host.nano_cpus > Some(cores) {
        tracing::warn!("this Docker engine has only {} cores, so the container gets no more", cores / NANOCORES);
    }
    host.nano_cpus = host.nano_cpus.map(|wanted| wanted.min(cores));
    if disk_mb > 0 && has_quotas(engine) {
        host.storage_opt = Some([("size".to_owned(), format!("{disk_mb}m"))].into());
    }
    let mut dropped = Vec::new();
    let supported = [engine.pids_limit, engine.memory_limit, engine.cpu_cfs_quota];
    for ((name, limit), supported) in cgroup_limits(host).into_iter().zip(supported) {
        if supported != Some(false) {
            continue;
        }
        if limit.is_some_and(|limit| limit > 0) {
            dropped.push(name);
        }
        *limit = None;
    }
    dropped
}

/// Drops the limits that the engine's refusal blames, and returns their names.
pub(super) fn relax(host: &mut HostConfig, refusal: &str) -> Vec<&'static str> {
    let refusal = refusal.to_lowercase();
    let blames_disk = refusal.contains("storage-opt") || refusal.contains("quota");
    if blames_disk && host.storage_opt.is_some() {
        host.storage_opt = None;
        return vec!["disk"];
    }
    let mut dropped = Vec::new();
    if refusal.contains("cgroup") {
        for (name, limit) in cgroup_limits(host) {
            if limit.take().is_some() {
                dropped.push(name);
            }
        }
    }
    dropped
}

fn cgroup_limits(host: &mut HostConfig) -> [(&'static str, &mut Option<i64>); 3] {
    [("process", &mut host.pids_limit), ("memory", &mut host.memory), ("CPU", &mut host.nano_cpus)]
}

fn has_quotas(engine: &SystemInfo) -> bool {
    let on_xfs = engine.driver_status.iter().flatten().any(|pair| pair == &["Backing Filesystem", "xfs"]);
    on_xfs || matches!(engine.driver.as_deref(), Some("btrfs" | "zfs"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limited() -> HostConfig {
        HostConfig { pids_limit: Some(256), memory: Some(9), nano_cpus: Some(8_000_000_000), ..HostConfig::default() }
    }

    #[test]
    fn only_what_the_engine_lacks_is_dropped() {
        let mut host = limited();
        let engine =
            SystemInfo { pids_limit: Some(false), ncpu: Some(2), driver: Some("zfs".into()), ..SystemInfo::default() };
        assert_eq!(fit(&mut host, &engine, 100), ["process"]);
        assert_eq!((host.pids_limit, host.memory, host.nano_cpus), (None, Some(9), Some(2_000_000_000)));
        assert_eq!(host.storage_opt.unwrap()["size"], "100m");
    }

    #[test]
    fn a_refusal_drops_limits_once_and_only_if_it_is_about_them() {
        let mut host = limited();
        assert!(relax(&mut host, "port is already allocated").is_empty());
        assert_eq!(relax(&mut host, "unable to apply cgroup configuration"), ["process", "memory", "CPU"]);
        assert!(relax(&mut host, "unable to apply cgroup configuration").is_empty());
    }
}
