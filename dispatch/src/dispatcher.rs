//! The steps of a call.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use serde_json::Value;
use tokio::time::Instant;
use toolyard_protocol::{Budget, ToolError, ToolOutput, ToolResult, tool_error};
use toolyard_registry::{Approver, CallContext, Definition, Entry, Invoker, Registry, Scope};
use toolyard_toolsets::{Catalog, Lookup, SearchSettings, Toolsets};
use tracing::Instrument;

use crate::coerce::coerce;
use crate::edits::EditApproval;
use crate::validate::{Validators, ignored_arguments};
use crate::{Call, Hook, Next};

/// These need an agent's own state, so only its host can register them.
const LOOP_OWNED: [&str; 4] = ["todo", "memory", "session_search", "delegate_task"];
/// How long a cancelled handler has to end its work and return what it has so far.
const CANCELLATION_GRACE: Duration = Duration::from_secs(10);
const WARNING_FIELD: &str = "_warning";

/// Carries out calls. Use it through a [`CallContext`].
pub struct Dispatcher {
    catalog: Arc<Catalog>,
    validators: Validators,
    hooks: Vec<Arc<dyn Hook>>,
    edit_approval: Option<EditApproval>,
}

impl Dispatcher {
    /// A dispatcher for the tools of a catalog, with no hooks.
    pub fn new(catalog: impl Into<Arc<Catalog>>) -> Self {
        Self { catalog: catalog.into(), validators: Validators::default(), hooks: Vec::new(), edit_approval: None }
    }

    /// The same, with the built-in toolsets and the default settings of tool search.
    pub fn for_registry(registry: Arc<Registry>) -> Self {
        Self::new(Catalog::new(registry, Toolsets::default(), SearchSettings::default()))
    }

    /// Adds a hook after those already there.
    #[must_use]
    pub fn with_hook(mut self, hook: Arc<dyn Hook>) -> Self {
        self.hooks.push(hook);
        self
    }

    /// Asks before each call of a tool whose effect is [`Edits`](toolyard_registry::Effect::Edits).
    /// No answer by the deadline is a refusal. A lasting answer holds for all edits while the dispatcher lives.
    #[must_use]
    pub fn with_edit_approver(self, approver: Arc<dyn Approver>, deadline: Duration) -> Self {
        Self { edit_approval: Some(EditApproval::new(approver, deadline)), ..self }
    }

    async fn dispatch(&self, name: &str, mut arguments: Value, context: CallContext) -> ToolResult {
        let entry = match self.catalog.lookup(name, context.scope()) {
            Lookup::Tool(entry) => entry,
            Lookup::Relay(entry) => {
                self.prepare(&entry, &mut arguments)?;
                return Ok(entry.run(arguments, context).await);
            }
            Lookup::OutOfScope => {
                return Err(tool_error(format!("The tool `{name}` is not enabled for you. Use the tools you have.")));
            }
            _ => return Err(self.unknown_tool(name, context.scope())),
        };
        let warnings = self.prepare(&entry, &mut arguments)?;
        let budget = entry.budget();
        let call = Call { entry, arguments, context };
        tokio::select! {
            biased;
            () = call.context.cancellation().cancelled() => return Err(cancelled("It had not started.")),
            admitted = self.admit(&call) => admitted?,
        }
        let mut output = self.execute(call).await;
        add_warnings(&mut output, warnings);
        Ok(output.finish(budget))
    }

    fn unknown_tool(&self, name: &str, scope: &Scope) -> ToolError {
        if LOOP_OWNED.contains(&name) {
            return tool_error(format!(
                "`{name}` must be handled by the agent loop, and this host does not handle it."
            ));
        }
        tool_error(format!("There is no tool named `{name}`.{}", self.catalog.suggest(name, scope)))
    }

    fn prepare(&self, entry: &Arc<Entry>, arguments: &mut Value) -> Result<Vec<String>, ToolError> {
        let mut warnings = coerce(arguments, &entry.schema().parameters);
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        warnings.extend(ignored_arguments(entry, arguments));
        self.validators.check(entry, arguments).map(|()| warnings)
    }

