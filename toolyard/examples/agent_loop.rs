//! The runtime inside an agent loop of one's own. A script stands in for the model, so it runs with no key.

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolyard::Runtime;
use toolyard::dispatch::{Call, Hook};
use toolyard::protocol::ToolOutput;
use toolyard::registry::{Agent, BoxError, CallContext, Restriction, async_trait};
use toolyard::toolsets::Format;

const MAX_TURNS: usize = 20;

/// Replace this with a chat completion request that sends `messages` and `tools`, and returns the reply's message.
async fn ask_model(messages: &[Value], _tools: &[Value]) -> Value {
    let Some(result) = messages.iter().rfind(|message| message["role"] == "tool") else {
        let function = json!({"name": "terminal", "arguments": r#"{"command": "uname -s"}"#});
        return json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]});
    };
    json!({"role": "assistant", "content": format!("The terminal says {}", result["content"].as_str().unwrap_or(""))})
}

async fn converse(context: &CallContext, goal: &str) -> Result<String, BoxError> {
    let mut messages = vec![json!({"role": "user", "content": goal})];
    for _ in 0..MAX_TURNS {
        // News of background work enters as a turn of its own, never between a call and its result.
        let events = context.host().events().take(context.agent().id());
        messages.extend(events.iter().map(|event| json!({"role": "user", "content": event.message})));

        let tools = Format::OpenAi.render_all(&context.definitions().await);
        let reply = ask_model(&messages, &tools).await;
        let Some(calls) = reply["tool_calls"].as_array().filter(|calls| !calls.is_empty()) else {
            return Ok(reply["content"].as_str().unwrap_or_default().into());
        };
        let results = join_all(calls.iter().map(|call| answer(context, call))).await;
        messages.push(reply);
        messages.extend(results);
    }
    Err("the model did not finish".into())
}

/// The arguments go in as the model wrote them. Dispatch parses the text, and a mistake comes back as a result.
async fn answer(context: &CallContext, call: &Value) -> Value {
    let function = &call["function"];
    let output = context.invoke(function["name"].as_str().unwrap_or_default(), function["arguments"].clone()).await;
    json!({"role": "tool", "tool_call_id": call["id"], "content": output.to_json()})
}

struct Log;

#[async_trait]
impl Hook for Log {
    async fn after(&self, call: &Call, _output: &ToolOutput, duration_ms: u64) {
        eprintln!("{} called {} ({duration_ms} ms)", call.context().agent().id(), call.name());
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let runtime = Runtime::builder().hook(Log).build().await?;
    let agent = Agent::new("assistant");
    let toolsets = Restriction::OnlyToolsets(vec!["terminal".into(), "file".into()]);
    let context = runtime.context().with_agent(agent.clone()).narrowed(toolsets);

    let answer = converse(&context, "Which operating system is this?").await;
    runtime.host().end_agent(&agent).await;
    runtime.shutdown().await;
    println!("{}", answer?);
    Ok(())
}

#[cfg(test)]
#[tokio::test]
async fn the_model_hears_what_the_command_printed() {
    let home = tempfile::tempdir().unwrap();
    let runtime = Runtime::builder().home(home.path()).settings(Default::default()).build().await.unwrap();
    let answer = converse(&runtime.context(), "Which operating system is this?").await.unwrap();
    runtime.shutdown().await;
    assert!(answer.contains(r#""output":"Linux""#) || answer.contains(r#""output":"Darwin""#), "{answer}");
}
