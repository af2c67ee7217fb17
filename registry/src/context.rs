//! What a call carries, and the one way to make a call.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolyard_protocol::ToolOutput;

use crate::{Agent, Approver, Effect, Host, Restriction, Schema, Scope};

/// A tool as one caller sees it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Definition {
    /// The name the model calls.
    pub name: String,
    /// The toolset it was registered in.
    pub toolset: String,
    /// Its description and parameters.
    pub schema: Schema,
    /// What a call can change.
    pub effect: Effect,
}

impl Definition {
    /// Makes a definition.
    pub fn new(name: &str, toolset: &str, schema: Schema, effect: Effect) -> Self {
        Self { name: name.into(), toolset: toolset.into(), schema, effect }
    }
}

/// Carries out calls. The `dispatch` crate has the real one.
#[async_trait]
pub trait Invoker: Send + Sync {
    /// Checks and runs one call, within the context's scope. Every failure is a result.
    async fn invoke(&self, name: &str, arguments: Value, context: CallContext) -> ToolOutput;

    /// Every available tool in the scope, ordered by name.
    async fn tools(&self, scope: &Scope) -> Arc<[Definition]>;

    /// What a model is shown: the same, but rarely used tools may be folded behind tool search.
    async fn definitions(&self, scope: &Scope) -> Arc<[Definition]> {
        self.tools(scope).await
    }
}

type Progress = dyn Fn(&str) + Send + Sync;

/// An agent's access to the tools: its identity, its scope, and how to cancel, report and ask.
#[derive(Clone)]
pub struct CallContext {
    host: Arc<Host>,
    invoker: Arc<dyn Invoker>,
    agent: Agent,
    scope: Scope,
    cancellation: CancellationToken,
    approver: Option<Arc<dyn Approver>>,
    progress: Option<Arc<Progress>>,
}

impl CallContext {
    /// A context for the agent `main`, with every tool in scope and nobody to ask.
    pub fn new(host: Arc<Host>, invoker: Arc<dyn Invoker>) -> Self {
        let (agent, scope, cancellation) = Default::default();
        Self { host, invoker, agent, scope, cancellation, approver: None, progress: None }
    }

    /// Calls a tool.
    pub async fn invoke(&self, name: &str, arguments: Value) -> ToolOutput {
        self.invoker.invoke(name, arguments, self.clone()).await
    }

    /// Every tool that this context can call.
    pub async fn tools(&self) -> Arc<[Definition]> {
        self.invoker.tools(&self.scope).await
    }

    /// The tools to show a model, with tool search standing in for folded ones.
    pub async fn definitions(&self) -> Arc<[Definition]> {
        self.invoker.definitions(&self.scope).await
    }

    /// Acts as another agent, with the same scope.
    #[must_use]
    pub fn with_agent(self, agent: Agent) -> Self {
        Self { agent, ..self }
    }

    /// Takes tools out of scope. Nothing puts them back.
    #[must_use]
    pub fn narrowed(self, restriction: Restriction) -> Self {
        Self { scope: self.scope.narrowed(restriction), ..self }
    }

    /// Sets the token that cancels calls.
    #[must_use]
    pub fn with_cancellation(self, cancellation: CancellationToken) -> Self {
        Self { cancellation, ..self }
    }

    /// Sets who is asked for approvals, if anyone.
    #[must_use]
    pub fn with_approver(self, approver: Option<Arc<dyn Approver>>) -> Self {
        Self { approver, ..self }
    }

    /// Sets who hears that a long call is still at work.
    #[must_use]
    pub fn with_progress(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(listener)), ..self }
    }

    /// The registry, services and completion queue.
    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// Who is calling.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// What they may call.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Cancelled when the caller no longer wants the answer.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// Who is asked for approvals.
    pub fn approver(&self) -> Option<&Arc<dyn Approver>> {
        self.approver.as_ref()
    }

    /// Says that the call is still at work.
    pub fn report_progress(&self, message: &str) {
        if let Some(listener) = &self.progress {
            listener(message);
        }
    }
}

impl fmt::Debug for CallContext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("CallContext");
        fields.field("agent", &self.agent).field("scope", &self.scope).finish_non_exhaustive()
    }
}
