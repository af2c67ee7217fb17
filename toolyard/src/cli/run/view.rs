//! Turns the events of a run into what a person reads on stderr.

use std::collections::HashMap;
use std::io;

use anstream::{AutoStream, ColorChoice};
use serde_json::Value;
use toolyard_delegate::AgentEvent;
use toolyard_registry::{Agent, CallId, ProviderTool};

use super::event::Event;
use super::layout::{BOLD, DIM, Line, YELLOW, lay_out, start_within};
use super::wording;
use crate::cli::screen::{self, Output};
use crate::cli::visible::visible_prose;

/// The width of a row when stderr is no terminal.
const COLUMNS_OF_A_LOG: usize = 200;

pub(super) struct View {
    has_colour: bool,
    /// The project's folder with a slash, which is left off the names of files.
    base: String,
    /// The ids of sub-agents, in the order in which they appeared.
    sub_agents: Vec<String>,
    /// The tool and the arguments of each call that is under way, by its id.
    open_calls: HashMap<CallId, (String, Value)>,
    /// The call that each agent's latest lines were about.
    latest_call: HashMap<String, CallId>,
    /// The main agent's text since the last other output.
    flowed: String,
}

impl View {
    pub(super) fn new() -> Self {
        Self {
            has_colour: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
            base: String::new(),
            sub_agents: Vec::new(),
            open_calls: HashMap::new(),
            latest_call: HashMap::new(),
            flowed: String::new(),
        }
    }

    pub(super) fn has_just_shown(&self, text: &str) -> bool {
        self.flowed.trim() == text.trim()
    }

    pub(super) fn outputs(&mut self, agent: &str, event: &Event) -> Vec<Output> {
        if let Event::RunStarted { project, .. } = event {
            self.base = format!("{project}/");
        }
        let columns = screen::columns().unwrap_or(COLUMNS_OF_A_LOG);
        let is_main = agent == Agent::default().id();
        let lines = match event {
            Event::Agent(AgentEvent::Request { step, model }) if is_main => {
                self.flowed.clear();
                let status = visible_prose(&format!("step {step}: asking {model}…"));
                return vec![Output::Status(start_within(&status, columns - 1).into())];
            }
            Event::Agent(AgentEvent::Text { text }) if is_main => return self.flow(text),
            // These are left for the terminal to wrap, so that the command among them can be copied.
            Event::RunEnded(ending) => {
                return vec![Output::Lines(lay_out(&wording::ending(ending), "", usize::MAX, self.has_colour))];
            }
            Event::Agent(AgentEvent::TextDiscarded) if is_main => vec![Line::new("", "(that reply broke off)", YELLOW)],
            _ => self.lines(agent, event),
        };
        if lines.is_empty() {
            return Vec::new();
        }
        self.flowed.clear();
        let label = if is_main { String::new() } else { format!("    [sub {}] ", self.number_of(agent)) };
        vec![Output::Lines(lay_out(&lines, &label, columns, self.has_colour))]
    }

    /// Shows the main agent's words as they arrive, after an empty line. The terminal wraps them, so they copy well.
    fn flow(&mut self, piece: &str) -> Vec<Output> {
        let is_first = self.flowed.is_empty();
        let piece = if is_first { piece.trim_start() } else { piece };
        let shown = visible_prose(piece);
        if shown.is_empty() {
            return Vec::new();
        }
        self.flowed.push_str(piece);
        let gap = is_first.then(|| Output::Lines(String::new()));
        gap.into_iter().chain([Output::Flow(shown)]).collect()
    }

    fn lines(&mut self, agent: &str, event: &Event) -> Vec<Line> {
        match event {
            Event::RunStarted { model, backend, project, instructions, continued } => {
                let verb = if *continued { "continues" } else { "works" };
                let mut lines = vec![Line::new("", format!("{model} {verb} in {project} ({backend} backend)"), DIM)];
                for path in instructions {
                    lines.push(Line::new("", format!("read {}", path.strip_prefix(&self.base).unwrap_or(path)), DIM));
                }
                lines
            }
            Event::CallStarted { call, parent, tool, arguments } => {
                self.open_calls.insert(*call, (tool.clone(), arguments.clone()));
                // The calls that a relay leads to stand in for the relay from here on.
                self.open_calls.retain(|open, (tool, arguments)| Some(*open) != *parent || !is_relay(tool, arguments));
                if is_relay(tool, arguments) {
                    return Vec::new();
                }
                self.latest_call.insert(agent.into(), *call);
                wording::call(tool, arguments)
            }
            Event::Edit { call, diff } => {
                let lines = wording::diff(diff, &self.base);
                self.under_heading(agent, *call, lines)
            }
            Event::CallEnded { call, .. } if !self.open_calls.contains_key(call) => Vec::new(),
            Event::CallEnded { call, result, .. } => {
                let lines = self.under_heading(agent, Some(*call), wording::result(result));
                self.open_calls.remove(call);
                lines
            }
            Event::Progress { message } | Event::Agent(AgentEvent::Notice { message }) => {
                vec![Line::new("", message, DIM)]
            }
            Event::Agent(AgentEvent::AgentStarted { goal }) => {
                vec![Line::new("", format!("{agent} started: {goal}"), BOLD)]
            }
            Event::Agent(AgentEvent::AgentEnded { status, summary, error, tokens, .. }) => {
                wording::sub_agent_ending(status, summary, error.as_deref(), *tokens)
            }
            Event::Agent(_) | Event::RunEnded(_) => Vec::new(),
        }
    }

    /// Names a call again before its lines, if the agent has shown another call since it began.
    fn under_heading(&mut self, agent: &str, call: Option<CallId>, lines: Vec<Line>) -> Vec<Line> {
        let Some((call, (tool, arguments))) = call.and_then(|call| self.open_calls.get_key_value(&call)) else {
            return lines;
        };
        if lines.is_empty() || self.latest_call.get(agent) == Some(call) {
            return lines;
        }
        self.latest_call.insert(agent.into(), *call);
        wording::call(&format!("(back to) {tool}"), arguments).into_iter().take(1).chain(lines).collect()
    }

    fn number_of(&mut self, agent: &str) -> usize {
        if let Some(index) = self.sub_agents.iter().position(|known| known == agent) {
            return index + 1;
        }
        self.sub_agents.push(agent.into());
        self.sub_agents.len()
    }
}

/// Whether a call only makes other calls and hands on their results. Tool search's `tool_call` does, and so does
/// OpenAI's `shell` when it has several commands.
fn is_relay(tool: &str, arguments: &Value) -> bool {
    let has_several_commands = arguments["commands"].as_array().is_some_and(|commands| commands.len() > 1);
    tool == "tool_call" || (tool == ProviderTool::OpenAiShell.name() && has_several_commands)
}
