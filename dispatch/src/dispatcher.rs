//! The steps of a call.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::Instant;
use toolyard_protocol::{Budget, ErrorKind, ToolError, ToolOutput, ToolResult, tool_error};
use toolyard_registry::{Approver, CallContext, Definition, Entry, Fact, Invoker, LateTools, Need, Registry, Scope};
use toolyard_toolsets::{Catalog, Lookup, SearchSettings, Toolsets};
use tracing::Instrument;

use crate::checks::Checks;
use crate::closing::CallsUnderWay;
use crate::edits::EditApproval;
use crate::hooks::{Call, Chain, Hook};
use crate::interruption::{cancelled, caught, unless_cancelled, within_grace};
use crate::observer::Observer;
use crate::trail::Trail;

const WARNING_FIELD: &str = "_warning";

/// Carries out calls. Use it through a [`CallContext`].
pub struct Dispatcher {
    catalog: Arc<Catalog>,
    checks: Checks,
    hooks: Vec<Arc<dyn Hook>>,
    observers: Vec<Arc<dyn Observer>>,
    under_way: CallsUnderWay,
}

/// How a caller names the tool that it wants.
enum Target<'a> {
    Name(&'a str),
    /// A tool that is in no registry.
    Entry(&'a Arc<Entry>),
}

impl Target<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Entry(entry) => entry.name(),
        }
    }
}

impl Dispatcher {
    /// A dispatcher for the tools of a catalog, with no hooks.
    pub fn new(catalog: impl Into<Arc<Catalog>>) -> Self {
        Self {
            catalog: catalog.into(),
            checks: Checks::default(),
            hooks: Vec::new(),
            observers: Vec::new(),
            under_way: CallsUnderWay::default(),
        }
    }

    /// A dispatcher for the tools of a registry, with the built-in toolsets and the default settings of tool search.
    pub fn for_registry(registry: Arc<Registry>) -> Self {
        Self::new(Catalog::new(registry, Toolsets::default(), SearchSettings::default()))
    }

    /// Adds a hook after those already there.
    #[must_use]
    pub fn with_hook(mut self, hook: Arc<dyn Hook>) -> Self {
        self.hooks.push(hook);
        self
    }

