//! The ten tools of the `conversations` toolset.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use toolyard_protocol::{
    Attachment, Budget, ErrorKind, PAGE_TOKENS, Secrets, ToolError, ToolResult, estimate_tokens, tool_error,
    tool_result,
};
use toolyard_registry::{BoxError, CallContext, Decision, Effect, Entry, ResultFormat, Schema};

use super::records::{Conversation, Event, Filter, StoredMessage};
use super::store::{ConversationStore, POLL_INTERVAL};
use super::{of_host, text};
use crate::text::clip;

/// The toolset of [`tools`].
pub const TOOLSET: &str = "conversations";

const MAX_LIMIT: usize = 200;
const MAX_WAIT_MS: u64 = 300_000;
const MAX_MESSAGE_CHARS: usize = 100_000;
/// The characters that the messages of one read share.
const READ_CHARS: usize = 100_000;
/// The budget of these tools. They bound their own results, since a cut would drop events that the cursor has passed.
const RESULT_CHARS: usize = 2_000_000;

type Store = Arc<dyn ConversationStore>;

/// The tools that watch, message and answer the agents in the host's [`store`](crate::conversations::store()).
///
/// They are never discovered: whoever can call them can grant approvals, so a host registers them on purpose.
pub fn tools() -> Vec<Entry> {
    let reading = [
        entry("conversations_list", "Lists agents' conversations, the most recently active first.", list)
            .with_text(text::conversations),
        entry("conversation_get", "Returns one conversation's agent, status and token totals.", get)
            .with_text(text::conversation),
        entry("messages_read", "Returns the latest messages of a conversation, oldest first.", read)
            .with_text(text::messages),
        entry("attachments_fetch", "Returns the pictures that are attached to a message.", fetch)
            .with_text(text::attachments),
        entry("events_poll", "Returns the events after a cursor. Pass `next_cursor` to the next call.", poll)
            .with_text(text::events),
        entry("events_wait", "Waits for the first event after a cursor; `event` is null if none comes.", wait)
            .with_text(text::awaited_event),
        entry("channels_list", "Lists the targets that messages_send can reach: the running agents.", channels)
            .with_text(text::channels),
        entry("permissions_list_open", "Lists the actions for which agents are awaiting approval.", open_approvals)
            .with_text(text::approvals),
    ];
    let acting = [
        entry("messages_send", "Sends text to a running agent, which reads it before its next step.", send)
            .with_text(text::sent),
        entry("permissions_respond", "Allows or denies an action that an agent is waiting to take.", respond)
            .with_text(text::answered),
    ];
    reading.into_iter().map(|entry| entry.with_effect(Effect::Reads)).chain(acting).collect()
}

