//! The checks of what may depend on what: among crates, and among the files of one crate.

mod crates;
mod cycles;
mod imports;

use std::process::ExitCode;

use anyhow::Result;

use crate::process;

pub(crate) fn run() -> Result<ExitCode> {
    let packages = process::workspace_packages()?;
    let mut faults = Vec::new();
    for package in &packages {
        let dependencies: Vec<_> = package.dependencies.iter().filter_map(crates::Dependency::of_product).collect();
        faults.extend(crates::faults_of(&package.name, &dependencies));

        // A crate's first target is its library, or its program if it has no library.
        if let Some(target) = package.targets.first() {
            let imports = imports::between_files(target.src_path.as_std_path())?;
            faults.extend(cycles::faults_of(&imports));
        }
    }
    for fault in &faults {
        eprintln!("error: {fault}");
    }
    println!("{} crates checked, {} faults", packages.len(), faults.len());
    Ok(process::verdict(faults.is_empty()))
}
