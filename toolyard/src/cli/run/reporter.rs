//! Hears of all that agents, calls and edits do in a run, and shows it in the form that was asked for.

use std::sync::Arc;

use parking_lot::Mutex;
use toolyard_delegate::model::Tokens;
use toolyard_delegate::{AgentEvent, Supervisor};
use toolyard_dispatch::{CallRecord, Observer, StartedCall};
use toolyard_fileops::EditViewer;
use toolyard_registry::{Agent, CallContext};

use super::changes::Activity;
use super::event::Event;
use super::view::View;
use crate::cli::screen::{Output, Screen};

/// What is shown of a run.
pub(super) enum Form {
    Text(View),
    Json,
    Quiet,
}

pub(super) struct Reporter {
    pub(super) screen: Arc<Screen>,
    form: Mutex<Form>,
    totals: Mutex<Totals>,
}

/// What the run's last lines need to know.
#[derive(Default, Clone)]
pub(super) struct Totals {
    pub(super) sub_agent_requests: u32,
    pub(super) sub_agent_tokens: Tokens,
    pub(super) activity: Activity,
}

impl Reporter {
    pub(super) fn new(screen: Arc<Screen>, form: Form) -> Self {
        Self { screen, form: Mutex::new(form), totals: Mutex::default() }
    }

    pub(super) fn report(&self, agent: &str, event: &Event) {
        match &mut *self.form.lock() {
            Form::Text(view) => view.outputs(agent, event).into_iter().for_each(|output| self.screen.show(output)),
            Form::Json => self.screen.show(Output::Stdout(event.to_json(agent))),
            Form::Quiet => {}
        }
    }

    /// Reports a line of progress. A sub-agent's comes through its parents, each of which has put an id before it.
    pub(super) fn report_progress<'a>(&self, mut agent: &'a str, mut line: &'a str) {
        while let Some((id, rest)) = line.strip_prefix('[').and_then(|line| line.split_once("] "))
            && id.starts_with("sub_")
        {
            agent = id;
            line = rest;
        }
        self.report(agent, &Event::Progress { message: line.into() });
    }

    pub(super) fn totals(&self) -> Totals {
        self.totals.lock().clone()
    }

    /// Whether the text was the last thing shown on stderr, and in one piece.
    pub(super) fn has_just_shown(&self, text: &str) -> bool {
        matches!(&*self.form.lock(), Form::Text(view) if view.has_just_shown(text))
    }
}

impl Supervisor for Reporter {
    fn hear(&self, agent: &Agent, event: AgentEvent) {
        if let AgentEvent::AgentEnded { requests, tokens, .. } = &event {
            let mut totals = self.totals.lock();
            totals.sub_agent_requests = totals.sub_agent_requests.saturating_add(*requests);
            totals.sub_agent_tokens += *tokens;
        }
        self.report(agent.id(), &Event::Agent(event));
    }
}

impl Observer for Reporter {
    fn call_started(&self, call: &StartedCall) {
        self.totals.lock().activity.calls.insert(call.id.number());
        let event = Event::CallStarted {
            call: call.id,
            parent: call.parent,
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
        };
        self.report(call.agent.id(), &event);
    }

    fn call_ended(&self, call: &CallRecord) {
        let event = Event::CallEnded {
            call: call.id,
            tool: call.tool.clone(),
            is_error: call.output.as_ref().is_none_or(|output| output.is_error()),
            result: call.output.as_ref().map(|output| output.value.clone()).unwrap_or_default(),
            duration_seconds: call.duration.as_millis() as f64 / 1_000.0,
        };
        self.report(call.agent.id(), &event);
    }
}

impl EditViewer for Reporter {
    fn edited(&self, call: &CallContext, paths: Vec<String>, diff: String) {
        self.totals.lock().activity.edited_files.extend(paths);
        self.report(call.agent().id(), &Event::Edit { call: call.call_id(), diff });
    }
}
