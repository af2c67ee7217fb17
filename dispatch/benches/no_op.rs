//! The cost of dispatching a tool that does nothing, with 1,000 tools registered. Fails over 20 microseconds.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use toolyard_dispatch::Dispatcher;
use toolyard_protocol::tool_result;
use toolyard_registry::{BoxError, CallContext, Entry, Host, Restriction, Schema};

const TOOLS: usize = 1_000;
const CALLS_PER_ROUND: u32 = 10_000;
const ROUNDS: usize = 11;
const LIMIT: Duration = Duration::from_micros(20);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, BoxError> {
    let host = Arc::new(Host::new("unused", Default::default()));
    let names: Vec<_> = (0..TOOLS).map(|number| format!("tool_{number}")).collect();
    let properties = json!({"path": {"type": "string"}, "limit": {"type": "integer", "minimum": 1}});
    let schema =
        Schema::new("Does nothing.", json!({"type": "object", "properties": properties, "required": ["path"]}));
    for name in &names {
        let handler = |_, _| async { Ok(tool_result(json!({"ok": true}))) };
        host.registry().register(Entry::untyped(name, "bench", schema.clone(), handler))?;
    }
    let open = CallContext::new(Arc::clone(&host), Arc::new(Dispatcher::for_registry(Arc::clone(host.registry()))));
    let narrow = (open.clone())
        .narrowed(Restriction::OnlyToolsets(vec!["hermes-gateway".into(), "bench".into()]))
        .narrowed(Restriction::WithoutToolsets(vec!["coding".into(), "browser".into()]))
        .narrowed(Restriction::WithoutTools(vec!["delegate_task".into(), "memory".into()]));

    let started = Instant::now();
    open.invoke(&names[0], json!({"path": "a"})).await;
    println!("{:32} {:.2?}", "first call", started.elapsed());
    let mut worst = Duration::ZERO;
    for (label, context, arguments) in [
        ("every tool in scope", &open, json!({"path": "a", "limit": 5})),
        ("narrowed scope, coerced argument", &narrow, json!({"path": "a", "limit": "5"})),
    ] {
        let each = median_cost(context, &names, &arguments).await?;
        println!("{label:32} {each:.2?} a call");
        worst = worst.max(each);
    }
    Ok(if worst < LIMIT || cfg!(debug_assertions) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each round calls every tool in turn, so that no single one stays hot.
async fn median_cost(context: &CallContext, names: &[String], arguments: &Value) -> Result<Duration, BoxError> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let started = Instant::now();
        for name in names.iter().cycle().take(CALLS_PER_ROUND as usize) {
            if let Some(error) = context.invoke(name, arguments.clone()).await.error() {
                return Err(error.into());
            }
        }
        rounds.push(started.elapsed() / CALLS_PER_ROUND);
    }
    rounds.sort();
    Ok(rounds[ROUNDS / 2])
}
