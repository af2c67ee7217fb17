//! A model server that follows one script for each goal.
//!
//! It also holds every conversation to its past: each request must start with exactly the messages of the one before.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::rig::until;
use crate::wire::{Format, Part, Reply};

#[derive(Clone)]
pub(crate) enum Step {
    Reply(Reply),
    /// A status, and the value of `Retry-After`.
    Fail(u16, &'static str),
    /// Status 200 with this body.
    Body(Value),
    /// The same, for one that need not be JSON.
    Text(&'static str),
    Hang,
    /// Takes the step once the conversation with this goal has made so many requests.
    After(&'static str, usize, Box<Step>),
}

pub(crate) fn say(text: &str) -> Step {
    Step::Reply(Reply { text: text.into(), ..Reply::default() })
}

pub(crate) fn calls<const N: usize>(calls: [(&str, Value); N]) -> Step {
    Step::Reply(Reply { calls: calls.map(|(name, arguments)| (name.into(), arguments)).into(), ..Reply::default() })
}

pub(crate) fn call(name: &str, arguments: Value) -> Step {
    calls([(name, arguments)])
}

pub(crate) fn shell(command: &str) -> Step {
    call("terminal", json!({ "command": command }))
}

pub(crate) fn delegate<const N: usize>(goals: [&str; N]) -> Step {
    call("delegate_task", json!({"tasks": goals.map(|goal| json!({ "goal": goal })).to_vec()}))
}

pub(crate) fn after(goal: &'static str, requests: usize, step: Step) -> Step {
    Step::After(goal, requests, step.into())
}

/// A request that was accepted.
#[derive(Debug, Clone)]
pub(crate) struct Seen {
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
    pub(crate) tools: Vec<String>,
    pub(crate) parts: Vec<Part>,
}

impl Seen {
    pub(crate) fn results(&self) -> Vec<Value> {
        let value = |part: &Part| if let Part::Result { value, .. } = part { Some(value.clone()) } else { None };
        self.parts.iter().filter_map(value).collect()
    }

    /// The data of each automatic notice, which must have begun a new turn.
    pub(crate) fn notices(&self) -> Vec<Value> {
        let mut notices = Vec::new();
        for pair in self.parts.windows(2) {
            if let [before, Part::User(text)] = pair
                && text.starts_with("[Automatic notice]")
            {
                assert_eq!(*before, Part::Assistant { calls: vec![] });
                notices.extend(text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
            }
        }
        notices
    }
}

#[derive(Default)]
struct Ledger {
    scripts: HashMap<String, VecDeque<Step>>,
    seen: HashMap<String, Vec<Seen>>,
    faults: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) url: String,
    format: Format,
    ledger: Arc<Mutex<Ledger>>,
}

impl Server {
    pub(crate) async fn start(format: Format) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let server = Self { url, format, ledger: Arc::default() };
        let path = if format == Format::Chat { "/v1/chat/completions" } else { "/v1/messages" };
        let router = Router::new().route(path, axum::routing::post(answer)).with_state(server.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        server
    }

    pub(crate) fn script(&self, goal: &str, steps: impl IntoIterator<Item = Step>) {
        self.ledger.lock().unwrap().scripts.insert(goal.into(), steps.into_iter().collect());
    }

    /// The requests of one conversation. It fails the test if any request so far was rejected.
    pub(crate) fn requests(&self, goal: &str) -> Vec<Seen> {
        let ledger = self.ledger.lock().unwrap();
        let (faults, seen) = (ledger.faults.clone(), ledger.seen.get(goal).cloned());
        drop(ledger);
        assert_eq!(faults, [""; 0]);
        seen.unwrap_or_default()
    }

    pub(crate) fn last(&self, goal: &str) -> Seen {
        self.requests(goal).pop().unwrap_or_else(|| panic!("`{goal}` made no request"))
    }

    pub(crate) async fn wait_for(&self, goal: &str, requests: usize) {
        until(goal, async || (self.requests(goal).len() >= requests).then_some(())).await;
    }

    fn accept(&self, headers: HeaderMap, body: Value) -> Result<(Step, usize)> {
        ensure!(self.format == Format::Chat || headers.contains_key("anthropic-version"), "no anthropic-version");
        let (tools, parts) = self.format.read(&body)?;
        let Part::User(goal) = parts[0].clone() else { unreachable!("the format's rules forbid it") };
        let mut ledger = self.ledger.lock().unwrap();
        let seen = ledger.seen.entry(goal.clone()).or_default();
        if let Some(Seen { body: earlier, .. }) = seen.last() {
            let [old, new] = [earlier, &body].map(|body| body["messages"].to_string());
            ensure!(new.starts_with(old.trim_end_matches(']')), "`{goal}` changed its past from {old} to {new}");
            ensure!(["system", "tools"].iter().all(|key| earlier[key] == body[key]), "`{goal}` changed its preamble");
        }
        seen.push(Seen { headers, body, tools, parts });
        let serial = seen.len();
        let step = ledger.scripts.get_mut(&goal).and_then(VecDeque::pop_front);
        Ok((step.with_context(|| format!("the script of `{goal}` has no request {serial}"))?, serial))
    }
}

async fn answer(State(server): State<Server>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let error = |message: &str| Json(json!({"error": {"message": message}}));
    let (mut step, serial) = match server.accept(headers, body) {
        Ok(accepted) => accepted,
        Err(fault) => {
            server.ledger.lock().unwrap().faults.push(fault.to_string());
            return (StatusCode::BAD_REQUEST, error(&fault.to_string())).into_response();
        }
    };
    loop {
        step = match step {
            Step::Reply(reply) => return Json(server.format.write(&reply, serial)).into_response(),
            Step::Fail(status, pause) => {
                let status = StatusCode::from_u16(status).unwrap();
                return (status, [("retry-after", pause)], error("scripted failure")).into_response();
            }
            Step::Body(body) => return Json(body).into_response(),
            Step::Text(body) => return body.into_response(),
            Step::Hang => std::future::pending().await,
            Step::After(goal, requests, next) => {
                server.wait_for(goal, requests).await;
                *next
            }
        };
    }
}
