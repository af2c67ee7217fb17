//! Building the test binaries of `tests/`.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process;

/// Cargo's messages about what it built.
pub(crate) struct Built(Vec<Value>);

/// Builds what `cargo test --workspace` would, so that neither rebuilds after the other.
pub(crate) fn build(suites: &[&str]) -> Result<Built> {
    let mut cargo = process::cargo();
    cargo.args(["build", "--workspace", "--message-format=json-render-diagnostics"]);
    cargo.args(suites.iter().flat_map(|suite| ["--test", suite]));
    let built = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(built.status.success(), "the tests do not build");
    Ok(Built(serde_json::Deserializer::from_slice(&built.stdout).into_iter().map_while(Result::ok).collect()))
}

impl Built {
    pub(crate) fn test(&self, suite: &str) -> Result<&Path> {
        self.executable("test", suite)
    }

    /// The `toolyard` program, under the name that the tests give it.
    pub(crate) fn program(&self) -> Result<&Path> {
        self.executable("bin", "toolyard-under-test")
    }

    fn executable(&self, kind: &str, name: &str) -> Result<&Path> {
        let wanted = |message: &&Value| message["target"]["kind"][0] == kind && message["target"]["name"] == name;
        let path = self.0.iter().filter(wanted).find_map(|message| message["executable"].as_str());
        path.map(Path::new).with_context(|| format!("cargo built no `{name}`"))
    }
}
