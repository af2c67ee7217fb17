//! The answers to one client's requests.

use std::sync::{Arc, OnceLock};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CustomRequest, CustomResult, ErrorCode, InitializeRequestParams,
    InitializeResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use toolyard_protocol::ToolOutput;
use toolyard_registry::{CancellationToken, Registry};

use super::call::{Call, Outcome};
use super::invocation::{Invocation, Placement};
use super::shared::Shared;
use super::token::token_of;
use super::workspaces::{Client, Lease};
use super::{convert, extensions};
use crate::text::implementation;

/// Answers one client. A handler lives as long as a session, or as long as one request in the stateless era.
pub(super) struct Handler {
    shared: Arc<Shared>,
    /// Set by `initialize`, which only the older era has.
    session: OnceLock<uuid::Uuid>,
    /// Cancelled when the handler is dropped or the server stops.
    ended: CancellationToken,
    /// The registry's generation when the handler was made. The client is told of any later one.
    first_generation: u64,
}

impl Handler {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let first_generation = shared.context.host().registry().generation();
        Self { ended: shared.stop().child_token(), shared, session: OnceLock::new(), first_generation }
    }

    fn registry(&self) -> &Arc<Registry> {
        self.shared.context.host().registry()
    }

    /// Starts the call that a request asks for, in the workspace that its arguments name.
    fn start_call(&self, client: Client, params: CallToolRequestParams, request: &RequestContext<RoleServer>) -> Call {
        let placement = match extensions::pins_workspace(request) {
            true => Placement::Pinned(extensions::workspace(request)),
            false => Placement::ByArgument,
        };
        let arguments = params.arguments.unwrap_or_default();
        let invocation = Invocation::new(&self.shared, client, &params.name, arguments, placement);
        Call::start(invocation.caller(), &params.name, request, &self.shared.tasks, |context| invocation.run(context))
    }

    fn client_of(&self, request: &RequestContext<RoleServer>) -> Client {
        Client { token: token_of(request), session: self.session.get().copied() }
    }

    /// Makes the answer to a request that starts no call.
    fn answer(&self, output: impl Into<ToolOutput>, request: &RequestContext<RoleServer>) -> CallToolResponse {
        let output = output.into();
        let format = self.shared.context.results();
        let detailed = extensions::detailed_result(request, &output, format);
        detailed.unwrap_or_else(|| convert::result(&output, format)).into()
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        self.ended.cancel();
        if let (Some(workspaces), Some(session)) = (&self.shared.workspaces, self.session.get()) {
            workspaces.end_session(*session);
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build();
        let info = ServerConfig::new(capabilities).with_server_info(implementation());
        match &self.shared.instructions {
            Some(instructions) => info.with_instructions(instructions.as_str()),
            None => info,
        }
    }

    async fn initialize(
        &self,
        hello: InitializeRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        self.session.get_or_init(uuid::Uuid::new_v4);
        let result = self.negotiate_initialize(&hello);
        request.peer.set_peer_info(hello);
        result
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let registry = Arc::clone(self.registry());
        let mut seen = self.first_generation;
        self.shared.tasks.spawn(self.ended.clone().run_until_cancelled_owned(async move {
            loop {
                seen = registry.changed_since(seen).await;
                if context.peer.notify_tool_list_changed().await.is_err() {
                    break;
                }
            }
        }));
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut seen = self.first_generation;
        loop {
            tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                () = self.ended.cancelled() => return Ok(()),
                now = self.registry().changed_since(seen) => seen = now,
            }
            subscription.sink().notify_tool_list_changed().await.ok();
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.shared.give_head_start().await;
        let mut definitions = self.shared.context.definitions().await.to_vec();
        if let Some(tools) = &self.shared.workspace_tools {
            tools.extend(&mut definitions, self.registry(), self.shared.context.scope());
        }
        Ok(ListToolsResult::with_all_items(definitions.iter().map(convert::tool).collect()))
    }

    async fn on_custom_request(
        &self,
        CustomRequest { method, params, .. }: CustomRequest,
        request: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        match method.as_str() {
            extensions::DEFINITIONS => {
                self.shared.give_head_start().await;
                extensions::definitions(&self.shared.context, params).await
            }
            extensions::EVENTS => {
                let lease = extensions::workspace(&request)
                    .and_then(|workspace| self.shared.enter(self.client_of(&request), workspace))
                    .map_err(|refusal| ErrorData::invalid_params(refusal.to_string(), None))?;
                let context = lease.as_ref().map_or(&self.shared.context, Lease::context);
                extensions::events(context, params, &request.ct).await
            }
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None)),
        }
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let client = self.client_of(&request);
        let call = match &params.request_state {
            Some(key) => self.shared.parked.resume(client.token, key, params.input_responses),
            None => Ok(self.start_call(client, params, &request)),
        };
        let call = match call {
            Ok(call) => call,
            Err(refusal) => return Ok(self.answer(refusal, &request)),
        };
        Ok(match call.drive(&request).await? {
            Outcome::Answered(result) => result.into(),
            Outcome::NeedsApproval(paused) => match self.shared.parked.park(client.token, *paused) {
                Ok(question) => question.into(),
                Err(refusal) => self.answer(refusal, &request),
            },
        })
    }
}
