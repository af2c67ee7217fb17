//! Finds files that import each other in a circle.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::imports::Imports;
use crate::folders;

/// The files of public types that refer to each other by design: a tool gets a context, which leads to the host, whose
/// registry holds the tool. They count as one unit, so a circle among them alone is allowed.
const ONE_UNIT: [&str; 5] = [
    "registry/src/approval.rs",
    "registry/src/context.rs",
    "registry/src/entry.rs",
    "registry/src/host.rs",
    "registry/src/registry.rs",
];

/// One message for each circle. A file that was named in one circle starts no other.
pub(super) fn faults_of(imports: &Imports) -> Vec<String> {
    let mut reported = BTreeSet::new();
    let mut faults = Vec::new();
    for file in imports.keys() {
        if reported.contains(file) || ONE_UNIT.contains(&name_in_checkout(file).as_str()) {
            continue;
        }
        let Some(circle) = shortest_circle(imports, file) else { continue };
        let names: Vec<String> = circle.iter().map(|file| name_in_checkout(file)).collect();
        faults.push(format!("these files import each other in a circle: {}", names.join(" -> ")));
        reported.extend(circle);
    }
    faults
}

/// The shortest chain of imports that leads from `start` back to it, with `start` at both ends.
fn shortest_circle<'a>(imports: &'a Imports, start: &'a PathBuf) -> Option<Vec<&'a PathBuf>> {
    let mut chains = BTreeMap::from([(start, vec![start])]);
    let mut waiting = VecDeque::from([start]);
    while let Some(file) = waiting.pop_front() {
        for imported in imports.get(file).into_iter().flatten() {
            let mut chain = chains[file].clone();
            chain.push(imported);
            if imported == start {
                return Some(chain);
            }
            if !chains.contains_key(imported) {
                chains.insert(imported, chain);
                waiting.push_back(imported);
            }
        }
    }
    None
}

fn name_in_checkout(file: &Path) -> String {
    file.strip_prefix(folders::root()).unwrap_or(file).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::super::imports::between_files;
    use super::*;

    /// The circles of a crate made of these files, with the temporary folder left out of their names.
    fn circles_in(files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, source) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, source).unwrap();
        }
        let imports = between_files(&folder.path().join("lib.rs")).unwrap();
        let prefix = format!("{}/", folder.path().display());
        let circle_of = |fault: &String| fault.split_once(": ").unwrap().1.replace(&prefix, "");
        faults_of(&imports).iter().map(circle_of).collect()
    }

    #[test]
    fn a_circle_is_found_through_a_re_export_and_a_path_in_a_body() {
        let circles = circles_in(&[
            ("lib.rs", "mod pool; mod shell; pub use shell::Shell;"),
            ("pool.rs", "use crate::{Shell}; pub fn open() {}"),
            ("shell.rs", "pub struct Shell; fn run() { crate::pool::open() }"),
        ]);
        assert_eq!(circles, ["pool.rs -> shell.rs -> pool.rs"]);
    }

    #[test]
    fn a_parent_and_child_that_use_each_other_are_a_circle() {
        let circles = circles_in(&[
            ("lib.rs", "mod jobs;"),
            ("jobs/mod.rs", "mod log; struct Job; fn read() { log::tail() }"),
            ("jobs/log.rs", "use super::Job; pub fn tail() {}"),
        ]);
        assert_eq!(circles, ["jobs/log.rs -> jobs/mod.rs -> jobs/log.rs"]);
    }

    #[test]
    fn declarations_re_exports_and_tests_are_no_imports() {
        let circles = circles_in(&[
            ("lib.rs", "mod pool; mod shell; pub use pool::Pool; pub struct Error;"),
            ("pool.rs", "use crate::Error; use crate::shell::Shell; pub struct Pool;"),
            ("shell.rs", "pub struct Shell; #[cfg(test)] mod tests { use crate::Pool; }"),
        ]);
        assert_eq!(circles, Vec::<String>::new());
    }
}
