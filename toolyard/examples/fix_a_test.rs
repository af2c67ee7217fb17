//! An agent that fixes a failing test in the current folder. A script stands in for the model.

use serde_json::{Value, json};
use toolyard::registry::BoxError;
use toolyard::toolsets::Format;
use toolyard::{Runtime, Settings};

const MAX_TURNS: usize = 20;

/// Replace this with a Chat Completions request that sends `messages` and `tools`, and returns the reply's message.
async fn ask_model(messages: &[Value], _tools: &[Value]) -> Value {
    let turn = messages.iter().filter(|message| message["role"] == "assistant").count();
    let (name, arguments) = match turn {
        0 | 2 => ("terminal", json!({"command": "bash test.sh"})),
        1 => ("patch", json!({"path": "add.sh", "old_string": "$1 - $2", "new_string": "$1 + $2"})),
        _ => return json!({"role": "assistant", "content": "The test passes now."}),
    };
    let function = json!({"name": name, "arguments": arguments.to_string()});
    let call = json!({"id": format!("call-{turn}"), "type": "function", "function": function});
    json!({"role": "assistant", "tool_calls": [call]})
}

/// Lets the model call tools until it answers without a call, and returns that answer.
async fn converse(runtime: &Runtime, goal: &str) -> Result<String, BoxError> {
    let tools = runtime.definitions(Format::OpenAi).await;
    let mut messages = vec![json!({"role": "user", "content": goal})];
    for _ in 0..MAX_TURNS {
        let reply = ask_model(&messages, &tools).await;
        messages.push(reply.clone());
        let Some(calls) = reply["tool_calls"].as_array().filter(|calls| !calls.is_empty()) else {
            return Ok(reply["content"].as_str().unwrap_or_default().to_owned());
        };
        for call in calls {
            let name = call["function"]["name"].as_str().unwrap_or_default();
            let result = runtime.call(name, call["function"]["arguments"].clone()).await.to_text();
            println!("[{name}]\n{result}");
            messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": result}));
        }
    }
    Err("the model did not finish".into())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let settings = Settings::default().with_project(std::env::current_dir()?);
    let runtime = Runtime::builder().settings(settings).history().build().await?;
    let answer = converse(&runtime, "Make test.sh pass.").await;
    runtime.shutdown().await;
    println!("[model]\n{}", answer?);
    Ok(())
}
