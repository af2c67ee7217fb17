//! A conversation's messages, and what must outlast them when it is shortened.

use std::sync::Arc;

use serde_json::Value;
use toolyard_protocol::estimate_tokens;
use toolyard_registry::{Definition, ResultFormat};

use crate::model::{Call, CallResult, Message, Original, Reply};

/// Roughly what a picture costs. Providers scale pictures down to about this.
const PICTURE_TOKENS: usize = 1_600;
const PLAN_TOOLS: [&str; 2] = ["todo", "todo_list"];

/// What comes before the messages. It never changes, since providers bind caches and signed reasoning to it.
#[derive(Clone)]
pub(in crate::agent) struct Preamble {
    pub(in crate::agent) system: String,
    pub(in crate::agent) tools: Arc<[Definition]>,
}

pub(in crate::agent) struct History {
    /// The first is the goal.
    pub(super) messages: Vec<Message>,
    pub(super) format: ResultFormat,
    /// The items of the latest plan.
    pub(super) plan: Vec<Value>,
    /// What people have said since the goal, oldest first.
    pub(super) instructions: Vec<String>,
    /// An account of the steps that were taken out. While there is one, the second message holds it.
    pub(super) account: Option<String>,
    pub(super) usage: Option<Usage>,
}

/// What a server counted for a request and its reply.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    /// How many messages those were.
    messages: usize,
    tokens: u64,
}

impl History {
    pub(in crate::agent) fn new(format: ResultFormat) -> Self {
        Self { messages: Vec::new(), format, plan: Vec::new(), instructions: Vec::new(), account: None, usage: None }
    }

    pub(in crate::agent) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(in crate::agent) fn plan(&self) -> &[Value] {
        &self.plan
    }

    pub(in crate::agent) fn push(&mut self, message: Message) {
        match &message {
            Message::Assistant(Reply { tokens, .. }) if tokens.input > 0 => {
                let tokens = tokens.input.saturating_add(tokens.output);
                self.usage = Some(Usage { messages: self.messages.len() + 1, tokens });
            }
            Message::Results(results) => self.note_plan(results),
            _ => {}
        }
        self.messages.push(message);
    }

    /// Notes that a person has said this, so that shortening keeps it.
    pub(in crate::agent) fn note_instruction(&mut self, text: &str) {
        self.instructions.push(text.into());
    }

    fn note_plan(&mut self, results: &[CallResult]) {
        let Some(Message::Assistant(reply)) = self.messages.last() else { return };
        for (call, result) in reply.calls.iter().zip(results) {
            if PLAN_TOOLS.contains(&call.name.as_str())
                && let Some(items) = result.output.value["todos"].as_array()
            {
                self.plan.clone_from(items);
            }
        }
    }

    /// The tokens of the next request: the server's last count, and an estimate of what has been added since.
    pub(in crate::agent) fn request_tokens(&self) -> u64 {
        let Usage { messages, tokens } = self.usage.unwrap_or(Usage { messages: 0, tokens: 0 });
        tokens.saturating_add(self.estimate(&self.messages[messages..]) as u64)
    }

    pub(super) fn estimate(&self, messages: &[Message]) -> usize {
        let of_call = |call: &Call| estimate_tokens(&arguments_text(call));
        let of_result = |result: &CallResult| {
            estimate_tokens(&result.text(self.format)) + PICTURE_TOKENS * result.output.attachments.len()
        };
        let of_message = |message: &Message| match message {
            Message::User { text, .. } => estimate_tokens(text),
            Message::Assistant(reply) => estimate_tokens(&reply.text) + reply.calls.iter().map(of_call).sum::<usize>(),
            Message::Results(results) => results.iter().map(of_result).sum(),
        };
        messages.iter().map(of_message).sum()
    }

    /// Has every reply so far sent as its text and calls alone. Says whether that changes anything.
    pub(in crate::agent) fn forget_reasoning(&mut self) -> bool {
        self.forget_originals(|_| true)
    }

    pub(super) fn forget_originals(&mut self, is_chosen: impl Fn(&Original) -> bool) -> bool {
        let mut has_changed = false;
        for message in &mut self.messages {
            if let Message::Assistant(reply) = message {
                has_changed |= reply.original.take_if(|original| is_chosen(original)).is_some();
            }
        }
        has_changed
    }
}

/// A call's arguments as JSON, or what was wrong with them.
pub(super) fn arguments_text(call: &Call) -> String {
    match &call.arguments {
        Ok(fields) => Value::from(fields.clone()).to_string(),
        Err(fault) => fault.clone(),
    }
}
