//! Making a tool, describing it, and running it.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolyard_protocol::{Budget, ErrorKind, TextResult, ToolOutput, ToolResult, tool_error};

use crate::agent::{Restriction, Scope};
use crate::bracket;
use crate::command;
use crate::definition::Definition;
use crate::facts::{Effect, Fact, Need, Origin, implied_by_hermes_name};
use crate::failure::{BoxError, panic_message};
use crate::probe::Probe;
use crate::schema::Schema;
use crate::types::{CallContext, Entry, RunsCommand};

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

impl Entry {
    /// Makes the entry of a typed tool.
    pub fn new<T: Tool>(tool: T) -> Self {
        let schema = Schema::of::<T::Args>(tool.description());
        let tool = Arc::new(tool);
        Self::untyped(T::NAME, T::TOOLSET, schema, move |arguments, context| {
            let tool = Arc::clone(&tool);
            async move {
                let args = serde_path_to_error::deserialize(arguments).map_err(|cause| {
                    let error = tool_error(format!("Invalid arguments for {}: {cause}", T::NAME));
                    error.with_kind(ErrorKind::InvalidArguments).with_source(cause)
                })?;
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
            aliases: Vec::new(),
            toolset: toolset.into(),
            schema,
            handler: Arc::new(move |arguments, context| handler(arguments, context).boxed()),
            probe: None,
            budget: Budget::default(),
            dynamic_schema: None,
            effect: Effect::default(),
            origin: Origin::default(),
            facts: Vec::new(),
            command: None,
            needs: None,
            renderer: None,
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

    /// Declares a fact about the tool.
    #[must_use]
    pub fn with_fact(mut self, fact: Fact) -> Self {
        self.facts.push(fact);
        self
    }

    /// Accepts another spelling of the tool's name in calls, scopes and toolsets. Listings, hooks and observers use
    /// the real name, and a tool that really has the other name wins.
    #[must_use]
    pub fn with_alias(mut self, alias: impl Into<String>) -> Self {
        self.aliases.push(alias.into());
        self
    }

    /// Declares that the tool runs shell commands. The host's [`CommandGuard`](crate::CommandGuard) is then asked just
    /// before the handler, about the very arguments that the handler gets. If an approval was needed and given, the
    /// result says so in the field `approval`.
    #[must_use]
    pub fn with_command(self, command: Arc<dyn RunsCommand>) -> Self {
        Self { command: Some(command), ..self }
    }

    /// Declares which other tools a call with given arguments needs, so that dispatch waits for them first.
    #[must_use]
    pub fn with_needs(self, needs: impl Fn(&Value) -> Vec<Need> + Send + Sync + 'static) -> Self {
        Self { needs: Some(Arc::new(needs)), ..self }
    }

    /// Sets how the tool's results read as plain text. [`TextResult`] says what a renderer does.
    /// It is not used for a [`ToolError`](toolyard_protocol::ToolError), since all of those read alike.
    #[must_use]
    pub fn with_text(self, renderer: impl Fn(&mut TextResult) + Send + Sync + 'static) -> Self {
        Self { renderer: Some(Arc::new(renderer)), ..self }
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

    /// The other spellings of the tool's name that a call may use.
    pub fn aliases(&self) -> &[String] {
        &self.aliases
    }

    /// Whether the fact holds for this tool.
    pub fn has(&self, fact: Fact) -> bool {
        self.facts().contains(&fact)
    }

    fn facts(&self) -> &[Fact] {
        if self.facts.is_empty() { implied_by_hermes_name(&self.name) } else { &self.facts }
    }

    /// The other tools that a call with these arguments needs.
    pub fn needs(&self, arguments: &Value) -> Vec<Need> {
        self.needs.as_ref().map(|needs| needs(arguments)).unwrap_or_default()
    }

    /// The schema for a caller who has these tools. The static one serves if the callback fails.
    pub fn schema_for(&self, tools: &BTreeSet<String>) -> Schema {
        let Some(callback) = &self.dynamic_schema else { return self.schema.clone() };
        let cause = match catch_unwind(AssertUnwindSafe(|| callback(&self.schema, tools))) {
            Ok(Ok(schema)) => return schema,
            Ok(Err(cause)) => cause.to_string(),
            Err(panic) => panic_message(&*panic).to_owned(),
        };
        tracing::warn!(tool = self.name, "the dynamic schema failed, so the static one serves: {cause}");
        self.schema.clone()
    }

    /// The tool as a caller who has these tools sees it.
    pub fn definition(&self, tools: &BTreeSet<String>) -> Definition {
        Definition {
            name: self.name.clone(),
            toolset: self.toolset.clone(),
            schema: self.schema_for(tools),
            effect: self.effect,
            facts: self.facts().to_vec(),
        }
    }

    /// Has the tool's command approved, if it declares one, and runs the handler. There are no other checks and no
    /// budget. A failure or a panic becomes an error result.
    ///
    /// This is for an [`Invoker`](crate::Invoker); everything else calls [`CallContext::invoke`]. Command approval is
    /// here so that no invoker can leave it out.
    pub async fn run(&self, arguments: Value, context: CallContext) -> ToolOutput {
        match AssertUnwindSafe(self.approve_and_handle(arguments, context)).catch_unwind().await {
            Ok(result) => result.unwrap_or_else(ToolOutput::from),
            Err(panic) => {
                let crash = tool_error(format!("The tool {} crashed: {}", self.name, panic_message(&*panic)));
                crash.with_kind(ErrorKind::Crashed).into()
            }
        }
    }

    async fn approve_and_handle(&self, arguments: Value, context: CallContext) -> ToolResult {
        let mut approval_note = None;
        if let Some(tool) = &self.command {
            let verdict = command::approve(tool.as_ref(), &arguments, &context).await;
            approval_note = verdict.map_err(|refusal| tool.refusal(refusal))?;
        }
        if let Some(call) = &context.call {
            call.handler_starts(&arguments);
        }
        let mut output = bracket::run_inside(self, arguments, context).await?;
        if let (Some(note), Value::Object(fields)) = (approval_note, &mut output.value) {
            fields.insert("approval".into(), note.into());
        }
        match self.renderer.clone() {
            Some(renderer) => Ok(output.rendered_by(move |text| renderer(text))),
            None => Ok(output),
        }
    }
}

impl Scope {
    /// Whether a restriction takes this tool out by its own name or by that of its toolset.
    /// Nothing else keeps a caller from a tool that is [in no registry](CallContext::invoke_entry).
    pub fn excludes(&self, entry: &Entry) -> bool {
        self.restrictions().iter().any(|restriction| match restriction {
            Restriction::WithoutTools(names) => names.contains(&entry.name),
            Restriction::WithoutToolsets(names) => names.contains(&entry.toolset),
            Restriction::OnlyTools(_) | Restriction::OnlyToolsets(_) => false,
        })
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