    /// Adds an observer, which hears of every call.
    #[must_use]
    pub fn with_observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observers.push(observer);
        self
    }

    /// Asks before each call of a tool whose effect is [`Edits`](toolyard_registry::Effect::Edits).
    /// No answer by the deadline is a refusal. A lasting answer holds for all edits while the dispatcher lives.
    #[must_use]
    pub fn with_edit_approver(mut self, approver: Arc<dyn Approver>, deadline: Duration) -> Self {
        self.checks.edit_approval = Some(EditApproval::new(approver, deadline));
        self
    }

    /// Cancels the calls under way, and refuses any later one.
    pub fn close(&self) {
        self.under_way.close();
    }

    /// [Closes](Self::close) the dispatcher, and waits until each call under way has returned its result so far.
    /// That takes at most 11 s. A call whose future is no longer polled is given up on after 1 s.
    pub async fn shutdown(&self) {
        self.under_way.close();
        self.under_way.wait().await;
    }

    /// Gives a call its id, its own cancellation token and its observers, and sees that it gets exactly one result.
    async fn serve(&self, target: Target<'_>, arguments: Value, caller: CallContext) -> ToolOutput {
        let cancellation = caller.cancellation().child_token();
        let context = caller.with_cancellation(cancellation.clone()).for_new_call();
        let mut trail = Trail::start(&self.observers, target.name(), &arguments, &context);
        // Work that a handler has spawned hears of it if the caller drops this future.
        let cancel_if_dropped = cancellation.drop_guard_ref();

        let span = tracing::info_span!("call", tool = target.name(), agent = context.agent().id());
        // Each async wrapper holds its future twice over, so the large ones here and in `execute` are boxed.
        let steps = caught(Box::pin(self.run_steps(target, arguments, &context, &mut trail))).instrument(span);
        let result = self.under_way.track(&cancellation, steps).await.flatten();
        cancel_if_dropped.disarm();

        let output = result.unwrap_or_else(|refusal| {
            ToolOutput::from(refusal).masked(&context.host().secrets()).finish(Budget::default())
        });
        if let Some(trail) = trail {
            trail.end(&output);
        }
        output
    }

    /// Takes a call through the steps that the crate's documentation lists. An error is a refusal.
    async fn run_steps(
        &self,
        target: Target<'_>,
        mut arguments: Value,
        context: &CallContext,
        trail: &mut Option<Trail<'_>>,
    ) -> ToolResult {
        let entry = match self.find(&target, context).await? {
            Lookup::Tool(entry) => entry,
            Lookup::Relay(entry) => {
                // The call that it relays meets the hooks and the budget, so this one must not meet them again.
                self.checks.validate(&entry, &mut arguments)?;
                return Ok(entry.run(arguments, context.clone()).await);
            }
            Lookup::OutOfScope => return Err(out_of_scope(target.name())),
            _ => return Err(self.catalog.unknown_tool(target.name(), context.scope())),
        };
        if let Some(trail) = trail {
            trail.found_tool(entry.name());
        }
        let warnings = self.checks.validate(&entry, &mut arguments)?;
        let budget = entry.budget();
        let call = Call::new(entry, arguments, context.clone());
        unless_cancelled(context, self.admit(&call)).await?;
        let mut output = self.execute(call, context).await;
        add_warnings(&mut output, warnings, context);
        Ok(output.finish(budget))
    }

    /// Looks a tool up. If no tool has the name, the host's resolvers get the chance to register one.
    async fn find(&self, target: &Target<'_>, context: &CallContext) -> Result<Lookup, ToolError> {
        let name = match *target {
            Target::Name(name) => name,
            Target::Entry(entry) if context.scope().excludes(entry) => return Ok(Lookup::OutOfScope),
            Target::Entry(entry) => return Ok(Lookup::Tool(Arc::clone(entry))),
        };
        let found = self.catalog.lookup(name, context.scope());
        if !matches!(found, Lookup::Unknown) {
            return Ok(found);
        }
        unless_cancelled(context, resolve(&Need::Tool(name.into()), context)).await?;
        Ok(self.catalog.lookup(name, context.scope()))
    }

    /// Runs the steps that can still refuse a valid call.
    async fn admit(&self, call: &Call) -> Result<(), ToolError> {
        if let Some(probe) = call.entry().probe()
            && let Err(reason) = probe.check().await
        {
            let error = tool_error(format!("The tool `{}` is unavailable: {reason}", call.name()));
            return Err(error.with_kind(ErrorKind::Unavailable));
        }
        for need in call.entry().needs(call.arguments()) {
            resolve(&need, call.context()).await?;
        }
        for hook in &self.hooks {
            hook.before(call).await.map_err(|refusal| refusal.or_kind(ErrorKind::Blocked))?;
        }
        self.checks.approve_edit(call.entry(), call.arguments(), call.context()).await
    }

    /// Runs the handler inside the hooks, and returns its masked result or the one that a hook put in its place.
    async fn execute(&self, call: Call, context: &CallContext) -> ToolOutput {
        let call_for_review = (!self.hooks.is_empty()).then(|| call.clone());
        let has_exact_results = call.entry().has(Fact::ExactResults);
        let chain = Chain::new(&self.hooks, &self.checks);
        let started = Instant::now();
        let output = match within_grace(context, caught(Box::pin(chain.run(call)))).await {
            Some(Ok(output)) => output,
            Some(Err(crash)) => crash.into(),
            None => cancelled("It may have done part of its work.").into(),
        };
        let duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        tracing::debug!(duration_ms, failed = output.is_error(), "the call ended");
        let is_exact = has_exact_results && !output.is_error();
        let output = if is_exact { output } else { output.masked(&context.host().secrets()) };

        let Some(call) = call_for_review else { return output };
        let call = chain.into_changed_call().unwrap_or(call);
        match within_grace(context, self.review(&call, &output, duration_ms)).await.flatten() {
            Some(replacement) => replacement.masked(&context.host().secrets()),
            None => output,
        }
    }

    /// Shows the hooks a result, and returns the first replacement that one of them offers.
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
        self.serve(Target::Name(name), arguments, context).await
    }

    async fn invoke_entry(&self, entry: Arc<Entry>, arguments: Value, context: CallContext) -> ToolOutput {
        self.serve(Target::Entry(&entry), arguments, context).await
    }

    async fn tools(&self, scope: &Scope) -> Arc<[Definition]> {
        self.catalog.tools(scope).await
    }

    async fn definitions(&self, scope: &Scope) -> Arc<[Definition]> {
        self.catalog.definitions(scope).await
    }

    async fn lasting_definitions(&self, scope: &Scope, late_tools: LateTools) -> Arc<[Definition]> {
        self.catalog.lasting_definitions(scope, late_tools).await
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Dispatcher").field("hooks", &self.hooks.len()).finish_non_exhaustive()
    }
}

async fn resolve(need: &Need, context: &CallContext) -> Result<(), ToolError> {
    context.resolve(need).await.map_err(|absence| absence.or_kind(ErrorKind::Unavailable))
}

fn out_of_scope(name: &str) -> ToolError {
    let error = tool_error(format!("The tool `{name}` is not enabled for you. Use the tools you have."));
    error.with_kind(ErrorKind::OutOfScope)
}

/// Puts the warnings about a call's arguments into its result, before any warning of the tool's own.
fn add_warnings(output: &mut ToolOutput, mut warnings: Vec<String>, context: &CallContext) {
    if warnings.is_empty() {
        return;
    }
    let Value::Object(fields) = &mut output.value else { return };
    if let Some(Value::String(own)) = fields.get(WARNING_FIELD) {
        warnings.push(own.clone());
    }
    let mut text = warnings.join(" ");
    context.host().secrets().mask_text(&mut text);
    fields.insert(WARNING_FIELD.into(), text.into());
}
