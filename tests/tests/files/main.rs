//! The file tools in a whole runtime. Tests that use [`Desk::new`] run on the backend that `TERMINAL_*` selects.
#![cfg(test)]

mod agents;
mod bytes;
mod denied;
mod documents;
mod engine;
mod names;
mod plain_text;
mod provider_tools;
mod reading;
mod secrets;
mod transport;
mod writing;

use base64::prelude::*;
use serde_json::{Value, json};
use toolyard::Runtime;
use toolyard::environments::quote;
use toolyard_tests::{Scratch, process_variables};

/// A runtime whose shell stands in a folder of its own.
struct Desk {
    runtime: Runtime,
    folder: String,
    scratch: Scratch,
}

impl Desk {
    async fn new() -> Self {
        Self::with_variables(&[]).await
    }

    async fn with_variables(extra: &[(&str, &str)]) -> Self {
        let scratch = Scratch::new().unwrap();
        let has_fixture = std::env::var_os("TOOLYARD_TEST_BACKEND").is_some();
        let mut variables = if has_fixture { process_variables() } else { scratch.variables().clone() };
        variables.extend(extra.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        Self::of(Runtime::builder().variables(variables).build().await.unwrap(), scratch).await
    }

    async fn local(scratch: Scratch) -> Self {
        Self::of(scratch.builder().build().await.unwrap(), scratch).await
    }

    async fn of(runtime: Runtime, scratch: Scratch) -> Self {
        let folder = toolyard_tests::shell(&runtime, r#"cd "$(mktemp -d /tmp/files.XXXXXX)" && pwd -P"#).await.unwrap();
        assert!(folder.contains("/files."), "mktemp gave {folder}");
        Self { runtime, folder, scratch }
    }

    async fn shell(&self, command: &str) -> String {
        toolyard_tests::shell(&self.runtime, command).await.unwrap()
    }

    async fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        self.shell(&format!("printf %s '{}' | base64 -d > {}", BASE64_STANDARD.encode(bytes), quote(path))).await;
    }

    async fn bytes(&self, path: &str) -> Vec<u8> {
        BASE64_STANDARD.decode(self.shell(&format!("base64 < {}", quote(path))).await.replace('\n', "")).unwrap()
    }

    /// Every name in the folder, hidden ones too, and every line of its files.
    async fn tree(&self) -> String {
        self.shell("{ find . | sort; find . -type f | sort | xargs grep -H ''; } | tr '\\n' ' '").await
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.runtime.call(tool, arguments).await.value
    }

    async fn read(&self, path: &str) -> Value {
        self.call("read_file", json!({ "path": path })).await
    }

    async fn write(&self, path: &str, content: &str) -> Value {
        self.call("write_file", json!({"path": path, "content": content})).await
    }

    async fn replace(&self, path: &str, old: &str, new: &str) -> Value {
        self.call("patch", json!({"path": path, "old_string": old, "new_string": new})).await
    }

    async fn patch(&self, lines: &[&str]) -> Value {
        self.call("patch", json!({"mode": "patch", "patch": lines.join("\n")})).await
    }

    async fn finish(self) {
        self.shell(&format!("cd /; find {} -delete", quote(&self.folder))).await;
        self.runtime.shutdown().await;
    }
}

#[track_caller]
fn ok(result: Value) -> Value {
    assert!(result["error"].is_null(), "{result}");
    result
}

#[track_caller]
fn fails(result: Value, cause: &str) -> Value {
    assert!(result["error"].as_str().is_some_and(|error| error.contains(cause)), "no error with `{cause}`: {result}");
    result
}
