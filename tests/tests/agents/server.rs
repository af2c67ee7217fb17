//! A model server that follows one script for each goal.
//!
//! The providers' SDKs check each request and build each reply. The server also holds every conversation to its past:
//! a request must keep the system prompt and the tools, and start with the messages of the one before.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::manners::{Manners, check_signatures, signature};
use crate::rig::until;
use crate::sdk::{self, Particulars};
use crate::wire::{Format, Part, Reply, list};

/// A stream is sent in chunks of this many bytes, which end in the middle of lines and of characters.
const CHUNK_BYTES: usize = 61;

/// What happens to a stream after half of its events.
#[derive(Clone)]
pub(crate) enum Midway {
    Nothing,
    Ends,
    /// The format's own event for an overloaded server comes.
    Fails,
    /// Nothing more comes until this is notified.
    Waits(Arc<Notify>),
    /// Only comments come, this many and half a second apart.
    Idles(usize),
}

#[derive(Clone)]
pub(crate) enum Step {
    Reply(Reply),
    Disturbed(Reply, Midway),
    /// A status, a header and a body.
    Raw(u16, (&'static str, &'static str), Value),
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

pub(crate) fn disturbed(text: &str, midway: Midway) -> Step {
    Step::Disturbed(Reply { text: text.into(), ..Reply::default() }, midway)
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
    manners: Manners,
    /// How many well-formed requests were refused for the server's manners.
    refusals: usize,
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
        let router = Router::new().route(format.path(), axum::routing::post(answer));
        let router = router.layer(DefaultBodyLimit::max(32 << 20)).with_state(server.clone());
        sdk::warm_up(format).await;
        tokio::spawn(axum::serve(listener, router).into_future());
        server
    }

    pub(crate) fn behave(&self, manners: Manners) {
        self.ledger.lock().unwrap().manners = manners;
    }

    pub(crate) fn refusals(&self) -> usize {
        self.ledger.lock().unwrap().refusals
    }

    pub(crate) fn script(&self, goal: &str, steps: impl IntoIterator<Item = Step>) {
        self.ledger.lock().unwrap().scripts.insert(goal.into(), steps.into_iter().collect());
    }

    /// The requests of one conversation. It fails the test if any request so far was rejected.
    pub(crate) fn requests(&self, goal: &str) -> Vec<Seen> {
        let ledger = self.ledger.lock().unwrap();
        let faults = ledger.faults.clone();
        let seen = ledger.seen.get(goal).cloned();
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

    /// Checks a request by the SDK's types and by the rules of its format.
    pub(crate) async fn check(&self, headers: HeaderMap, body: Value) -> Result<Seen> {
        ensure!(self.format != Format::Anthropic || headers.contains_key("anthropic-version"), "no anthropic-version");
        sdk::check(self.format, self.format.without_extensions(&body)).await?;
        let (tools, parts) = self.format.read(&body)?;
        check_signatures(self.format, &body)?;
        Ok(Seen { headers, body, tools, parts })
    }

    /// Enters a well-formed request in its conversation, and returns the step that answers it.
    fn accept(&self, request: Seen) -> Result<(Step, Particulars)> {
        let format = self.format;
        let body = &request.body;
        let Part::User(goal) = request.parts[0].clone() else { unreachable!("the format's rules forbid it") };
        let Ledger { scripts, seen, manners, refusals, .. } = &mut *self.ledger.lock().unwrap();
        let seen = seen.entry(goal.clone()).or_default();
        if let Some(Seen { body: earlier, .. }) = seen.last() {
            let [old, new] = [earlier, body].map(|body| format.history(body));
            let keeps_its_past = new.starts_with(old) || manners.lets_the_past_change;
            ensure!(keeps_its_past, "`{goal}` changed its past from {old:?} to {new:?}");
            ensure!(format.preamble(earlier) == format.preamble(body), "`{goal}` changed its preamble");
        }
        let particulars = Particulars {
            serial: seen.len() + 1,
            input_tokens: manners.input_tokens(body),
            signature: manners.reasons.then(|| signature(format, body, format.history(body).len())),
            built_in: list(&body["tools"]).iter().map(|tool| tool["type"].clone()).collect(),
        };
        if let Some(error) = manners.refusal(format, body) {
            *refusals += 1;
            return Ok((Step::Raw(400, ("retry-after", "0"), json!({ "error": error })), particulars));
        }
        seen.push(request);
        let step = scripts.get_mut(&goal).and_then(VecDeque::pop_front);
        Ok((step.with_context(|| format!("the script of `{goal}` has no request {}", seen.len()))?, particulars))
    }
}

async fn answer(State(server): State<Server>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let error = |message: &str| json!({"error": {"message": message}});
    let streams = body["stream"] == true && !server.ledger.lock().unwrap().manners.never_streams;
    let wants_usage = body["stream_options"]["include_usage"] == true;
    let (mut step, particulars) = match server.check(headers, body).await.and_then(|request| server.accept(request)) {
        Ok(accepted) => accepted,
        Err(fault) => {
            server.ledger.lock().unwrap().faults.push(fault.to_string());
            return (StatusCode::BAD_REQUEST, Json(error(&fault.to_string()))).into_response();
        }
    };
    loop {
        step = match step {
            Step::Reply(reply) => Step::Disturbed(reply, Midway::Nothing),
            Step::Disturbed(reply, midway) => {
                let mut built = sdk::build(server.format, &reply, &particulars).await;
                if !streams {
                    return Json(built.body).into_response();
                }
                built.events.retain(|event| event["choices"] != json!([]) || wants_usage);
                return event_stream(server.format, &built.events, midway);
            }
            Step::Fail(status, pause) => Step::Raw(status, ("retry-after", pause), error("scripted failure")),
            Step::Raw(status, header, body) => {
                return (StatusCode::from_u16(status).unwrap(), [header], Json(body)).into_response();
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

fn event_stream(format: Format, events: &[Value], midway: Midway) -> Response {
    let write = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\r\n\r\n"),
    };
    let (first, second) = events.split_at(events.len() / 2);
    let first: String = first.iter().map(write).collect();
    let second = match (&midway, format) {
        (Midway::Ends, _) => String::new(),
        (Midway::Fails, Format::Chat) => write(&json!({"error": {"message": "Busy.", "type": "server_error"}})),
        (Midway::Fails, Format::Responses) => {
            write(&json!({"type": "error", "code": "server_error", "message": "Busy."}))
        }
        (Midway::Fails, Format::Anthropic) => {
            write(&json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}))
        }
        (_, Format::Chat) => second.iter().map(write).collect::<String>() + "data: [DONE]\n\n",
        _ => second.iter().map(write).collect(),
    };
    let pauses = match midway {
        Midway::Idles(count) => count,
        Midway::Waits(_) => 1,
        Midway::Nothing | Midway::Ends | Midway::Fails => 0,
    };
    let comments = stream::repeat(midway).take(pauses).then(async |midway| {
        match midway {
            Midway::Waits(gate) => gate.notified().await,
            _ => tokio::time::sleep(Duration::from_millis(500)).await,
        }
        b": still here\n\n".to_vec()
    });
    let chunks = |text: String| stream::iter(text.as_bytes().chunks(CHUNK_BYTES).map(Vec::from).collect::<Vec<_>>());
    let body = chunks(first).chain(comments).chain(chunks(second)).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(body)).into_response()
}