    async fn admit(&self, call: &Call) -> Result<(), ToolError> {
        if let Some(probe) = call.entry.probe() {
            let unavailable = |reason| tool_error(format!("The tool `{}` is unavailable: {reason}", call.name()));
            probe.check().await.map_err(unavailable)?;
        }
        for hook in &self.hooks {
            hook.before(call).await?;
        }
        match &self.edit_approval {
            Some(approval) => approval.check(call).await,
            None => Ok(()),
        }
    }

    async fn execute(&self, call: Call) -> ToolOutput {
        let context = call.context.clone();
        let observed = (!self.hooks.is_empty()).then(|| call.clone());
        let started = Instant::now();
        let handled = within_grace(&context, caught(Next(&self.hooks).run(call))).await;
        let handled = handled.unwrap_or_else(|| Err(cancelled("It may have done part of its work.")));
        let mut output = handled.unwrap_or_else(ToolOutput::from);
        let duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        tracing::debug!(duration_ms, failed = output.is_error(), "the call ended");

        context.host().secrets().mask(&mut output.value);
        if let Some(call) = observed
            && let Some(Some(replacement)) = within_grace(&context, self.review(&call, &output, duration_ms)).await
        {
            output = replacement;
            context.host().secrets().mask(&mut output.value);
        }
        output
    }

    /// The tool has run by now, so a hook that panics must not cost the caller its result.
    async fn review(&self, call: &Call, output: &ToolOutput, duration_ms: u64) -> Option<ToolOutput> {
        for hook in &self.hooks {
            caught(hook.after(call, output, duration_ms)).await.ok();
        }
        for hook in &self.hooks {
            if let Ok(Some(replacement)) = caught(hook.transform(call, output)).await {
                return Some(replacement);
            }
        }
        None
    }
}

#[async_trait]
impl Invoker for Dispatcher {
    async fn invoke(&self, name: &str, arguments: Value, context: CallContext) -> ToolOutput {
        let span = tracing::info_span!("call", tool = name, agent = context.agent().id());
        let host = Arc::clone(context.host());
        // Work that a handler has spawned hears of it if the caller drops this future.
        let cancellation = context.cancellation().child_token();
        let abandoned = cancellation.clone().drop_guard();
        let call = self.dispatch(name, arguments, context.with_cancellation(cancellation));
        let result = caught(call).instrument(span).await.flatten();
        abandoned.disarm();
        result.unwrap_or_else(|refusal| {
            let mut output = ToolOutput::from(refusal);
            host.secrets().mask(&mut output.value);
            output.finish(Budget::default())
        })
    }

    async fn tools(&self, scope: &Scope) -> Arc<[Definition]> {
        self.catalog.tools(scope).await
    }

    async fn definitions(&self, scope: &Scope) -> Arc<[Definition]> {
        self.catalog.definitions(scope).await
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Dispatcher").field("hooks", &self.hooks.len()).finish_non_exhaustive()
    }
}

/// The work's result, unless it is still running when the grace after a cancellation is over.
/// A sub-agent gets less than its parent, which then still has time to report what the others finished.
async fn within_grace<T>(context: &CallContext, work: impl Future<Output = T>) -> Option<T> {
    let overdue = async {
        context.cancellation().cancelled().await;
        let generations = 1 + context.agent().ancestors().count();
        tokio::time::sleep(CANCELLATION_GRACE.div_f64(generations as f64)).await;
    };
    tokio::select! {
        biased;
        result = work => Some(result),
        () = overdue => None,
    }
}

async fn caught<T>(work: impl Future<Output = T>) -> Result<T, ToolError> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let error = tool_error(format!("A hook or approver crashed: {}", message.unwrap_or("no message")));
        tracing::error!("{error}");
        error
    })
}

fn cancelled(detail: &str) -> ToolError {
    tool_error(format!("The call was cancelled. {detail}")).with("status", "interrupted")
}

fn add_warnings(output: &mut ToolOutput, mut warnings: Vec<String>) {
    if let (false, Value::Object(fields)) = (warnings.is_empty(), &mut output.value) {
        warnings.extend(fields.get(WARNING_FIELD).and_then(Value::as_str).map(str::to_owned));
        fields.insert(WARNING_FIELD.into(), warnings.join(" ").into());
    }
}
