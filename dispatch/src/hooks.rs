//! What a host can do around every call.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use toolyard_protocol::{ToolError, ToolOutput};
use toolyard_registry::{CallContext, Entry};

use crate::checks::Checks;
use crate::interruption::unless_cancelled;

/// A call whose arguments have been coerced and checked.
#[derive(Debug, Clone)]
pub struct Call {
    entry: Arc<Entry>,
    arguments: Value,
    context: CallContext,
    state: ArgumentState,
}

/// Which checks a call's present arguments have passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ArgumentState {
    /// They are the caller's own, which dispatch checks before any hook can change them.
    Original,
    /// A hook has just changed them, so they have passed none.
    Changed,
    /// A hook has changed them, and they are valid. They have not been approved.
    Revalidated,
}

impl Call {
    pub(crate) fn new(entry: Arc<Entry>, arguments: Value, context: CallContext) -> Self {
        Self { entry, arguments, context, state: ArgumentState::Original }
    }

    /// The tool's name. For a call made through `tool_call`, it is that of the real tool.
    pub fn name(&self) -> &str {
        self.entry.name()
    }

    /// The tool.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// The arguments.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Who is calling.
    pub fn context(&self) -> &CallContext {
        &self.context
    }

    /// The same call with other arguments. [`Next::run`] validates them, and has them approved if they need that.
    #[must_use]
    pub fn with_arguments(self, arguments: Value) -> Self {
        if arguments == self.arguments {
            return self;
        }
        Self { arguments, state: ArgumentState::Changed, ..self }
    }
}

/// Takes part in every call, also those made by scripts and sub-agents. Hooks run in the order they were added.
#[async_trait]
pub trait Hook: Send + Sync {
    /// Blocks the call by returning an error, which becomes its result. A panic blocks it too.
    async fn before(&self, _call: &Call) -> Result<(), ToolError> {
        Ok(())
    }

    /// Wraps the handler, as middleware: it may change the call, repeat it or answer in its place.
    /// The first hook is the outermost.
    async fn around(&self, call: Call, next: Next<'_>) -> ToolOutput {
        next.run(call).await
    }

    /// Sees the result of a call that reached [`around`](Self::around), with secrets masked, and how long it took.
    /// The call has the arguments that the hooks passed on. An [`Observer`](crate::Observer) also hears of the calls
    /// that were refused earlier.
    async fn after(&self, _call: &Call, _output: &ToolOutput, _duration_ms: u64) {}

    /// Replaces the result. The first hook to answer wins.
    async fn transform(&self, _call: &Call, _output: &ToolOutput) -> Option<ToolOutput> {
        None
    }
}

/// One call's way through the hooks to its handler.
pub(crate) struct Chain<'a> {
    hooks: &'a [Arc<dyn Hook>],
    checks: &'a Checks,
    /// The call as it last reached the end of the chain, if a hook had changed it.
    changed_call: Mutex<Option<Call>>,
}

impl<'a> Chain<'a> {
    pub(crate) fn new(hooks: &'a [Arc<dyn Hook>], checks: &'a Checks) -> Self {
        Self { hooks, checks, changed_call: Mutex::new(None) }
    }

    pub(crate) async fn run(&self, call: Call) -> ToolOutput {
        Next { hooks: self.hooks, chain: self }.run(call).await
    }

    pub(crate) fn into_changed_call(self) -> Option<Call> {
        self.changed_call.into_inner()
    }

    /// Runs the handler. An approval that was given for other arguments does not count, so it is asked for again.
    async fn handle(&self, call: Call) -> ToolOutput {
        let is_changed = call.state != ArgumentState::Original;
        *self.changed_call.lock() = is_changed.then(|| call.clone());
        if is_changed {
            let approval = self.checks.approve_edit(&call.entry, &call.arguments, &call.context);
            if let Err(refusal) = unless_cancelled(&call.context, approval).await {
                return refusal.into();
            }
        }
        call.entry.run(call.arguments, call.context).await
    }
}

/// The remaining hooks, and then the handler.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    hooks: &'a [Arc<dyn Hook>],
    chain: &'a Chain<'a>,
}

impl Next<'_> {
    /// Carries on with the call. If its arguments were changed to ones that the tool's schema rejects, the result is
    /// that refusal.
    pub async fn run(self, mut call: Call) -> ToolOutput {
        if call.state == ArgumentState::Changed {
            // The warnings are dropped: they would tell the caller about arguments that it never sent.
            if let Err(refusal) = self.chain.checks.validate(&call.entry, &mut call.arguments) {
                return refusal.with("changed_by_hook", true).into();
            }
            call.state = ArgumentState::Revalidated;
        }
        match self.hooks.split_first() {
            Some((hook, rest)) => hook.around(call, Next { hooks: rest, ..self }).await,
            None => self.chain.handle(call).await,
        }
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Next").field("hooks", &self.hooks.len()).finish()
    }
}
