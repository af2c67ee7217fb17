//! Runs one case in a runtime and a folder of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use futures_util::future::try_join_all;
use libtest_mimic::Completion;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolyard::Runtime;
use toolyard::environments::{Pool, quote};
use toolyard_tests::{process_variables, shell, strict};

use crate::case::{Case, Content, from_hex};
use crate::expect::{Expect, text_of};

const CHUNK_BYTES: usize = 48_000;

/// The values that steps may use as `{{name}}`.
type Names = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolStep {
    tool: String,
    args: Value,
    #[serde(default)]
    expect: Expect,
    #[serde(default)]
    save: Names,
}

pub(crate) async fn run(case: &Case) -> Result<Completion> {
    let home = tempfile::tempdir()?;
    let mut variables = process_variables();
    // Under a backend fixture the cases share its home, and with it one sandbox.
    if !variables.contains_key("TOOLYARD_TEST_BACKEND") {
        variables.retain(|name, _| !name.starts_with("TOOLYARD_"));
        variables.insert("TOOLYARD_HOME".into(), home.path().display().to_string());
    }
    variables.extend(case.env.clone());
    let runtime = Runtime::builder().variables(variables).build().await?;
    let outcome = run_if_possible(&runtime, case).await;
    runtime.shutdown().await;
    outcome
}

async fn run_if_possible(runtime: &Runtime, case: &Case) -> Result<Completion> {
    let pool: Pool = runtime.host().service().context("the runtime has no pool")?;
    if let Some(reason) = case.unmet_capability(pool.capabilities()) {
        return Ok(Completion::ignored_with(reason));
    }
    for program in case.programs() {
        if shell(runtime, &format!("command -v {program} || true")).await?.is_empty() {
            ensure!(!strict(), "TOOLYARD_TEST_STRICT=1, and the backend lacks {program}");
            return Ok(Completion::ignored_with(format!("the backend lacks {program}")));
        }
    }
    let folder = &shell(runtime, r#"cd "$(mktemp -d /tmp/case.XXXXXX)" && pwd -P"#).await.context("set-up")?;
    // The folder is deleted afterwards, so it has to be the one that was just made.
    let folder_name = folder.rsplit('/').next().unwrap_or_default();
    ensure!(folder_name.starts_with("case."), "mktemp gave {folder:?}");
    let outcome = run_in(runtime, case, folder).await;
    runtime.call("terminal", json!({"command": format!("cd /; find {} -delete", quote(folder))})).await;
    outcome.map(|()| Completion::Completed)
}

async fn run_in(runtime: &Runtime, case: &Case, folder: &str) -> Result<()> {
    for (name, content) in &case.files {
        let bytes = Content::deserialize(content)?.bytes()?;
        put_file(runtime, &format!("{folder}/{name}"), &bytes).await.context("set-up")?;
    }
    let mut names = Names::from([("dir".into(), folder.into())]);
    for (index, step) in case.steps.iter().enumerate() {
        let saved = run_step(runtime, step, &names).await.with_context(|| format!("step {}", index + 1))?;
        names.extend(saved);
    }
    for (name, content) in &case.files_after {
        let checked = check_file(runtime, &format!("{folder}/{name}"), content.as_ref()).await;
        checked.with_context(|| format!("afterwards, {name}"))?;
    }
    Ok(())
}

/// Returns what the step saves for later ones.
async fn run_step(runtime: &Runtime, step: &Value, names: &Names) -> Result<Names> {
    if let Some(steps) = step["parallel"].as_array() {
        let saved = try_join_all(steps.iter().map(|step| Box::pin(run_step(runtime, step, names)))).await?;
        return Ok(saved.into_iter().flatten().collect());
    }
    let step = fill(step, names);
    if let Some(seconds) = step["sleep"].as_f64() {
        tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
    } else if let Some(command) = step["setup"].as_str() {
        shell(runtime, command).await?;
    } else {
        return call_tool(runtime, serde_json::from_value(step)?).await;
    }
    Ok(Names::new())
}

async fn call_tool(runtime: &Runtime, step: ToolStep) -> Result<Names> {
    let call = runtime.call(&step.tool, step.args);
    let result = tokio::time::timeout(step.expect.patience(), call).await.context("no answer")?.value;
    step.expect.check(&result)?;
    Ok(step.save.into_iter().map(|(name, path)| (name, text_of(&result, &path).trim().into())).collect())
}

/// Replaces each `{{name}}` in the strings of a step.
fn fill(value: &Value, names: &Names) -> Value {
    match value {
        Value::String(text) => names
            .iter()
            .fold(text.clone(), |text, (name, value)| text.replace(&format!("{{{{{name}}}}}"), value))
            .into(),
        Value::Array(items) => items.iter().map(|item| fill(item, names)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), fill(field, names))).collect(),
        _ => value.clone(),
    }
}

/// Files go through the terminal tool, so that they land on any backend.
async fn put_file(runtime: &Runtime, path: &str, content: &[u8]) -> Result<()> {
    let parent = quote(path.rsplit_once('/').map_or(".", |(parent, _)| parent));
    let target = quote(path);
    shell(runtime, &format!("mkdir -p {parent} && : > {target}")).await?;
    for chunk in content.chunks(CHUNK_BYTES) {
        shell(runtime, &format!("printf %s '{}' | base64 -d >> {target}", BASE64_STANDARD.encode(chunk))).await?;
    }
    Ok(())
}

async fn check_file(runtime: &Runtime, path: &str, wanted: Option<&Content>) -> Result<()> {
    let source = quote(path);
    let digest =
        shell(runtime, &format!("if [ -f {source} ]; then sha256sum < {source}; else echo absent; fi")).await?;
    let wanted = match wanted {
        Some(content) => Sha256::digest(content.bytes()?).iter().map(|byte| format!("{byte:02x}")).collect(),
        None => "absent".to_owned(),
    };
    if digest.starts_with(&wanted) {
        return Ok(());
    }
    ensure!(digest != "absent", "it is absent");
    let found = from_hex(&shell(runtime, &format!("head -c 300 {source} | od -An -v -tx1")).await?)?;
    bail!("it holds \"{}\"", found.escape_ascii())
}
