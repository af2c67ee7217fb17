//! Where things are in the checkout.

use std::path::{Path, PathBuf};

/// The workspace's top folder.
pub(crate) fn root() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.parent().unwrap_or(manifest)
}

/// Cargo's output folder.
pub(crate) fn target() -> PathBuf {
    let chosen = std::env::var_os("CARGO_TARGET_DIR");
    root().join(chosen.unwrap_or_else(|| "target".into()))
}

/// One of the Python scripts that check a server from outside.
pub(crate) fn acceptance_script(name: &str) -> PathBuf {
    root().join("tests/acceptance").join(name)
}
