//! Building the test binaries of `tests/`.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Artifact, Message, TargetKind};

use crate::{folders, process};

/// What cargo built.
pub(crate) struct Built(Vec<Artifact>);

/// Builds these test binaries as `cargo test --workspace` would, so that neither rebuilds after the other.
pub(crate) fn build(suites: &[&str]) -> Result<Built> {
    let mut cargo = process::cargo();
    cargo.args(["build", "--workspace", "--message-format=json-render-diagnostics"]);
    for suite in suites {
        cargo.args(["--test", suite]);
    }
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "the tests do not build");

    // Another crate may have a test binary of the same name.
    let tests_manifest = folders::root().join("tests/Cargo.toml");
    let mut artifacts = Vec::new();
    for message in Message::parse_stream(output.stdout.as_slice()) {
        if let Message::CompilerArtifact(artifact) = message?
            && artifact.manifest_path == tests_manifest
        {
            artifacts.push(artifact);
        }
    }
    Ok(Built(artifacts))
}

impl Built {
    pub(crate) fn test(&self, suite: &str) -> Result<&Path> {
        self.executable(TargetKind::Test, suite)
    }

    /// The `toolyard` program, under the name that the tests give it.
    pub(crate) fn program(&self) -> Result<&Path> {
        self.executable(TargetKind::Bin, "toolyard-under-test")
    }

    fn executable(&self, kind: TargetKind, name: &str) -> Result<&Path> {
        let is_wanted = |artifact: &&Artifact| artifact.target.name == name && artifact.target.kind.contains(&kind);
        let path = self.0.iter().filter(is_wanted).find_map(|artifact| artifact.executable.as_ref());
        Ok(path.with_context(|| format!("cargo built no `{name}`"))?.as_std_path())
    }
}
