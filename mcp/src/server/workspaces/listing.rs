//! What `workspace_list` and the metrics say about a server's workspaces.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use toolyard_registry::SandboxState;

use super::{Change, Key, Workspace, Workspaces};
use crate::server::workspace_spec::describe;

impl Workspaces {
    /// How many workspaces count towards the limit.
    pub(in crate::server) fn count(&self) -> usize {
        let table = self.table.lock();
        table.open.len() + table.changing.len()
    }

    /// Describes the named workspaces of one token, in the order of their names.
    pub(in crate::server) fn list(&self, token: usize) -> Vec<Value> {
        let opened = self.context.host().workspaces().into_iter();
        let sandboxes: HashMap<String, SandboxState> = opened.map(|info| (info.task, info.sandbox)).collect();
        let name_of = |key: &Key| match key {
            Key::Named { token: owner, name } if *owner == token => Some(name.clone()),
            _ => None,
        };
        let table = self.table.lock();
        let mut rows = BTreeMap::new();
        for (key, workspace) in &table.open {
            let Some(name) = name_of(key) else { continue };
            rows.insert(name.clone(), row_of(&name, workspace, &sandboxes));
        }
        for (key, change) in &table.changing {
            let Some(name) = name_of(key) else { continue };
            let state = if *change == Change::Opening { "opening" } else { "closing" };
            rows.insert(name.clone(), json!({"workspace": name, "state": state}));
        }
        rows.into_values().collect()
    }
}

fn row_of(name: &str, workspace: &Workspace, sandboxes: &HashMap<String, SandboxState>) -> Value {
    let age = workspace.opened.elapsed();
    let mut row = json!({
        "workspace": name,
        "state": "open",
        "sandbox": "shared",
        "calls": workspace.calls.len(),
        "age_seconds": age.as_secs(),
    });
    if let Some(spec) = &workspace.sandbox {
        row["sandbox"] =
            sandboxes.get(workspace.context.agent().task()).copied().unwrap_or_default().to_string().into();
        if let Some(ttl) = spec.ttl {
            row["expires_in_seconds"] = ttl.saturating_sub(age).as_secs().into();
        }
        describe(spec, &mut row);
    }
    row
}
