//! The answers to one client's requests.

use std::sync::{Arc, OnceLock};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, InitializeRequestParams, InitializeResult, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use toolyard_protocol::{ToolOutput, tool_error};
use toolyard_registry::{CancellationToken, Registry};

use super::call::Call;
use super::http::token_of;
use super::workspaces::Client;
use super::{Shared, convert, workspace_tools};

/// Lives as long as a session, or as long as one request in the stateless era.
pub(super) struct Handler {
    shared: Arc<Shared>,
    session: OnceLock<uuid::Uuid>,
    ended: CancellationToken,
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
        ServerConfig::new(capabilities).with_server_info(crate::implementation())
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
        let (registry, mut seen) = (Arc::clone(self.registry()), self.first_generation);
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
        if self.shared.workspaces.is_some() {
            workspace_tools::extend(&mut definitions);
        }
        Ok(ListToolsResult::with_all_items(definitions.iter().map(convert::tool).collect()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let answer = |output: ToolOutput| Ok(convert::result(&output).into());
        let client = Client { token: token_of(&request), session: self.session.get().copied() };
        if let Some(state) = &params.request_state {
            return match self.shared.parked.resume(client.token, state, params.input_responses) {
                Some(call) => call.drive(&self.shared, client.token, &request).await,
                None => answer(tool_error("That approval has expired or was used. Make the call afresh.").into()),
            };
        }
        let (name, mut arguments) = (params.name.into_owned(), params.arguments.unwrap_or_default());
        let mut lease = None;
        if let Some(workspaces) = &self.shared.workspaces {
            if let Some(result) = workspace_tools::call(workspaces, client, &name, &arguments).await {
                return answer(result.unwrap_or_else(ToolOutput::from));
            }
            let workspace = workspace_tools::take_argument(self.registry(), &name, &mut arguments);
            match workspace.and_then(|workspace| workspaces.enter(client, workspace)) {
                Ok(entered) => lease = Some(entered),
                Err(refusal) => return answer(refusal.into()),
            }
        }
        let call = Call::start(&self.shared, lease, name, arguments.into(), &request);
        call.drive(&self.shared, client.token, &request).await
    }
}
