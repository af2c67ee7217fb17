//! What a server sends unasked: requests for the model or the user, progress, and news of changed tools.
#![expect(deprecated, reason = "the newest revision deprecates sampling, which servers still use")]

use std::sync::Arc;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ContentBlock, CreateMessageRequestParams, CreateMessageResult,
    ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationCapability, ProgressNotificationParam,
    ProtocolVersion, Role, SamplingMessage, SamplingMessageContentBlock,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use tokio::time::timeout;
use toolyard_registry::Host;

use super::content::Gathered;
use super::handlers::{Answer, Elicitor, Form, Sampler, SamplingRequest, Turn};
use super::scan;
use super::server::Server;
use crate::text::implementation;

fn refusal(reason: impl std::fmt::Display) -> ErrorData {
    ErrorData::invalid_request(format!("the client refused: {reason}"), None)
}

/// Handles what one connection receives.
pub(super) struct Inbound {
    server: Arc<Server>,
    sampler: Option<Arc<dyn Sampler>>,
    elicitor: Option<Arc<dyn Elicitor>>,
}

impl Inbound {
    /// Takes the host's sampler and elicitor, as far as the server's settings allow their use.
    pub(super) fn new(server: &Arc<Server>, host: &Host) -> Self {
        let settings = &server.settings;
        Self {
            server: Arc::clone(server),
            sampler: if settings.sampling.enabled { host.service() } else { None },
            elicitor: if settings.elicitation.enabled { host.service() } else { None },
        }
    }
}

impl ClientHandler for Inbound {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.sampling = self.sampler.as_ref().map(|_| Default::default());
        let forms = ElicitationCapability::new().with_form(Default::default());
        capabilities.elicitation = self.elicitor.as_ref().map(|_| forms);
        ClientConfig::new(capabilities, implementation()).with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn create_message(
        &self,
        params: CreateMessageRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        let limits = &self.server.settings.sampling;
        let sampler = self.sampler.as_ref().ok_or_else(|| refusal("no model is available to this server"))?;
        if params.tools.as_ref().is_some_and(|tools| !tools.is_empty()) {
            return Err(refusal("sampling with tools is not offered"));
        }
        self.server.samples.spend(&params, limits.max_request_bytes, limits.max_rpm).map_err(refusal)?;
        let request = SamplingRequest {
            server: self.server.name.clone(),
            system: params.system_prompt,
            turns: params.messages.into_iter().map(turn).collect::<Result<_, _>>()?,
            max_tokens: params.max_tokens.min(limits.max_tokens_cap),
            temperature: params.temperature,
            stop_sequences: params.stop_sequences.unwrap_or_default(),
        };
        let sample = match context.ct.run_until_cancelled(timeout(limits.timeout, sampler.sample(request))).await {
            Some(Ok(Ok(sample))) => sample,
            Some(Ok(Err(cause))) => {
                // The cause may name the host's endpoint or account, which is not the server's business.
                tracing::warn!(server = self.server.name, "sampling failed: {cause}");
                return Err(ErrorData::internal_error("the client's model failed", None));
            }
            _ => return Err(ErrorData::internal_error("the client's model did not answer in time", None)),
        };
        let stop_reason = if sample.is_cut_off { "maxTokens" } else { "endTurn" };
        let message = SamplingMessage::assistant_text(sample.text);
        Ok(CreateMessageResult::new(message, sample.model).with_stop_reason(stop_reason))
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let limits = &self.server.settings.elicitation;
        self.server.questions.spend(&params, limits.max_request_bytes, limits.max_rpm).map_err(refusal)?;
        let declined = || Ok(ElicitResult::new(ElicitationAction::Decline));
        let Some(elicitor) = &self.elicitor else { return declined() };
        let ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } = params else {
            return declined();
        };
        if self.server.callers.are_all_sub_agents() {
            return declined();
        }
        let schema = serde_json::to_value(requested_schema).map_err(refusal)?;
        let form = Form { server: self.server.name.clone(), message: scan::visible(&message), schema };
        Ok(match context.ct.run_until_cancelled(timeout(limits.timeout, elicitor.elicit(form))).await {
            Some(Ok(Answer::Accept(values))) => {
                ElicitResult::new(ElicitationAction::Accept).with_content(values.into())
            }
            Some(Ok(Answer::Decline)) => ElicitResult::new(ElicitationAction::Decline),
            _ => ElicitResult::new(ElicitationAction::Cancel),
        })
    }

    async fn on_progress(&self, params: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let message = params.message.unwrap_or_else(|| format!("progress {}", params.progress));
        self.server.callers.report_progress(&params.progress_token, &message);
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.server.tools_changed.notify_one();
    }
}

fn turn(message: SamplingMessage) -> Result<Turn, ErrorData> {
    let mut gathered = Gathered::default();
    for block in message.content.into_vec() {
        gathered.block(match block {
            SamplingMessageContentBlock::Text(text) => ContentBlock::Text(text),
            SamplingMessageContentBlock::Image(image) => ContentBlock::Image(image),
            _ => return Err(refusal("sampling takes only text and images")),
        });
    }
    Ok(Turn { from_model: message.role == Role::Assistant, text: gathered.take_text(), images: gathered.images })
}
