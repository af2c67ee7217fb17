//! What the record adds to a call, beside the time that starting one `bash` takes in the same run.
//! Fails if it is more than a tenth of that.

use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use toolyard_dispatch::Dispatcher;
use toolyard_history::record::{Record, number_calls};
use toolyard_protocol::tool_result;
use toolyard_registry::{BoxError, CallContext, Entry, Host, Schema};

const CALLS: usize = 2_000;
const SHELLS: usize = 200;
const MAX_SHARE_OF_A_SHELL: f64 = 0.1;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, BoxError> {
    let home = tempfile::tempdir()?;
    let plain_host = Host::new(home.path(), Default::default());
    let plain = median_call(plain_host, None).await?;

    let recorded_host = Host::new(home.path(), Default::default());
    number_calls(&recorded_host, 0);
    let recorded = median_call(recorded_host, Some(Record::new(home.path(), None))).await?;

    let shell = median_shell()?;
    let added = recorded.saturating_sub(plain);
    let share = added.div_duration_f64(shell);
    println!(
        "The record adds {added:.1?} to a call, which is {share:.3} of the {shell:.1?} that `bash -c true` takes."
    );
    Ok(if share <= MAX_SHARE_OF_A_SHELL || cfg!(debug_assertions) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Times a tool that returns 2 KB of output and does nothing else.
async fn median_call(host: Host, record: Option<Record>) -> Result<Duration, BoxError> {
    let schema = Schema::new("Prints.", json!({"type": "object", "properties": {"command": {"type": "string"}}}));
    let handler = |_, _| async { Ok(tool_result(json!({"output": "line\n".repeat(400), "exit_code": 0}))) };
    host.registry().register(Entry::untyped("print", "bench", schema, handler))?;
    let mut dispatcher = Dispatcher::for_registry(Arc::clone(host.registry()));
    if let Some(record) = record {
        dispatcher = dispatcher.with_observer(Arc::new(record));
    }
    let context = CallContext::new(Arc::new(host), Arc::new(dispatcher));
    let mut times = Vec::new();
    for _ in 0..CALLS {
        let started = Instant::now();
        let output = context.invoke("print", json!({"command": "make test"})).await;
        times.push(started.elapsed());
        if let Some(error) = output.error() {
            return Err(error.into());
        }
    }
    Ok(median(times))
}

fn median_shell() -> Result<Duration, BoxError> {
    let mut times = Vec::new();
    for _ in 0..SHELLS {
        let started = Instant::now();
        Command::new("bash").args(["-c", "true"]).status()?;
        times.push(started.elapsed());
    }
    Ok(median(times))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
