//! A tool, and everything the registry keeps about it.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolyard_protocol::{Budget, ToolOutput, ToolResult, tool_error};

use crate::{BoxError, CallContext, Probe, Schema, panic_message};

/// A tool with typed arguments.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// The arguments. Their doc comments are what the model reads about them.
    type Args: DeserializeOwned + JsonSchema + Send;
    /// The name the model calls.
    const NAME: &str;
    /// The toolset it belongs to.
    const TOOLSET: &str;

    /// What the tool does and when to use it.
    fn description(&self) -> String;

    /// Handles one call. A slow tool watches [`CallContext::cancellation`].
    async fn call(&self, args: Self::Args, context: &CallContext) -> ToolResult;
}

/// What a call can change. It decides edit approval, MCP annotations and what may run in parallel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Reads from the agent's own machine or state.
    Reads,
    /// Reads from the outside world.
    Fetches,
    /// Changes files.
    Edits,
    /// Can change anything.
    #[default]
    Acts,
}

/// Where a tool came from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// This program.
    #[default]
    Local,
    /// The MCP server with this name.
    Mcp(String),
}

type Handler = dyn Fn(Value, CallContext) -> BoxFuture<'static, ToolResult> + Send + Sync;
type DynamicSchema = dyn Fn(&Schema, &BTreeSet<String>) -> Result<Schema, BoxError> + Send + Sync;

/// A tool as the registry keeps it.
#[derive(Clone)]
pub struct Entry {
    name: String,
    toolset: String,
    schema: Schema,
    handler: Arc<Handler>,
    probe: Option<Probe>,
    budget: Budget,
    dynamic_schema: Option<Arc<DynamicSchema>>,
    effect: Effect,
    origin: Origin,
}

impl Entry {
    /// Makes the entry of a typed tool.
    pub fn new<T: Tool>(tool: T) -> Self {
        let schema = Schema::of::<T::Args>(tool.description());
        let tool = Arc::new(tool);
        Self::untyped(T::NAME, T::TOOLSET, schema, move |arguments, context| {
            let tool = Arc::clone(&tool);
            async move {
                let args = serde_path_to_error::deserialize(arguments)
                    .map_err(|cause| tool_error(format!("Invalid arguments for {}: {cause}", T::NAME)))?;
                tool.call(args, &context).await
            }
        })
    }

    /// Makes the entry of a tool whose schema is only known at run time.
    pub fn untyped<F>(
        name: impl Into<String>,
        toolset: impl Into<String>,
        schema: Schema,
        handler: impl Fn(Value, CallContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ToolResult> + Send + 'static,
    {
        Self {
            name: name.into(),
            toolset: toolset.into(),
            schema,
            handler: Arc::new(move |arguments, context| handler(arguments, context).boxed()),
            probe: None,
            budget: Budget::default(),
            dynamic_schema: None,
            effect: Effect::default(),
            origin: Origin::default(),
        }
    }

    /// Hides the tool while the probe fails. Clones of one probe share its cache.
    #[must_use]
    pub fn with_probe(self, probe: Probe) -> Self {
        Self { probe: Some(probe), ..self }
    }

    /// Sets how large a result may be.
    #[must_use]
    pub fn with_budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Sets what a call can change; anything, unless told.
    #[must_use]
    pub fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    /// Sets where the tool came from.
    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Adapts the static schema to the names of the tools that a caller has.
    /// Definitions are cached: when anything else changes the answer, call [`Registry::touch`](crate::Registry::touch).
    #[must_use]
    pub fn with_dynamic_schema(
        self,
        callback: impl Fn(&Schema, &BTreeSet<String>) -> Result<Schema, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self { dynamic_schema: Some(Arc::new(callback)), ..self }
    }

    /// The name the model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The toolset it was registered in.
    pub fn toolset(&self) -> &str {
        &self.toolset
    }

    /// The static schema.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The availability probe, if it has one.
    pub fn probe(&self) -> Option<&Probe> {
        self.probe.as_ref()
    }

    /// How large a result may be.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// What a call can change.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// Where the tool came from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The schema for a caller who has these tools. The static one serves if the callback fails.
    pub fn schema_for(&self, tools: &BTreeSet<String>) -> Schema {
        let Some(callback) = &self.dynamic_schema else { return self.schema.clone() };
        catch_unwind(AssertUnwindSafe(|| callback(&self.schema, tools)))
            .unwrap_or_else(|panic| Err(panic_message(&*panic).into()))
            .unwrap_or_else(|cause| {
                tracing::warn!(tool = self.name, "the dynamic schema failed, so the static one serves: {cause}");
                self.schema.clone()
            })
    }

    /// Runs the handler alone, with no checks and no budget. A failure or a panic becomes an error result.
    /// This is for an [`Invoker`](crate::Invoker); everything else calls [`CallContext::invoke`].
    pub async fn run(&self, arguments: Value, context: CallContext) -> ToolOutput {
        match AssertUnwindSafe(async { (self.handler)(arguments, context).await }).catch_unwind().await {
            Ok(result) => result.unwrap_or_else(ToolOutput::from),
            Err(panic) => tool_error(format!("The tool {} crashed: {}", self.name, panic_message(&*panic))).into(),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Entry")
            .field("name", &self.name)
            .field("toolset", &self.toolset)
            .finish_non_exhaustive()
    }
}
