//! Gets one reply from a model, and mends the history where that is what keeps the server from giving one.

use toolyard_protocol::MaskingStream;
use toolyard_registry::CallContext;

use super::history::{History, Preamble, Withdrawal};
use crate::events::{AgentEvent, announce, announce_notice};
use crate::model::{Fault, Model, ModelError, Piece, Reply, Request};
use crate::settings::Settings;

/// A conversation is shortened once it fills this share of a known context. The rest is room for the reply.
const FULL_PERCENT: u64 = 80;
/// The share of a known context that the steps are then cut down to.
const SHORTENED_PERCENT: u64 = 30;
/// Steps that take less of the context than this are not worth losing: the tools and the goal are what fills it.
const WORTH_SHORTENING_PERCENT: u64 = 5;
/// How often the steps are halved for one request before the agent gives up.
const MAX_SHORTENINGS: u32 = 8;

const CANNOT_SHORTEN: &str = "The conversation cannot be shortened any further. Give a shorter goal, fewer \
    --toolsets, or a model with a larger context";

/// Whether a reply may call tools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Calls {
    Allowed,
    Forbidden,
}

/// One step of an agent, which may take several requests.
pub(super) struct Asking<'a> {
    pub(super) model: &'a dyn Model,
    pub(super) context: &'a CallContext,
    pub(super) preamble: &'a Preamble,
    pub(super) history: &'a mut History,
    pub(super) calls: Calls,
}

impl Asking<'_> {
    pub(super) async fn reply(mut self) -> Result<Reply, ModelError> {
        let removed = self.history.limit_pictures();
        if removed > 0 {
            announce_notice(
                self.context,
                format!("took {removed} image(s) out of the conversation, which had too many"),
            );
        }
        self.shorten_if_full();
        let mut shortenings = 0;
        loop {
            let error = match self.request().await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // Each remedy uses up what it acts on, so none is tried for ever.
            let is_mended = match error.fault {
                Fault::Overflow => self.halve(&mut shortenings),
                Fault::TooLarge => self.withdraw_pictures(&error) || self.halve(&mut shortenings),
                Fault::Content => self.withdraw_pictures(&error),
                Fault::StaleReasoning => self.forget_reasoning(),
                Fault::Other => false,
            };
            if is_mended {
                continue;
            }
            let is_overflow = error.fault == Fault::Overflow;
            return Err(if is_overflow {
                ModelError::context_overflow(format!("{error}. {CANNOT_SHORTEN}"))
            } else {
                error
            });
        }
    }

    /// Makes one request, and announces the reply's text as it arrives.
    async fn request(&self) -> Result<Reply, ModelError> {
        let context = self.context;
        let mut request = Request::new(&self.preamble.system, self.history.messages());
        request.tools = &self.preamble.tools;
        request.text_only = self.calls == Calls::Forbidden;
        request.results = context.results();

        let announce_text = |text: String| {
            if !text.is_empty() {
                announce(context, AgentEvent::Text { text });
            }
        };
        // Made with the first text of each attempt. A secret may be split between two pieces.
        let mut masking: Option<MaskingStream> = None;
        let mut listener = |piece: Piece| match piece {
            Piece::Text(text) => {
                let masking = masking.get_or_insert_with(|| MaskingStream::new(context.host().secrets()));
                announce_text(masking.push(&text).into_owned());
            }
            Piece::Restart => {
                if masking.take().is_some() {
                    announce(context, AgentEvent::TextDiscarded);
                }
            }
        };
        let reply = self.model.stream(&request, &mut listener).await?;
        if let Some(mut masking) = masking {
            announce_text(masking.finish());
        }
        Ok(reply)
    }

    /// Shortens the conversation if the settings give the model's context, and the next request would nearly fill it.
    fn shorten_if_full(&mut self) {
        let settings: Option<Settings> = self.context.host().service();
        let Some(window) = settings.and_then(|settings| settings.context_tokens) else { return };
        let share = |percent: u64| window.saturating_mul(percent) / 100;
        if self.history.request_tokens() <= share(FULL_PERCENT) {
            return;
        }
        let step_tokens = self.history.step_tokens() as u64;
        if step_tokens > share(WORTH_SHORTENING_PERCENT) {
            let target = share(SHORTENED_PERCENT).min(step_tokens / 2);
            self.history.shorten(target as usize);
            announce_notice(self.context, "shortened the conversation, which had nearly filled the model's context");
        }
    }

    /// Halves the steps, and says whether another request is worth making.
    fn halve(&mut self, shortenings: &mut u32) -> bool {
        let before = self.history.step_tokens();
        if before == 0 || *shortenings == MAX_SHORTENINGS {
            return false;
        }
        self.history.shorten(before / 2);
        *shortenings += 1;
        // The estimate leaves out reasoning, which the first shortening may be the one to drop.
        let is_worthwhile = *shortenings == 1 || self.history.step_tokens() < before;
        if is_worthwhile {
            announce_notice(self.context, "shortened the conversation, which had outgrown the model's context");
        }
        is_worthwhile
    }

    /// Takes out the new pictures, or the older ones if there are no new. Says whether there were any.
    fn withdraw_pictures(&mut self, error: &ModelError) -> bool {
        for which in [Withdrawal::Unseen, Withdrawal::All] {
            let count = self.history.withdraw_pictures(which);
            if count > 0 {
                announce_notice(self.context, format!("trying again without {count} image(s), since {error}"));
                return true;
            }
        }
        false
    }

    fn forget_reasoning(&mut self) -> bool {
        let has_changed = self.history.forget_reasoning();
        if has_changed {
            announce_notice(self.context, "trying again without the model's earlier reasoning, which was refused");
        }
        has_changed
    }
}
