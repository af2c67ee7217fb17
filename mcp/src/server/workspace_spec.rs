//! The arguments of `workspace_open`, and how `workspace_list` gives them back.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_registry::WorkspaceSpec;

/// The least that container engines can enforce.
const FEWEST_CPUS: f64 = 0.01;
/// No container starts in less.
const LEAST_MEMORY_MB: u64 = 6;
/// Ten years. A longer time could overflow the clock.
const LONGEST_TTL_SECONDS: f64 = 315_360_000.0;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OpenArgs {
    /// The workspace's name: letters, digits, `.`, `_` and `-`.
    pub workspace: String,
    /// The container image; the server's default if left out.
    image: Option<String>,
    /// The directory that commands start in.
    directory: Option<String>,
    /// A limit on processor cores, which may be a fraction.
    cpus: Option<f64>,
    /// A limit on memory, in MB.
    memory_mb: Option<u64>,
    /// The name or number of the account that commands and file tools use.
    user: Option<String>,
    /// `false` cuts the sandbox off from every network.
    network: Option<bool>,
    /// Variables that every command starts with.
    env: Option<BTreeMap<String, String>>,
    /// Seconds after which the workspace is closed, whatever runs in it.
    ttl_seconds: Option<f64>,
}

impl OpenArgs {
    /// Returns the spec, or says which argument is out of range.
    pub(super) fn into_spec(self) -> Result<WorkspaceSpec, String> {
        let mut spec = WorkspaceSpec::default();
        spec.image = self.image;
        spec.directory = self.directory;
        spec.memory_mb = self.memory_mb;
        spec.user = self.user;
        spec.network = self.network;
        spec.env = self.env.unwrap_or_default();
        if self.memory_mb.is_some_and(|megabytes| megabytes < LEAST_MEMORY_MB) {
            return Err(format!("`memory_mb` must be at least {LEAST_MEMORY_MB}."));
        }
        match self.cpus {
            Some(cpus) if cpus >= FEWEST_CPUS => spec = spec.with_cpus(cpus),
            Some(_) => return Err(format!("`cpus` must be at least {FEWEST_CPUS}.")),
            None => {}
        }
        match self.ttl_seconds {
            Some(seconds) if seconds > 0.0 => {
                spec.ttl = Some(Duration::from_secs_f64(seconds.min(LONGEST_TTL_SECONDS)))
            }
            Some(_) => return Err("`ttl_seconds` must be more than 0. Leave it out for no limit.".into()),
            None => {}
        }
        Ok(spec)
    }
}

/// Adds what a workspace was opened with to its row in a listing. The variables stay out, since they may be secrets.
pub(super) fn describe(spec: &WorkspaceSpec, row: &mut Value) {
    let fields = [
        ("image", json!(spec.image)),
        ("directory", json!(spec.directory)),
        ("cpus", json!(spec.millicpus.map(|millicpus| f64::from(millicpus) / 1_000.0))),
        ("memory_mb", json!(spec.memory_mb)),
        ("user", json!(spec.user)),
        ("network", json!(spec.network)),
    ];
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        row[name] = value;
    }
}
