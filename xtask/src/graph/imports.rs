//! Reads which file of a crate uses items of which other.
//!
//! A file uses an item if it imports it or names it by a path. Declaring a module, re-exporting an item and test code
//! do not count. A path through a re-export leads to the file that defines the item.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use syn::visit::Visit;

/// For each file, the other files whose items it uses.
pub(super) type Imports = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

/// The segments of a Rust path, such as `["crate", "pool", "Pool"]`.
type Segments = Vec<String>;

/// The modules of a crate, by their path below its root.
type Modules = BTreeMap<Segments, Module>;

/// What one source file says.
#[derive(Default)]
struct Module {
    file: PathBuf,
    /// The modules that it declares and that have files of their own.
    children: Vec<String>,
    /// The path that each imported or re-exported name stands for.
    imported_names: BTreeMap<String, Segments>,
    /// Every path that it uses.
    used_paths: BTreeSet<Segments>,
}

/// Reads the crate whose root is this file.
pub(super) fn between_files(crate_root: &Path) -> Result<Imports> {
    let mut modules = Modules::new();
    let folder = crate_root.parent().context("the crate's root file has no folder")?;
    read_module(crate_root, folder, Vec::new(), &mut modules)?;

    let mut imports = Imports::new();
    for (place, module) in &modules {
        let defining_modules = module.used_paths.iter().filter_map(|path| defining_module(&modules, place, path));
        let other_files = defining_modules.map(|other| other.file.clone()).filter(|file| *file != module.file);
        imports.insert(module.file.clone(), other_files.collect());
    }
    Ok(imports)
}

/// Adds a module and its descendants. `folder` is where its children's files are.
fn read_module(file: &Path, folder: &Path, place: Segments, modules: &mut Modules) -> Result<()> {
    let source = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let syntax = syn::parse_file(&source).with_context(|| format!("cannot parse {}", file.display()))?;
    let mut module = Module { file: file.into(), ..Module::default() };
    module.visit_file(&syntax);

    for child in &module.children {
        let child_folder = folder.join(child);
        let flat_file = child_folder.with_extension("rs");
        let child_file = if flat_file.exists() { flat_file } else { child_folder.join("mod.rs") };
        let mut child_place = place.clone();
        child_place.push(child.clone());
        read_module(&child_file, &child_folder, child_place, modules)?;
    }
    modules.insert(place, module);
    Ok(())
}

/// The module that defines what `path` names, when it is written in the module at `place`.
/// A path into another crate gives the module that wrote or re-exported it.
fn defining_module<'a>(modules: &'a Modules, place: &[String], path: &[String]) -> Option<&'a Module> {
    let module = modules.get(place)?;
    let Some((first, rest)) = path.split_first() else { return Some(module) };
    match first.as_str() {
        "crate" => defining_module(modules, &[], rest),
        "self" => defining_module(modules, place, rest),
        "super" => defining_module(modules, place.split_last()?.1, rest),
        _ if module.children.contains(first) => {
            let mut child_place = place.to_vec();
            child_place.push(first.clone());
            defining_module(modules, &child_place, rest)
        }
        _ => match module.imported_names.get(first) {
            // In `use anyhow::anyhow` the first segment is the crate, not the name that is imported.
            Some(original) if original.first() != Some(first) => {
                defining_module(modules, place, &[original, rest].concat())
            }
            _ => Some(module),
        },
    }
}

/// Each name that a `use` brings in, with the path that it stands for.
fn flatten(tree: &syn::UseTree, prefix: &[String]) -> Vec<(String, Segments)> {
    let extended = |last: &syn::Ident| [prefix, &[last.to_string()]].concat();
    match tree {
        syn::UseTree::Path(step) => flatten(&step.tree, &extended(&step.ident)),
        syn::UseTree::Group(group) => group.items.iter().flat_map(|item| flatten(item, prefix)).collect(),
        syn::UseTree::Name(name) if name.ident == "self" => {
            vec![(prefix.last().cloned().unwrap_or_default(), prefix.to_vec())]
        }
        syn::UseTree::Name(name) => vec![(name.ident.to_string(), extended(&name.ident))],
        syn::UseTree::Rename(renamed) => vec![(renamed.rename.to_string(), extended(&renamed.ident))],
        syn::UseTree::Glob(_) => vec![("*".into(), prefix.to_vec())],
    }
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    let mut conditions = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    conditions.any(|list| {
        let condition = list.tokens.to_string();
        list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all (test"))
    })
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.content.is_none() && !is_for_tests(&item.attrs) {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if is_for_tests(&item.attrs) {
            return;
        }
        let is_re_export = !matches!(item.vis, syn::Visibility::Inherited);
        for (name, path) in flatten(&item.tree, &[]) {
            if !is_re_export {
                self.used_paths.insert(path.clone());
            }
            self.imported_names.insert(name, path);
        }
    }

    /// The path in `pub(super)` names no item.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Segments = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        // A lone word in lower case is most often a variable, which may share its name with a module.
        let may_be_variable = matches!(segments.as_slice(), [word] if word.starts_with(char::is_lowercase));
        if !may_be_variable {
            self.used_paths.insert(segments);
        }
        syn::visit::visit_path(self, path);
    }
}
