//! Lets a confined backend take part in calls, to ask about hosts and to name the rules that a call meets.

use std::sync::Arc;

use toolyard_dispatch::{Call, Hook, Next};
use toolyard_environments::{Confinement, Pool};
use toolyard_protocol::ToolOutput;
use toolyard_registry::{Effect, Fact, Origin, async_trait};

/// Returns the hook, if the pool's backend is confined.
pub(crate) fn hook(pool: &Pool) -> Option<Arc<dyn Hook>> {
    Some(Arc::new(Attendant(pool.provider().confinement()?)))
}

struct Attendant(Arc<dyn Confinement>);

#[async_trait]
impl Hook for Attendant {
    async fn around(&self, call: Call, next: Next<'_>) -> ToolOutput {
        let entry = call.entry();
        let effect = entry.effect();
        let may_use_sandbox = *entry.origin() == Origin::Local
            && matches!(effect, Effect::Reads | Effect::Edits | Effect::Acts)
            && !entry.has(Fact::Delegates);
        if !may_use_sandbox {
            return next.run(call).await;
        }
        self.0.attend(call.context(), effect, call.arguments(), Box::pin(next.run(call.clone()))).await
    }
}
