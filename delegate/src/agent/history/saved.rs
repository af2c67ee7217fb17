//! The form in which a conversation is stored, so that a later run can send it again exactly as it was.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolyard_protocol::{Attachment, tool_error, tool_result};
use toolyard_registry::{Definition, Effect, ResultFormat, Schema};

use super::state::{History, Preamble};
use crate::model::{Call, CallResult, Message, Original, Reply};

const NO_RESULT: &str = "The run ended before this call had a result. Check whether it took effect.";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    model: String,
    system: String,
    tools: Vec<SavedTool>,
    plan: Vec<Value>,
    instructions: Vec<String>,
    account: Option<String>,
    messages: Vec<SavedMessage>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedTool {
    name: String,
    toolset: String,
    description: String,
    parameters: Value,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum SavedMessage {
    User { text: String },
    Assistant { text: String, calls: Vec<SavedCall>, original: Option<Original> },
    Results { results: Vec<SavedResult> },
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedCall {
    id: String,
    name: String,
    /// Empty if they were malformed, which the call's result says.
    arguments: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedResult {
    id: String,
    value: Value,
    /// What the model was shown, unless that is the value as JSON.
    text: Option<String>,
    notes: Vec<String>,
    pictures: Vec<SavedPicture>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedPicture {
    media_type: String,
    base64: String,
}

impl Saved {
    pub(super) fn of(model: &str, preamble: &Preamble, history: &History) -> Self {
        Self {
            model: model.into(),
            system: preamble.system.clone(),
            tools: preamble.tools.iter().map(SavedTool::of).collect(),
            plan: history.plan.clone(),
            instructions: history.instructions.clone(),
            account: history.account.clone(),
            messages: history.messages.iter().map(|message| SavedMessage::of(message, history.format)).collect(),
        }
    }

    /// Makes the conversation ready for a new message to `model`. `current` holds the tools that exist now.
    pub(super) fn restore(self, model: &str, current: &[Definition], format: ResultFormat) -> (Preamble, History) {
        let tools = self.tools.into_iter().map(|tool| tool.restore(current)).collect();
        let mut history = History::new(format);
        history.messages = self.messages.into_iter().map(SavedMessage::restore).collect();
        history.plan = self.plan;
        history.instructions = self.instructions;
        history.account = self.account;
        if let Some(Message::Assistant(reply)) = history.messages.last()
            && !reply.calls.is_empty()
        {
            let results = reply.calls.iter().map(|call| CallResult::new(&call.id, tool_error(NO_RESULT).into()));
            history.push(Message::Results(results.collect()));
        }
        if self.model != model {
            history.forget_reasoning();
        }
        (Preamble { system: self.system, tools }, history)
    }
}

impl SavedTool {
    fn of(Definition { name, toolset, schema, .. }: &Definition) -> Self {
        let Schema { description, parameters, .. } = schema.clone();
        Self { name: name.clone(), toolset: toolset.clone(), description, parameters }
    }

    /// The tool as the model knows it. What its calls can change, and whether it is a provider's own, comes from the
    /// tool as it is now.
    fn restore(self, current: &[Definition]) -> Definition {
        let schema = Schema::new(self.description, self.parameters);
        let Some(mut tool) = current.iter().find(|tool| tool.name == self.name).cloned() else {
            return Definition::new(&self.name, &self.toolset, schema, Effect::Acts);
        };
        tool.schema = schema;
        tool
    }
}

impl SavedMessage {
    fn of(message: &Message, format: ResultFormat) -> Self {
        let saved_call = |Call { id, name, arguments }: &Call| SavedCall {
            id: id.clone(),
            name: name.clone(),
            arguments: arguments.clone().unwrap_or_default(),
        };
        match message {
            Message::User { text, .. } => Self::User { text: text.clone() },
            Message::Assistant(reply) => Self::Assistant {
                text: reply.text.clone(),
                calls: reply.calls.iter().map(saved_call).collect(),
                original: reply.original.clone(),
            },
            Message::Results(results) => {
                Self::Results { results: results.iter().map(|result| SavedResult::of(result, format)).collect() }
            }
        }
    }

    fn restore(self) -> Message {
        let call = |SavedCall { id, name, arguments }| Call { id, name, arguments: Ok(arguments) };
        match self {
            Self::User { text } => Message::user(text),
            Self::Assistant { text, calls, original } => {
                let calls = calls.into_iter().map(call).collect();
                Message::Assistant(Reply { text, calls, original, ..Reply::default() })
            }
            Self::Results { results } => Message::Results(results.into_iter().map(SavedResult::restore).collect()),
        }
    }
}

impl SavedResult {
    fn of(result: &CallResult, format: ResultFormat) -> Self {
        let mut pictures = Vec::new();
        for attachment in &result.output.attachments {
            if let Attachment::Image { media_type, data } = attachment {
                pictures.push(SavedPicture { media_type: media_type.clone(), base64: BASE64_STANDARD.encode(data) });
            }
        }
        Self {
            id: result.id.clone(),
            value: result.output.value.clone(),
            text: Some(result.text(format)).filter(|text| *text != result.output.to_json()),
            notes: result.notes.clone(),
            pictures,
        }
    }

    fn restore(self) -> CallResult {
        let mut output = tool_result(self.value);
        for SavedPicture { media_type, base64 } in self.pictures {
            // A damaged picture is left empty, and the model then gets a note in its place.
            let data = BASE64_STANDARD.decode(base64).unwrap_or_default();
            output = output.attach(Attachment::Image { media_type, data });
        }
        let shown_text = Some(self.text.unwrap_or_else(|| output.to_json()));
        CallResult { id: self.id, output, notes: self.notes, shown_text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Saved {
        serde_json::from_str(include_str!("../../../samples/transcript-v1.json")).unwrap()
    }

    #[test]
    fn version_1_opens_and_its_unanswered_call_gets_a_result() {
        let (preamble, history) = sample().restore("claude-opus-5", &[], ResultFormat::Json);
        assert_eq!((preamble.system.as_str(), preamble.tools[0].name.as_str()), ("Be useful.", "read_file"));
        let [_, Message::Assistant(reply), Message::Results(first), _, Message::Results(last)] = history.messages()
        else {
            panic!("{:?}", history.messages())
        };
        assert!(reply.original.as_ref().is_some_and(Original::is_signed));
        assert_eq!((first[0].text(ResultFormat::Json).as_str(), first[0].output.attachments.len()), ("a picture", 1));
        assert_eq!((last[0].id.as_str(), last[0].output.error()), ("toolu_2", Some(NO_RESULT)));
    }

    #[test]
    fn another_model_is_not_sent_the_reasoning() {
        let (_, mut history) = sample().restore("claude-sonnet-5", &[], ResultFormat::Json);
        assert!(!history.forget_reasoning());
    }
}
