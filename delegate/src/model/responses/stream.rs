//! Finds the response among the events of a stream.

use serde_json::Value;

use super::reply::BETWEEN_MESSAGES;
use crate::model::stream::{Assembler, Ending};
use crate::model::wire::list;

#[derive(Default)]
pub(in crate::model) struct Events {
    /// The items that have been announced as done.
    items: Vec<Value>,
    /// The id of the message that the latest text belonged to.
    speaking_item: Option<Value>,
    response: Option<Value>,
}

impl Assembler for Events {
    fn push(&mut self, event: &Value) -> String {
        match event["type"].as_str().unwrap_or_default() {
            "response.output_text.delta" => {
                let earlier_item = self.speaking_item.replace(event["item_id"].clone());
                let starts_message = earlier_item.is_some_and(|id| id != event["item_id"]);
                let gap = if starts_message { BETWEEN_MESSAGES } else { "" };
                return format!("{gap}{}", event["delta"].as_str().unwrap_or_default());
            }
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" | "response.incomplete" if event["response"].is_object() => {
                self.response = Some(event["response"].clone());
            }
            _ => {}
        }
        String::new()
    }

    fn has_ended(&self) -> bool {
        self.response.is_some()
    }

    fn finish(&mut self, _: Ending) -> Option<Value> {
        let mut response = self.response.take()?;
        // Some servers leave the closing event's output empty, and others announce no items.
        if self.items.len() >= list(&response["output"]).len() {
            response["output"] = std::mem::take(&mut self.items).into();
        }
        Some(response)
    }
}
