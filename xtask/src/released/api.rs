//! The public items and Cargo features of each published crate, as facts.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Package;
use regex::{Captures, Regex};

use super::shapes;
use crate::{folders, process};

/// Makes rustdoc describe a crate as JSON.
pub(super) const JSON_FLAGS: &str = "-Z unstable-options --output-format json";

/// Traits that the compiler implements and that a stable program cannot name.
const UNSTABLE_TRAITS: [&str; 3] = ["Freeze", "StructuralPartialEq", "UnsafeUnpin"];

/// A rustdoc that accepts [`JSON_FLAGS`] on a stable toolchain.
pub(super) fn rustdoc_wrapper() -> PathBuf {
    folders::root().join("xtask/unstable-rustdoc.sh")
}

pub(super) fn facts_by_crate() -> Result<BTreeMap<String, BTreeSet<String>>> {
    let mut cargo = process::cargo();
    cargo.args(["doc", "--quiet", "--workspace", "--lib", "--no-deps", "--locked"]);
    cargo.env("RUSTDOC", rustdoc_wrapper()).env("RUSTDOCFLAGS", JSON_FLAGS);
    ensure!(process::foreground(&mut cargo)?.success(), "rustdoc could not describe the crates");

    let mut crates = BTreeMap::new();
    for package in process::workspace_packages()? {
        let is_published = package.publish.is_none();
        if is_published {
            let description = folders::target().join(format!("doc/{}.json", package.name.replace('-', "_")));
            let mut facts = facts_of(&description)?;
            facts.extend(feature_facts(&package));
            crates.insert(package.name.to_string(), facts);
        }
    }
    Ok(crates)
}

/// The facts of the crate that this rustdoc JSON file describes.
pub(super) fn facts_of(description: &Path) -> Result<BTreeSet<String>> {
    let listing = public_api::Builder::from_rustdoc_json(description).omit_blanket_impls(true).build();
    let listing = listing.with_context(|| {
        format!("cannot read {}; `public-api` has to match this toolchain's rustdoc", description.display())
    })?;

    let mut trait_impls = HashSet::new();
    for item in listing.items() {
        let text = item.to_string();
        if text.starts_with("impl") && text.contains(" for ") {
            trait_impls.insert(item.id());
        }
    }

    let qualified_type = Regex::new(r"\b([a-z_0-9]+)::(?:[a-z_0-9]+::)*([A-Z]\w*)")?;
    let private_tuple_fields = Regex::new(r"(?<struct>pub struct .*)\(_(, _)*\)$")?;
    let mut facts = shapes::facts_of(description)?;
    for item in listing.items() {
        let item_text = item.to_string();
        let item_text = private_tuple_fields.replace(&item_text, "$struct");
        let fact = shorten_types(&item_text, &qualified_type);
        // The trait decides the signatures of its methods, so the `impl` line says it all.
        let implements_method =
            fact.starts_with("pub fn") && item.parent_id().is_some_and(|id| trait_impls.contains(&id));
        if !implements_method && is_promise(&fact) {
            facts.insert(fact);
        }
    }
    Ok(facts)
}

/// That a type lacks a trait is no promise, and neither is a trait that no program can name.
fn is_promise(fact: &str) -> bool {
    let Some((implemented, _)) = fact.split_once(" for ") else { return true };
    let trait_name = implemented.rsplit(' ').next().unwrap_or_default();
    !trait_name.starts_with('!') && !UNSTABLE_TRAITS.contains(&trait_name)
}

/// Reduces each type in a signature to its crate and name, since rustdoc spells out private modules, which may move.
/// The item's own path, which comes first, is the promise and stays whole.
fn shorten_types(item: &str, qualified_type: &Regex) -> String {
    let own_path_end = match item.find("::") {
        Some(_) if item.starts_with("impl") => 0,
        Some(start) => item[start..].find(['(', '<', ' ']).map_or(item.len(), |length| start + length),
        None => item.len(),
    };
    let (own_path, signature) = item.split_at(own_path_end);
    let signature = qualified_type.replace_all(signature, |found: &Captures| match &found[1] {
        "alloc" | "core" | "std" => found[2].to_owned(),
        crate_name => format!("{crate_name}::{}", &found[2]),
    });
    format!("{own_path}{signature}")
}

/// Each feature, and each other feature of the crate that it turns on.
fn feature_facts(package: &Package) -> Vec<String> {
    let mut facts = Vec::new();
    for (feature, enabled) in &package.features {
        facts.push(format!("feature {feature}"));
        for other in enabled.iter().filter(|other| package.features.contains_key(*other)) {
            facts.push(format!("feature {feature} enables {other}"));
        }
    }
    facts
}
