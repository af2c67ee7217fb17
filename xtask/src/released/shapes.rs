//! Facts about the items that cannot grow without breaking a program.
//!
//! A program may match every variant of an exhaustive enum, build a struct whose fields are all public, and implement
//! a trait. So each of these gets one fact that lists all its variants, fields or required items.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind, VariantKind};

/// The facts of the crate that this rustdoc JSON file describes.
pub(super) fn facts_of(description: &Path) -> Result<BTreeSet<String>> {
    let described: Crate = serde_json::from_slice(&std::fs::read(description)?)?;
    let own_items = described.index.values().filter(|item| item.crate_id == 0);
    Ok(own_items.filter_map(|item| fact_of(&described, item)).collect())
}

fn fact_of(described: &Crate, item: &Item) -> Option<String> {
    if item.attrs.contains(&Attribute::NonExhaustive) {
        return None;
    }
    let name = item.name.as_deref()?;
    match &item.inner {
        ItemEnum::Enum(details) => Some(format!("whole enum {name}: {}", names(described, &details.variants))),
        ItemEnum::Variant(details) => match &details.kind {
            VariantKind::Struct { fields, .. } => Some(format!("whole variant {name}: {}", names(described, fields))),
            VariantKind::Plain | VariantKind::Tuple(_) => None,
        },
        ItemEnum::Struct(details) => match &details.kind {
            StructKind::Plain { fields, has_stripped_fields: false } => {
                Some(format!("whole struct {name}: {}", names(described, fields)))
            }
            _ => None,
        },
        ItemEnum::Trait(details) => {
            let required: Vec<Id> = details.items.iter().copied().filter(|id| is_required(described, id)).collect();
            let kind = if details.is_dyn_compatible { "dyn trait" } else { "trait" };
            Some(format!("whole {kind} {name} requires: [{}]", names(described, &required)))
        }
        _ => None,
    }
}

/// Whether whoever implements the trait has to supply this item.
fn is_required(described: &Crate, id: &Id) -> bool {
    match described.index.get(id).map(|item| &item.inner) {
        Some(ItemEnum::Function(function)) => !function.has_body,
        Some(ItemEnum::AssocConst { value, .. }) => value.is_none(),
        Some(ItemEnum::AssocType { type_, .. }) => type_.is_none(),
        _ => false,
    }
}

/// The names of these items in alphabetical order, since their order in the source is free to change.
fn names(described: &Crate, ids: &[Id]) -> String {
    let mut names: Vec<&str> = ids.iter().filter_map(|id| described.index.get(id)?.name.as_deref()).collect();
    names.sort_unstable();
    names.join(", ")
}
