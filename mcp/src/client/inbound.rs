//! What a server sends unasked: requests for the model or the user, progress, and news of changed tools.
#![expect(deprecated, reason = "the newest revision deprecates sampling, which servers still use")]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ContentBlock, CreateMessageRequestParams, CreateMessageResult,
    ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationCapability, ProgressNotificationParam,
    ProtocolVersion, Role, SamplingMessage, SamplingMessageContentBlock,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::Serialize;
use tokio::time::{Instant, timeout};
use toolyard_registry::Host;

use super::content::Gathered;
use super::handlers::{Answer, Elicitor, Form, Sampler, SamplingRequest, Turn};
use super::link::Link;
use super::scan;
use crate::lock;

const MINUTE: Duration = Duration::from_secs(60);

/// The times of the last minute's requests. It outlives a connection, so reconnecting earns no more.
#[derive(Default)]
pub(super) struct Allowance(Mutex<VecDeque<Instant>>);

impl Allowance {
    fn spend(&self, request: &impl Serialize, max_bytes: usize, max_rpm: usize) -> Result<(), ErrorData> {
        let size = serde_json::to_vec(request).map_or(usize::MAX, |json| json.len());
        if size > max_bytes {
            return Err(refusal(format!("the request has {size} bytes, and max_request_bytes is {max_bytes}")));
        }
        let mut recent = lock(&self.0);
        recent.retain(|time| time.elapsed() < MINUTE);
        if recent.len() >= max_rpm {
            return Err(refusal(format!("the rate limit of {max_rpm} a minute (max_rpm) is reached")));
        }
        recent.push_back(Instant::now());
        Ok(())
    }
}

fn refusal(reason: impl std::fmt::Display) -> ErrorData {
    ErrorData::invalid_request(format!("the client refused: {reason}"), None)
}

pub(super) struct Inbound {
    link: Arc<Link>,
    sampler: Option<Arc<dyn Sampler>>,
    elicitor: Option<Arc<dyn Elicitor>>,
}

impl Inbound {
    pub(super) fn new(link: &Arc<Link>, host: &Host) -> Self {
        Self {
            sampler: host.service().filter(|_| link.settings.sampling.enabled),
            elicitor: host.service().filter(|_| link.settings.elicitation.enabled),
            link: Arc::clone(link),
        }
    }
}

impl ClientHandler for Inbound {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.sampling = self.sampler.as_ref().map(|_| Default::default());
        let forms = ElicitationCapability::new().with_form(Default::default());
        capabilities.elicitation = self.elicitor.as_ref().map(|_| forms);
        ClientConfig::new(capabilities, crate::implementation()).with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn create_message(
        &self,
        params: CreateMessageRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        let limits = &self.link.settings.sampling;
        let sampler = self.sampler.as_ref().ok_or_else(|| refusal("no model is available to this server"))?;
        if params.tools.as_ref().is_some_and(|tools| !tools.is_empty()) {
            return Err(refusal("sampling with tools is not offered"));
        }
        self.link.samples.spend(&params, limits.max_request_bytes, limits.max_rpm)?;
        let request = SamplingRequest {
            server: self.link.name.clone(),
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
                tracing::warn!(server = self.link.name, "sampling failed: {cause}");
                return Err(ErrorData::internal_error("the client's model failed", None));
            }
            _ => return Err(ErrorData::internal_error("the client's model did not answer in time", None)),
        };
        let message = SamplingMessage::assistant_text(sample.text);
        Ok(CreateMessageResult::new(message, sample.model).with_stop_reason("endTurn"))
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let limits = &self.link.settings.elicitation;
        self.link.questions.spend(&params, limits.max_request_bytes, limits.max_rpm)?;
        let (Some(elicitor), ElicitRequestParams::FormElicitationParams { message, requested_schema, .. }) =
            (self.elicitor.as_ref().filter(|_| !self.link.serves_only_sub_agents()), params)
        else {
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        };
        let schema = serde_json::to_value(requested_schema).map_err(refusal)?;
        let form = Form { server: self.link.name.clone(), message: scan::visible(&message), schema };
        Ok(match context.ct.run_until_cancelled(timeout(limits.timeout, elicitor.elicit(form))).await {
            Some(Ok(Answer::Accept(values))) => {
                ElicitResult::new(ElicitationAction::Accept).with_content(values.into())
            }
            Some(Ok(Answer::Decline)) => ElicitResult::new(ElicitationAction::Decline),
            _ => ElicitResult::new(ElicitationAction::Cancel),
        })
    }

    async fn on_progress(&self, params: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let message = params.message.as_deref().map_or_else(|| format!("progress {}", params.progress), scan::cleaned);
        self.link.report_progress(&message);
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.link.tools_changed.notify_one();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_allowance_returns_after_a_minute() {
        let allowance = Allowance::default();
        assert!(allowance.spend(&"too large", 5, 2).is_err());
        assert_eq!([(); 3].map(|()| allowance.spend(&"ok", 5, 2).is_ok()), [true, true, false]);
        tokio::time::advance(MINUTE).await;
        assert!(allowance.spend(&"ok", 5, 2).is_ok());
    }
}
