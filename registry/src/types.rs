//! The types that refer to one another, in one place.
//!
//! A [`Host`] has a [`Registry`], which holds [`Entry`] values, whose handlers are given a [`CallContext`], which leads
//! back to the host. This file has their fields and the traits that those fields name, so it also serves as a map of
//! the crate. The methods of each type are in the file of its name.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolyard_protocol::{Budget, Secrets, TextResult, ToolError, ToolOutput, ToolResult};

use crate::agent::{Agent, Scope};
use crate::approval::{Approver, CommandCheck};
use crate::call::{CallNumbers, CallState, ResultFormat};
use crate::definition::{Definition, LateTools};
use crate::events::CompletionQueue;
use crate::facts::{Effect, Fact, Need, Origin};
use crate::failure::BoxError;
use crate::lifecycle::{JobSource, Listeners};
use crate::probe::Probe;
use crate::schema::Schema;
use crate::stream::CallStream;

/// A registry, a completion queue, and services found by their type.
///
/// A tool or service that keeps the host alive keeps itself alive; take it from the call's context instead.
pub struct Host {
    pub(crate) home: PathBuf,
    pub(crate) variables: BTreeMap<String, String>,
    /// Shared with the completion queue, which masks its events.
    pub(crate) secrets: Arc<RwLock<Arc<Secrets>>>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) events: Arc<CompletionQueue>,
    pub(crate) services: RwLock<HashMap<TypeId, Box<dyn Any + Send + Sync>>>,
    pub(crate) listeners: Listeners,
    pub(crate) resolvers: RwLock<Vec<Arc<dyn Resolver>>>,
    pub(crate) job_sources: RwLock<Vec<Arc<dyn JobSource>>>,
    pub(crate) ending: CancellationToken,
    pub(crate) calls_begun: AtomicU64,
    /// Where the numbers of calls come from, if they are shared with other runtimes.
    pub(crate) call_numbers: OnceLock<Box<dyn CallNumbers>>,
}

/// The tools of one runtime, by name.
#[derive(Default)]
pub struct Registry {
    pub(crate) entries: RwLock<BTreeMap<String, Arc<Entry>>>,
    pub(crate) generation: watch::Sender<u64>,
}

/// A tool as the registry keeps it.
#[derive(Clone)]
pub struct Entry {
    pub(crate) name: String,
    pub(crate) aliases: Vec<String>,
    pub(crate) toolset: String,
    pub(crate) schema: Schema,
    pub(crate) dynamic_schema: Option<Arc<DynamicSchema>>,
    pub(crate) handler: Arc<Handler>,
    pub(crate) probe: Option<Probe>,
    pub(crate) budget: Budget,
    pub(crate) effect: Effect,
    pub(crate) origin: Origin,
    pub(crate) facts: Vec<Fact>,
    pub(crate) command: Option<Arc<dyn RunsCommand>>,
    pub(crate) needs: Option<Arc<Needs>>,
    pub(crate) renderer: Option<Arc<Renderer>>,
}

type Handler = dyn Fn(Value, CallContext) -> BoxFuture<'static, ToolResult> + Send + Sync;
type DynamicSchema = dyn Fn(&Schema, &BTreeSet<String>) -> Result<Schema, BoxError> + Send + Sync;
type Needs = dyn Fn(&Value) -> Vec<Need> + Send + Sync;
type Renderer = dyn Fn(&mut TextResult) + Send + Sync;

/// An agent's access to the tools: its identity, its scope, and how to cancel, report and ask.
#[derive(Clone)]
pub struct CallContext {
    pub(crate) host: Arc<Host>,
    pub(crate) invoker: Arc<dyn Invoker>,
    pub(crate) agent: Agent,
    pub(crate) scope: Scope,
    pub(crate) cancellation: CancellationToken,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) progress: Option<Arc<Progress>>,
    pub(crate) results: ResultFormat,
    pub(crate) may_start_jobs: bool,
    /// The client of a server that the calls are made for, if its approvals are kept apart from those of others.
    pub(crate) client: Option<Arc<str>>,
    pub(crate) stream: Option<Arc<Mutex<Option<CallStream>>>>,
    /// The call that this context was made for. The context of a top-level caller has none.
    pub(crate) call: Option<Arc<CallState>>,
}

type Progress = dyn Fn(&str) + Send + Sync;

/// Carries out calls. The `dispatch` crate has the real one.
#[async_trait]
pub trait Invoker: Send + Sync {
    /// Checks and runs one call, within the context's scope. Every failure is a result.
    async fn invoke(&self, name: &str, arguments: Value, context: CallContext) -> ToolOutput;

    /// Checks and runs one call of a tool that is in no registry. Unless an invoker overrides this, the tool is simply
    /// run, and its result masked and cut to size.
    async fn invoke_entry(&self, entry: Arc<Entry>, arguments: Value, context: CallContext) -> ToolOutput {
        let host = Arc::clone(context.host());
        let output = entry.run(arguments, context).await;
        output.masked(&host.secrets()).finish(entry.budget())
    }

    /// Every available tool in the scope, ordered by name.
    async fn tools(&self, scope: &Scope) -> Arc<[Definition]>;

    /// The tools to show a model. They are those of [`tools`](Self::tools), but rarely used ones may be folded behind
    /// tool search.
    async fn definitions(&self, scope: &Scope) -> Arc<[Definition]> {
        self.tools(scope).await
    }

    /// The tools to show a model for a whole conversation. They are those of [`definitions`](Self::definitions), but
    /// no more than providers accept, and with tool search if `late_tools` says that there may be more to find.
    async fn lasting_definitions(&self, scope: &Scope, _late_tools: LateTools) -> Arc<[Definition]> {
        self.definitions(scope).await
    }
}

/// Says which shell command a call would run, so that the host's [`CommandGuard`](crate::CommandGuard) is asked
/// before the handler starts. Declare it with [`Entry::with_command`].
#[async_trait]
pub trait RunsCommand: Send + Sync {
    /// The command that a call with these arguments would run, or `None` if it would run none.
    /// An error refuses the call.
    async fn command(&self, arguments: &Value, context: &CallContext) -> Result<Option<CommandCheck>, ToolError>;

    /// Gives a refusal the shape of the tool's other failures, such as an empty `output`.
    fn refusal(&self, error: ToolError) -> ToolError {
        error
    }
}

/// Registers tools that are not there from the start, such as those of an outside server that is still connecting.
/// Add one with [`Host::add_resolver`].
#[async_trait]
pub trait Resolver: Send + Sync {
    /// Waits until whatever this resolver has of the need is registered. It returns at once if it has nothing.
    /// An error says why a needed tool cannot be had, and becomes the result of the call.
    async fn resolve(&self, need: &Need, context: &CallContext) -> Result<(), ToolError>;

    /// Whether this resolver may ever register a tool that the scope allows.
    fn may_add_to(&self, _scope: &Scope) -> bool {
        true
    }
}
