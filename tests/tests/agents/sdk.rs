//! The official `openai` and `anthropic` packages, in one Python process that all the tests share.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolyard_tests::{find_venv, repository, venv};

use crate::wire::{Format, Reply};

/// Whether the packages are there. If not, the test has said that it is skipped.
pub(crate) fn is_installed() -> bool {
    venv("providers").is_some()
}

/// What a server adds to the reply in a script.
#[derive(Serialize)]
pub(crate) struct Particulars {
    pub(crate) serial: usize,
    pub(crate) input_tokens: usize,
    pub(crate) signature: Option<String>,
    pub(crate) built_in: Vec<Value>,
}

#[derive(Deserialize)]
pub(crate) struct Built {
    pub(crate) body: Value,
    pub(crate) events: Vec<Value>,
}

pub(crate) async fn check(format: Format, request: Value) -> Result<()> {
    match ask(json!({"format": format, "check": request})).await {
        Value::Null => Ok(()),
        fault => bail!("the SDK's types refuse {fault}"),
    }
}

pub(crate) async fn build(format: Format, reply: &Reply, particulars: &Particulars) -> Built {
    let mut fields = json!(reply);
    fields.as_object_mut().unwrap().append(json!(particulars).as_object_mut().unwrap());
    serde_json::from_value(ask(json!({"format": format, "build": fields})).await).unwrap()
}

/// The process ends with the tests, when its stdin closes.
struct Python {
    process: Child,
    output: BufReader<ChildStdout>,
}

static PYTHON: LazyLock<Mutex<Python>> = LazyLock::new(|| {
    let mut command = Command::new(find_venv("providers").unwrap().join("python"));
    command.arg(repository().join("tests/tests/agents/sdk/main.py"));
    command.env("PYTHONPYCACHEPREFIX", repository().join("target/pycache"));
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let output = BufReader::new(process.stdout.take().unwrap());
    Mutex::new(Python { process, output })
});

async fn ask(order: Value) -> Value {
    let asking = tokio::task::spawn_blocking(move || {
        let mut python = PYTHON.lock().unwrap();
        python.process.stdin.as_mut().unwrap().write_all(format!("{order}\n").as_bytes()).unwrap();
        let mut answer = String::new();
        python.output.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).expect("Python has failed; its traceback is on stderr")
    });
    asking.await.unwrap()
}

/// Waits until the packages are loaded, which takes seconds that must not count against a test's own deadlines.
pub(crate) async fn warm_up(format: Format) {
    assert!(check(format, json!({"no_such_field": 1})).await.is_err());
}
