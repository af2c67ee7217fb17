//! What a workspace asks of its container. Unlike a setting, none of it is ever dropped to make the container start.

use serde_json::{Value, json};

use crate::{Error, ErrorKind, SandboxSpec, Settings};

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

/// Fails if one of the limits that the engine cannot enforce is required.
pub(super) fn check_enforced(required: &[&str], unenforced: &[&str]) -> Result<(), Error> {
    let Some(limit) = required.iter().find(|limit| unenforced.contains(limit)) else { return Ok(()) };
    let message = format!("This Docker engine cannot enforce a {limit} limit, so the workspace was not opened.");
    Err(Error::new(ErrorKind::Unsupported, message))
}
