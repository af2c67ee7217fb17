//! The check of which crate depends on which.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process;

/// What each crate may depend on, besides whatever those may depend on.
const ALLOWED: &[(&str, &[&str])] = &[
    ("protocol", &[]),
    ("registry", &["protocol"]),
    ("toolsets", &["registry"]),
    ("dispatch", &["toolsets"]),
    ("environments", &["registry"]),
    ("fileops", &["environments"]),
    ("codeexec", &["environments"]),
    ("delegate", &["toolsets"]),
    ("mcp", &["toolsets"]),
    ("web", &["registry"]),
    ("toolyard", &["dispatch", "fileops", "codeexec", "delegate", "mcp", "web"]),
    ("tests", &["toolyard"]),
    ("xtask", &[]),
];

/// Dependencies that only a feature may bring in, so that a user of the plain crate does not build them.
const OPTIONAL: &[(&str, &[&str])] = &[
    ("environments", &["toolyard-registry", "bollard", "ssh2", "reqwest"]),
    ("fileops", &["toolyard-registry", "toolyard-environments", "tokio"]),
    ("toolyard", &["toolyard-mcp", "toolyard-web", "toolyard-delegate"]),
];

/// Outside crates that one crate alone may know.
const CONFINED: &[(&str, &str)] =
    &[("rmcp", "mcp"), ("bollard", "environments"), ("ssh2", "environments"), ("rusqlite", "delegate")];

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: &Args) -> Result<ExitCode> {
    let metadata = process::output(process::cargo().args(["metadata", "--no-deps", "--format-version", "1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().context("cargo listed no packages")?;
    let faults: Vec<String> = packages.iter().flat_map(faults_of).collect();
    faults.iter().for_each(|fault| eprintln!("error: {fault}"));
    println!("{} crates checked, {} faults", packages.len(), faults.len());
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn folder_of(package: &str) -> &str {
    package.strip_prefix("toolyard-").unwrap_or(package)
}

fn row<'a>(table: &[(&str, &'a [&'a str])], folder: &str) -> Option<&'a [&'a str]> {
    table.iter().find(|(name, _)| *name == folder).map(|(_, row)| *row)
}

fn reachable(folder: &str) -> BTreeSet<&'static str> {
    let direct = row(ALLOWED, folder).unwrap_or_default();
    direct.iter().flat_map(|next| reachable(next)).chain(direct.iter().copied()).collect()
}

fn faults_of(package: &Value) -> Vec<String> {
    let folder = folder_of(package["name"].as_str().unwrap_or_default());
    if row(ALLOWED, folder).is_none() {
        return vec![format!("{folder} is not in the table in xtask/src/graph.rs")];
    }
    let dependencies = package["dependencies"].as_array().into_iter().flatten();
    let fault = |dependency: &Value| {
        let name = dependency["name"].as_str()?;
        let ours = dependency["path"].is_string();
        let confined = CONFINED.iter().any(|(outside, owner)| *outside == name && *owner != folder);
        if confined || (ours && !reachable(folder).contains(folder_of(name))) {
            return Some(format!("{folder} may not depend on {name}"));
        }
        let must_be_optional = row(OPTIONAL, folder)?.contains(&name);
        (must_be_optional && dependency["optional"] != true)
            .then(|| format!("{folder} may need {name} only for a feature"))
    };
    dependencies.filter(|dependency| dependency["kind"] != "dev").filter_map(fault).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_rule_can_fail() {
        let dependencies = json!([
            {"name": "toolyard-protocol", "path": "p"},
            {"name": "toolyard-dispatch", "path": "p"},
            {"name": "toolyard-registry", "path": "p", "optional": false},
            {"name": "rmcp"},
        ]);
        let wanted = [
            "fileops may not depend on toolyard-dispatch",
            "fileops may need toolyard-registry only for a feature",
            "fileops may not depend on rmcp",
        ];
        assert_eq!(faults_of(&json!({"name": "toolyard-fileops", "dependencies": dependencies})), wanted);
        assert_eq!(faults_of(&json!({"name": "toolyard-new"})).len(), 1);
    }
}
