//! What agents say and ask, kept where another process can watch it, message them and answer their approvals.

mod of_host;
mod records;
mod sqlite;
mod store;
mod text;
mod tools;

pub use self::of_host::store;
pub(crate) use self::of_host::{built_in_store, settings_of};
pub use self::records::{Approval, Conversation, Event, Filter, StoredMessage};
pub use self::store::ConversationStore;
pub(crate) use self::store::POLL_INTERVAL;
pub use self::tools::{TOOLSET, tools};
