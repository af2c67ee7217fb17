//! Answers outside MCP servers' requests for a completion with the runtime's model.

use std::sync::Arc;

use toolyard_delegate::model::{self, Message, Model, Reply, Request, Stop};
use toolyard_mcp::{Sample, Sampler, SamplingRequest, Turn};
use toolyard_registry::{BoxError, Host, async_trait};

/// Makes the runtime's model its sampler, unless it has no model or the host has supplied a sampler.
pub(super) fn offer_the_model(host: &Host) {
    if let Ok(model) = model::configured(host) {
        host.service_or_insert_with::<Arc<dyn Sampler>>(|| Arc::new(ModelSampler { model }));
    }
}

struct ModelSampler {
    model: Arc<dyn Model>,
}

#[async_trait]
impl Sampler for ModelSampler {
    async fn sample(&self, asked: SamplingRequest) -> Result<Sample, BoxError> {
        let messages: Vec<Message> = asked.turns.into_iter().map(message).collect();
        let mut request = Request::new(asked.system.as_deref().unwrap_or_default(), &messages);
        request.max_tokens = Some(asked.max_tokens);
        request.temperature = asked.temperature.map(f64::from);
        request.stop_sequences = &asked.stop_sequences;
        let reply = self.model.complete(&request).await?;
        let sample = Sample::new(self.model.name(), reply.text);
        Ok(if reply.stop == Stop::Length { sample.cut_off() } else { sample })
    }
}

fn message(turn: Turn) -> Message {
    if turn.from_model {
        Message::Assistant(Reply::text(turn.text))
    } else {
        Message::user_with(turn.text, turn.images)
    }
}
