//! What a call carries, and the one way to make a call.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolyard_protocol::{ToolError, ToolOutput};

use crate::agent::{Agent, Restriction, Scope};
use crate::approval::{Approval, Approver};
use crate::call::{CallId, CallState, ResultFormat};
use crate::definition::{Definition, LateTools};
use crate::facts::Need;
use crate::stream::CallStream;
use crate::types::{CallContext, Entry, Host, Invoker};

impl CallContext {
    /// A context for the agent `main`, with every tool in scope and nobody to ask.
    pub fn new(host: Arc<Host>, invoker: Arc<dyn Invoker>) -> Self {
        Self {
            host,
            invoker,
            agent: Agent::default(),
            scope: Scope::default(),
            cancellation: CancellationToken::new(),
            approver: None,
            progress: None,
            results: ResultFormat::default(),
            may_start_jobs: true,
            client: None,
            stream: None,
            call: None,
        }
    }

    /// Calls a tool.
    pub async fn invoke(&self, name: &str, arguments: Value) -> ToolOutput {
        self.invoker.invoke(name, arguments, self.clone()).await
    }

    /// Calls a tool that is in no registry, through the same checks, hooks and observers as any other.
    ///
    /// This suits a tool that a server offers its own clients: no listing shows it, and no script or sub-agent can
    /// reach it. The call is refused only if the scope [excludes](Scope::excludes) the tool.
    pub async fn invoke_entry(&self, entry: Arc<Entry>, arguments: Value) -> ToolOutput {
        self.invoker.invoke_entry(entry, arguments, self.clone()).await
    }

    /// Waits until the host's resolvers have registered the tools that are needed, or says why one cannot be had.
    pub async fn resolve(&self, need: &Need) -> Result<(), ToolError> {
        let resolvers = self.host.resolvers.read().clone();
        for resolver in resolvers {
            resolver.resolve(need, self).await?;
        }
        Ok(())
    }

    /// Every tool that this context can call.
    pub async fn tools(&self) -> Arc<[Definition]> {
        self.invoker.tools(&self.scope).await
    }

    /// The tools to show a model, with tool search standing in for folded ones.
    pub async fn definitions(&self) -> Arc<[Definition]> {
        self.invoker.definitions(&self.scope).await
    }

    /// The tools to show a model for a whole conversation, since providers bind caches and reasoning to the list.
    /// Tools that an outside server adds later are reached through tool search.
    pub async fn lasting_definitions(&self) -> Arc<[Definition]> {
        let may_grow = self.host.resolvers.read().iter().any(|resolver| resolver.may_add_to(&self.scope));
        let late_tools = if may_grow { LateTools::Possible } else { LateTools::Unexpected };
        self.invoker.lasting_definitions(&self.scope, late_tools).await
    }

    /// Acts as another agent, with the same scope. A sub-agent may start jobs even where its parent may not, since it
    /// stays to wait for them.
    #[must_use]
    pub fn with_agent(self, agent: Agent) -> Self {
        let is_sub_agent = agent.ancestors().next() == Some(&self.agent);
        let may_start_jobs = self.may_start_jobs || is_sub_agent;
        Self { agent, may_start_jobs, ..self }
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

    /// Sets the form in which the caller will show results, so that tools can size their pages for it.
    #[must_use]
    pub fn with_results(self, results: ResultFormat) -> Self {
        Self { results, ..self }
    }

    /// Says that the caller will not be there to follow a job, so no command may turn into one.
    #[must_use]
    pub fn foreground_only(self) -> Self {
        Self { may_start_jobs: false, ..self }
    }

    /// Keeps approvals apart from those of a server's other clients. An answer for the run then covers only this
    /// context and those made from it. An answer of "always" covers the contexts of the same `owner`, in any run.
    #[doc(hidden)]
    #[must_use]
    pub fn for_client(self, owner: &str) -> Self {
        Self { client: Some(owner.into()), ..self }
    }

    /// The owner that was given to [`for_client`](Self::for_client). The allocation lives as long as the client does.
    #[doc(hidden)]
    pub fn client(&self) -> Option<&Arc<str>> {
        self.client.as_ref()
    }

    /// Attaches a stream, for the handler of the next call to take.
    #[doc(hidden)]
    #[must_use]
    pub fn with_stream(self, stream: CallStream) -> Self {
        Self { stream: Some(Arc::new(Mutex::new(Some(stream)))), ..self }
    }

    /// Takes the stream that the caller attached, if there is one.
    #[doc(hidden)]
    pub fn take_stream(&self) -> Option<CallStream> {
        self.stream.as_ref()?.lock().take()
    }

    /// Begins a call: gives it the next id, and makes the call that this context served its parent.
    /// An [`Invoker`] does this once for each call.
    #[must_use]
    pub fn for_new_call(self) -> Self {
        let call = CallState::new(self.host.next_call_id(), self.call_id());
        Self { call: Some(Arc::new(call)), ..self }
    }

    /// The id of the call that this context serves. The context of a top-level caller serves none.
    pub fn call_id(&self) -> Option<CallId> {
        self.call.as_ref().map(|call| call.id)
    }

    /// The id of the call that made this one, such as the `execute_code` call of a script.
    pub fn parent_call_id(&self) -> Option<CallId> {
        self.call.as_ref()?.parent
    }

    /// Adds an approval to the record of the call that this context serves.
    pub fn record_approval(&self, approval: Approval) {
        if let Some(call) = &self.call {
            call.approvals.lock().push(approval);
        }
    }

    /// The approvals that the call has needed so far, granted or not, oldest first.
    pub fn approvals(&self) -> Vec<Approval> {
        self.call.as_ref().map(|call| call.approvals.lock().clone()).unwrap_or_default()
    }

    /// Has the call keep the arguments that its handler gets from now on, for [`runs`](Self::runs) to return.
    pub fn record_runs(&self) {
        if let Some(call) = &self.call {
            call.runs.lock().get_or_insert_default();
        }
    }

    /// The arguments of each run of the call's handler since [`record_runs`](Self::record_runs), oldest first.
    pub fn runs(&self) -> Vec<Value> {
        self.call.as_ref().and_then(|call| call.runs.lock().clone()).unwrap_or_default()
    }

    /// The form in which the caller will show results.
    pub fn results(&self) -> ResultFormat {
        self.results
    }

    /// Whether the caller will be there to follow a job.
    pub fn may_start_jobs(&self) -> bool {
        self.may_start_jobs
    }

    /// The registry, services and completion queue.
    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// Who is calling.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The tools that the caller may call.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The token that is cancelled when the caller no longer wants the answer.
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
