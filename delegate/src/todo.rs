//! The `todo` tool: a plan for each agent.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolyard_protocol::{ErrorKind, TextResult, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{Agent, CallContext, Effect, Entry, Host, Lifecycle, Tool};

use crate::family::AgentKey;

const MAX_ITEMS: usize = 256;
const MAX_CHARS: usize = 4_000;

/// Makes the tool, and tells the host to forget a plan when its agent or workspace ends.
pub(crate) fn entry(host: &Host) -> Entry {
    let lists = Arc::new(Lists::default());
    host.add_lifecycle(lists.clone());
    Entry::new(Todo { lists }).with_alias("todo_list").with_effect(Effect::Records).with_text(render)
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The items to write. Leave out to read the list.
    todos: Option<Vec<Item>>,
    /// Update items by id and append new ones, instead of replacing the list.
    #[serde(default)]
    merge: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Item {
    /// A short name of your choice, unique in the list.
    id: String,
    /// What is to be done.
    content: String,
    status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
    Cancelled,
}

/// The plans of one runtime.
#[derive(Default)]
struct Lists {
    by_agent: Mutex<HashMap<AgentKey, Vec<Item>>>,
}

#[async_trait]
impl Lifecycle for Lists {
    async fn close_workspace(&self, task: &str) {
        self.by_agent.lock().retain(|owner, _| owner.task != task);
    }

    async fn end_agent(&self, agent: &Agent) {
        self.by_agent.lock().remove(&AgentKey::of(agent));
    }
}

struct Todo {
    lists: Arc<Lists>,
}

#[async_trait]
impl Tool for Todo {
    type Args = Args;
    const NAME: &str = "todo";
    const TOOLSET: &str = "todo";

    fn description(&self) -> String {
        "Keeps your plan for work of several steps. Give `todos` to write it, or nothing to read it; \
         either way the whole list comes back. Mark an item in_progress when you start it \
         and completed when it is done."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let mut lists = self.lists.by_agent.lock();
        let list = lists.entry(AgentKey::of(context.agent())).or_default();
        if let Some(items) = args.todos {
            let kept = if args.merge { list.clone() } else { Vec::new() };
            *list = merged(kept, items)?;
        }
        let count = |status| list.iter().filter(|item| item.status == status).count();
        let summary = json!({
            "total": list.len(),
            "pending": count(Status::Pending),
            "in_progress": count(Status::InProgress),
            "completed": count(Status::Completed),
            "cancelled": count(Status::Cancelled),
        });
        Ok(tool_result(json!({"todos": list, "summary": summary})))
    }
}

/// Writes `items` into `list`: each replaces the item with its id, or else is appended.
fn merged(mut list: Vec<Item>, items: Vec<Item>) -> Result<Vec<Item>, ToolError> {
    let refuse =
        |why: String| Err(tool_error(format!("{why}. The list is unchanged.")).with_kind(ErrorKind::InvalidArguments));
    let mut written = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        if item.id.chars().count().max(item.content.chars().count()) > MAX_CHARS {
            return refuse(format!("todos[{index}] has more than {MAX_CHARS} characters; shorten it"));
        }
        if written.contains(&item.id) {
            return refuse(format!("todos[{index}] repeats the id `{}`; give each item its own", item.id));
        }
        written.push(item.id.clone());
        match list.iter_mut().find(|old| old.id == item.id) {
            Some(old) => *old = item,
            None => list.push(item),
        }
        if list.len() > MAX_ITEMS {
            return refuse(format!("A list holds at most {MAX_ITEMS} items; drop the finished ones"));
        }
    }
    Ok(list)
}

/// Shows the plan with one item to a line. The counts are left out, since the lines show them.
fn render(text: &mut TextResult) {
    text.omit(&["summary"]);
    let items: Vec<Item> = serde_json::from_value(text.take("todos")).unwrap_or_default();
    if items.is_empty() {
        text.note("the list is empty");
    }
    for Item { id, content, status } in items {
        let status = json!(status);
        text.block(&format!("[{}] {id}: {content}", status.as_str().unwrap_or_default()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(id: impl ToString, content: &str) -> Item {
        Item { id: id.to_string(), content: content.into(), status: Status::Pending }
    }

    #[test]
    fn merging_updates_in_place_and_appends() {
        let list = merged(vec![item("a", "1"), item("b", "2")], vec![item("c", "3"), item("a", "4")]);
        assert_eq!(list, Ok(vec![item("a", "4"), item("b", "2"), item("c", "3")]));
    }

    #[test]
    fn limits_hold_exactly() {
        let many = |count| (0..count).map(|id| item(id, "")).collect();
        assert!(merged(many(MAX_ITEMS), many(MAX_ITEMS)).is_ok());
        assert!(merged(many(MAX_ITEMS), vec![item("one more", "")]).is_err());
        assert!(merged(vec![], vec![item(1, &"é".repeat(MAX_CHARS))]).is_ok());
        assert!(merged(vec![], vec![item(1, &"é".repeat(MAX_CHARS + 1))]).is_err());
        assert!(merged(vec![], vec![item(1, "a"), item(1, "b")]).is_err());
    }
}
