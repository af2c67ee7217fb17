//! The rules of which crate may depend on which.

use std::collections::BTreeSet;

use cargo_metadata::DependencyKind;

/// What each crate may depend on, besides whatever those may depend on.
const ALLOWED: &[(&str, &[&str])] = &[
    ("protocol", &[]),
    ("registry", &["protocol"]),
    ("toolsets", &["registry"]),
    ("dispatch", &["toolsets"]),
    ("environments", &["registry"]),
    ("fileops", &["environments"]),
    ("history", &["dispatch", "fileops"]),
    ("codeexec", &["environments"]),
    ("delegate", &["toolsets"]),
    ("mcp", &["toolsets"]),
    ("web", &["registry", "fileops"]),
    ("toolyard", &["dispatch", "history", "codeexec", "delegate", "mcp", "web"]),
    ("tests", &["toolyard"]),
    ("xtask", &[]),
];

/// Dependencies that only a feature may bring in, so that a user of the plain crate does not build them.
const OPTIONAL: &[(&str, &[&str])] = &[
    ("environments", &["toolyard-registry", "bollard", "ssh2", "kube", "reqwest"]),
    ("fileops", &["toolyard-registry", "toolyard-environments", "tokio"]),
    ("toolyard", &["toolyard-mcp", "toolyard-web", "toolyard-delegate"]),
];

/// Outside crates that one crate alone may know.
const CONFINED: &[(&str, &str)] =
    &[("rmcp", "mcp"), ("bollard", "environments"), ("ssh2", "environments"), ("kube", "environments")];

/// What the rules need to know of a dependency.
pub(super) struct Dependency<'a> {
    name: &'a str,
    is_ours: bool,
    is_optional: bool,
}

impl<'a> Dependency<'a> {
    /// Gives nothing for a dependency of the tests, which no rule restricts.
    pub(super) fn of_product(declared: &'a cargo_metadata::Dependency) -> Option<Self> {
        if declared.kind == DependencyKind::Development {
            return None;
        }
        Some(Self { name: &declared.name, is_ours: declared.path.is_some(), is_optional: declared.optional })
    }
}

/// One message for each rule that the package breaks.
pub(super) fn faults_of(package: &str, dependencies: &[Dependency]) -> Vec<String> {
    let folder = folder_of(package);
    if row(ALLOWED, folder).is_none() {
        return vec![format!("{folder} is not in the table in xtask/src/graph/crates.rs")];
    }
    dependencies.iter().filter_map(|dependency| fault_of(folder, dependency)).collect()
}

fn fault_of(folder: &str, dependency: &Dependency) -> Option<String> {
    let name = dependency.name;
    let belongs_elsewhere = CONFINED.iter().any(|(outside, owner)| *outside == name && *owner != folder);
    let is_out_of_reach = dependency.is_ours && !reachable(folder).contains(folder_of(name));
    if belongs_elsewhere || is_out_of_reach {
        return Some(format!("{folder} may not depend on {name}"));
    }
    let must_be_optional = row(OPTIONAL, folder).unwrap_or_default().contains(&name);
    if must_be_optional && !dependency.is_optional {
        return Some(format!("{folder} may need {name} only for a feature"));
    }
    None
}

fn folder_of(package: &str) -> &str {
    package.strip_prefix("toolyard-").unwrap_or(package)
}

fn row<'a>(table: &[(&str, &'a [&'a str])], folder: &str) -> Option<&'a [&'a str]> {
    table.iter().find(|(name, _)| *name == folder).map(|(_, row)| *row)
}

/// Every folder that this one may depend on, directly or through others.
fn reachable(folder: &str) -> BTreeSet<&'static str> {
    let mut found = BTreeSet::new();
    for direct in row(ALLOWED, folder).unwrap_or_default() {
        found.insert(*direct);
        found.extend(reachable(direct));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_can_fail() {
        let ours = |name| Dependency { name, is_ours: true, is_optional: false };
        let dependencies = [
            ours("toolyard-protocol"),
            ours("toolyard-dispatch"),
            ours("toolyard-registry"),
            Dependency { name: "rmcp", is_ours: false, is_optional: false },
        ];
        let wanted = [
            "fileops may not depend on toolyard-dispatch",
            "fileops may need toolyard-registry only for a feature",
            "fileops may not depend on rmcp",
        ];
        assert_eq!(faults_of("toolyard-fileops", &dependencies), wanted);
        assert_eq!(faults_of("toolyard-new", &[]).len(), 1);
    }
}
