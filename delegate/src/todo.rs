//! The `todo` tool: a plan for each agent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolyard_protocol::{ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{Agent, CallContext, Entry, Lifecycle, Tool, tool_module};

use crate::lock;

const MAX_ITEMS: usize = 256;
const MAX_CHARS: usize = 4_000;

tool_module!("todo", |host| {
    let lists = Arc::new(Lists::default());
    host.add_lifecycle(lists.clone());
    Ok(vec![Entry::new(Todo(lists))])
});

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

/// The lists, by task and agent.
#[derive(Default)]
struct Lists(Mutex<HashMap<(String, String), Vec<Item>>>);

fn key(agent: &Agent) -> (String, String) {
    (agent.task().into(), agent.id().into())
}

#[async_trait]
impl Lifecycle for Lists {
    async fn close_workspace(&self, task: &str) {
        lock(&self.0).retain(|(owner, _), _| owner != task);
    }

    async fn end_agent(&self, agent: &Agent) {
        lock(&self.0).remove(&key(agent));
    }
}

struct Todo(Arc<Lists>);

#[async_trait]
impl Tool for Todo {
    type Args = Args;
    const NAME: &str = "todo";
    const TOOLSET: &str = "todo";

    fn description(&self) -> String {
        "Keeps your plan for work of several steps. Give `todos` to write it, or nothing to read it; \
         either way the whole list comes back. Mark an item in_progress when you start it and completed when it is done."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let mut lists = lock(&self.0.0);
        let list = lists.entry(key(context.agent())).or_default();
        if let Some(items) = args.todos {
            *list = merged(if args.merge { list.clone() } else { Vec::new() }, items)?;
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

fn merged(mut list: Vec<Item>, items: Vec<Item>) -> Result<Vec<Item>, ToolError> {
    let refuse = |why: String| Err(tool_error(format!("{why}. The list is unchanged.")));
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