/// Makes a tool of a handler that takes typed arguments. A cancelled call drops the handler's future.
fn entry<Args, Answer>(name: &'static str, description: &str, handler: fn(Args, CallContext) -> Answer) -> Entry
where
    Args: DeserializeOwned + JsonSchema + Send + 'static,
    Answer: Future<Output = ToolResult> + Send + 'static,
{
    let entry = Entry::untyped(name, TOOLSET, Schema::of::<Args>(description), move |arguments, context| async move {
        let args = serde_json::from_value(arguments).map_err(|cause| {
            tool_error(format!("Invalid arguments for {name}: {cause}")).with_kind(ErrorKind::InvalidArguments)
        })?;
        let answer = context.cancellation().run_until_cancelled(handler(args, context.clone())).await;
        answer.unwrap_or_else(|| Err(tool_error("The call was cancelled.").with_kind(ErrorKind::Cancelled)))
    });
    entry.with_budget(Budget::default().chars(RESULT_CHARS))
}

fn not_found(message: String) -> ToolError {
    tool_error(message).with_kind(ErrorKind::NotFound)
}

fn store_error(cause: BoxError) -> ToolError {
    tool_error(format!("The conversation store failed: {cause}")).with_kind(ErrorKind::Unavailable).with_source(cause)
}

fn limit(given: Option<usize>, default: usize) -> usize {
    given.unwrap_or(default).clamp(1, MAX_LIMIT)
}

fn unless_blank(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

async fn find(store: &Store, session_key: &str) -> Result<Conversation, ToolError> {
    let found = store.conversation(session_key).await.map_err(store_error)?;
    found
        .ok_or_else(|| not_found(format!("There is no conversation `{session_key}`. conversations_list has the keys.")))
}

/// Checks an optional key. A mistyped one would otherwise look like a quiet conversation.
async fn known_key(store: &Store, session_key: Option<String>) -> Result<Option<String>, ToolError> {
    match unless_blank(session_key) {
        Some(session_key) => Ok(Some(find(store, &session_key).await?.session_key)),
        None => Ok(None),
    }
}

#[derive(Deserialize, JsonSchema)]
struct ListArgs {
    /// Only this platform's; agents are on `toolyard`.
    platform: Option<String>,
    /// How many to return: 50 by default, at most 200.
    limit: Option<usize>,
    /// Text to find in the title, the agent's id or the session key.
    search: Option<String>,
}

async fn list(args: ListArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    let filter = Filter {
        platform: unless_blank(args.platform),
        search: unless_blank(args.search),
        reachable: false,
        limit: limit(args.limit, 50),
    };
    let conversations = store.conversations(filter).await.map_err(store_error)?;
    Ok(tool_result(json!({"count": conversations.len(), "conversations": conversations})))
}

#[derive(Deserialize, JsonSchema)]
struct GetArgs {
    /// From conversations_list.
    session_key: String,
}

async fn get(args: GetArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    let conversation = find(&store, &args.session_key).await?;
    let mut result = tool_result(&conversation);
    result.value["total_tokens"] = conversation.input_tokens.saturating_add(conversation.output_tokens).into();
    Ok(result)
}

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    /// From conversations_list.
    session_key: String,
    /// How many to return: 50 by default, at most 200. The fewer, the more of a long one is shown.
    limit: Option<usize>,
}

async fn read(args: ReadArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    let messages = store.messages(&args.session_key, limit(args.limit, 50)).await.map_err(store_error)?;
    let total = find(&store, &args.session_key).await?.message_count;
    let share = READ_CHARS / messages.len().max(1);
    let secrets = context.host().secrets();
    let messages: Vec<Value> = messages.into_iter().map(|message| shortened(message, share, &secrets)).collect();
    Ok(tool_result(json!({
        "session_key": args.session_key,
        "count": messages.len(),
        "total_in_session": total,
        "messages": messages,
    })))
}

/// Cuts a message's content to `chars`, and its calls' arguments to as many between them. Secrets are masked first,
/// since the process that stored the message may not have held the same ones.
fn shortened(mut message: StoredMessage, chars: usize, secrets: &Secrets) -> Value {
    let mut is_cut = false;
    let mut shorten = |text: &mut String, limit: usize| {
        secrets.mask_text(text);
        is_cut |= text.chars().count() > limit;
        *text = clip(text, limit).into_owned();
    };
    shorten(&mut message.content, chars);
    let chars_per_call = chars / message.tool_calls.len().max(1);
    for call in &mut message.tool_calls {
        if let Some(Value::String(arguments)) = call.get_mut("arguments") {
            shorten(arguments, chars_per_call);
        }
    }
    let mut shown = json!(message);
    if is_cut {
        shown["truncated"] = true.into();
    }
    shown
}

#[derive(Deserialize, JsonSchema)]
struct FetchArgs {
    /// From conversations_list.
    session_key: String,
    /// A message's `id`, from messages_read.
    message_id: String,
}

async fn fetch(FetchArgs { session_key, message_id }: FetchArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    find(&store, &session_key).await?;
    let attachments = store.attachments(&session_key, &message_id).await.map_err(store_error)?.ok_or_else(|| {
        not_found(format!("That conversation has no message `{message_id}`. messages_read has the ids."))
    })?;
    let described = attachments.iter().map(|attachment| match attachment {
        Attachment::Image { media_type, data } => {
            json!({"type": "image", "media_type": media_type, "bytes": data.len()})
        }
        _ => json!({"type": "other"}),
    });
    let described: Vec<Value> = described.collect();
    let result = tool_result(json!({"message_id": message_id, "count": described.len(), "attachments": described}));
    Ok(attachments.into_iter().fold(result, |result, attachment| result.attach(attachment)))
}

#[derive(Deserialize, JsonSchema)]
struct PollArgs {
    /// The last cursor that you have seen.
    #[serde(default)]
    after_cursor: u64,
    /// Only this conversation's events.
    session_key: Option<String>,
    /// How many to return: 20 by default, at most 200.
    limit: Option<usize>,
}

async fn poll(args: PollArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    let session_key = known_key(&store, args.session_key).await?;
    let events = store.events(args.after_cursor, session_key.as_deref(), limit(args.limit, 20)).await;
    let mut events = events.map_err(store_error)?;
    if context.results() == ResultFormat::Text {
        events.truncate(count_within_a_page(&events));
    }
    let next_cursor = events.last().map_or(args.after_cursor, |event| event.cursor);
    Ok(tool_result(json!({"events": events, "next_cursor": next_cursor})))
}

/// How many of the leading events fit one page of plain text; at least one. A longer text would be cut, which would
/// drop events that the cursor has passed.
fn count_within_a_page(events: &[Event]) -> usize {
    let mut tokens = 0;
    for (index, event) in events.iter().enumerate() {
        tokens += estimate_tokens(&json!(event).to_string());
        if tokens > PAGE_TOKENS {
            return index.max(1);
        }
    }
    events.len()
}

#[derive(Deserialize, JsonSchema)]
struct WaitArgs {
    /// The last cursor that you have seen.
    #[serde(default)]
    after_cursor: u64,
    /// Only this conversation's events.
    session_key: Option<String>,
    /// How long to wait: 30000 by default, at most 300000.
    timeout_ms: Option<u64>,
}

async fn wait(args: WaitArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    let deadline = Instant::now() + Duration::from_millis(args.timeout_ms.unwrap_or(30_000).min(MAX_WAIT_MS));
    let session_key = known_key(&store, args.session_key).await?;
    loop {
        let event = store.events(args.after_cursor, session_key.as_deref(), 1).await.map_err(store_error)?.pop();
        if event.is_some() || Instant::now() >= deadline {
            return Ok(tool_result(json!({ "event": event })));
        }
        sleep_until(deadline.min(Instant::now() + POLL_INTERVAL)).await;
    }
}

#[derive(Deserialize, JsonSchema)]
struct SendArgs {
    /// `platform:chat_id`, from channels_list.
    target: String,
    /// The text.
    message: String,
}

async fn send(SendArgs { target, message }: SendArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    if message.trim().is_empty() || message.chars().count() > MAX_MESSAGE_CHARS {
        let refusal = format!("`message` must have 1 to {MAX_MESSAGE_CHARS} characters. Nothing was sent.");
        return Err(tool_error(refusal).with_kind(ErrorKind::InvalidArguments));
    }
    let sent = store.send(&target, &message).await;
    sent.map_err(|why| tool_error(format!("Nothing was sent to `{target}`: {why}. channels_list has the targets.")))?;
    Ok(tool_result(json!({"success": true, "target": target})))
}

#[derive(Deserialize, JsonSchema)]
struct ChannelsArgs {
    /// Only this platform's; agents are on `toolyard`.
    platform: Option<String>,
}

async fn channels(args: ChannelsArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    let filter = Filter { platform: unless_blank(args.platform), search: None, reachable: true, limit: MAX_LIMIT };
    let reachable = store.conversations(filter).await.map_err(store_error)?;
    let channels = reachable.into_iter().map(|Conversation { target, platform, title, session_key, agent, .. }| {
        json!({"target": target, "platform": platform, "name": title, "session_key": session_key, "agent": agent})
    });
    let channels: Vec<Value> = channels.collect();
    Ok(tool_result(json!({"count": channels.len(), "channels": channels})))
}

#[derive(Deserialize, JsonSchema)]
struct NoArgs {}

async fn open_approvals(_: NoArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    let approvals = store.open_approvals().await.map_err(store_error)?;
    Ok(tool_result(json!({"count": approvals.len(), "approvals": approvals})))
}

#[derive(Deserialize, JsonSchema)]
struct RespondArgs {
    /// From permissions_list_open.
    id: String,
    /// `allow-always` also allows later actions of the same class.
    decision: Answer,
}

#[derive(Clone, Copy, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Answer {
    AllowOnce,
    AllowAlways,
    Deny,
}

async fn respond(RespondArgs { id, decision: answer }: RespondArgs, context: CallContext) -> ToolResult {
    let store = of_host::store(context.host());
    let decision = match answer {
        Answer::AllowOnce => Decision::Once,
        Answer::AllowAlways => Decision::Always,
        Answer::Deny => Decision::Deny,
    };
    if !store.resolve_approval(&id, decision).await.map_err(store_error)? {
        let why = "it was answered, it timed out or it never existed. permissions_list_open has the open ones.";
        return Err(not_found(format!("The approval `{id}` is not open: {why}")).with("resolved", false));
    }
    Ok(tool_result(json!({"resolved": true, "approval_id": id, "decision": answer})))
}
