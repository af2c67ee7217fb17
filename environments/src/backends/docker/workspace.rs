//! What a workspace asks of its container. Unlike a setting, none of it is ever dropped to make the container start.

use bollard::models::SystemInfo;
use serde_json::{Value, json};

use crate::{Error, ErrorKind, SandboxSpec, Settings};

/// The engine counts processor time in these parts of a core.
pub(super) const NANOCORES: i64 = 1_000_000_000;

/// Refuses a spec that asks for more than the operator's settings allow.
pub(super) fn check(settings: &Settings, configured: &Value, spec: &SandboxSpec) -> Result<(), Error> {
    let refusal = if spec.network == Some(true) && configured["HostConfig"]["NetworkMode"] == "none" {
        "The Docker settings turn the network off, so a workspace cannot have one. Leave `network` out."
    } else if spec.user.is_some() && settings.docker_run_as_host_user {
        "TERMINAL_DOCKER_RUN_AS_HOST_USER fixes the user, so a workspace cannot choose one. Leave `user` out."
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Unsupported, refusal))
}

/// Writes the spec's limits over those of the settings, and returns their names as `limits` has them.
pub(super) fn apply(spec: &SandboxSpec, request: &mut Value) -> Vec<&'static str> {
    let mut required = Vec::new();
    let host = &mut request["HostConfig"];
    if let Some(millicpus) = spec.millicpus {
        // To the engine, 0 would mean no limit.
        host["NanoCpus"] = json!(i64::from(millicpus.max(1)) * 1_000_000);
        required.push("CPU");
    }
    if let Some(megabytes) = spec.memory_mb {
        host["Memory"] = json!(i64::try_from(megabytes.max(1).saturating_mul(1 << 20)).unwrap_or(i64::MAX));
        // The engine would otherwise allow as much again in swap.
        host["MemorySwap"] = host["Memory"].clone();
        required.push("memory");
    }
    if spec.network == Some(false) {
        host["NetworkMode"] = "none".into();
    }
    // The label changes the container's name, so that one which was made without a limit is not taken for this.
    if !required.is_empty() {
        request["Labels"]["toolyard.required-limits"] = required.join(",").into();
    }
    required
}

/// Fails if a required limit is more than the engine's machine has, since the task would get less than it asked for.
pub(super) fn check_size(required: &[&str], request: &Value, engine: &SystemInfo) -> Result<(), Error> {
    let asked = |limit: &str, field: &str| request["HostConfig"][field].as_i64().filter(|_| required.contains(&limit));
    let exceeded = |asked: Option<i64>, available: Option<i64>| available.filter(|has| *has > 0 && asked > Some(*has));
    let nanocores = engine.ncpu.map(|cores| cores.saturating_mul(NANOCORES));
    let refusal = if let Some(nanocores) = exceeded(asked("CPU", "NanoCpus"), nanocores) {
        format!("This Docker engine has only {} cores. Ask for no more `cpus` than that.", nanocores / NANOCORES)
    } else if let Some(bytes) = exceeded(asked("memory", "Memory"), engine.mem_total) {
        format!("This Docker engine has only {} MB of memory. Ask for no more `memory_mb` than that.", bytes >> 20)
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Unsupported, refusal))
}

/// Fails if one of the limits that the engine cannot enforce is required.
pub(super) fn check_enforced(required: &[&str], unenforced: &[&str]) -> Result<(), Error> {
    let Some(limit) = required.iter().find(|limit| unenforced.contains(limit)) else { return Ok(()) };
    let message = format!("This Docker engine cannot enforce a {limit} limit, so the workspace was not opened.");
    Err(Error::new(ErrorKind::Unsupported, message))
}
