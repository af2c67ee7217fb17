//! Turns `reasoning_effort` into the thinking settings that a model accepts. Each generation of Claude has its own.

use serde_json::{Value, json};

use crate::model::concessions::Concession;
use crate::model::names::{Claude, Family};
use crate::model::wire::RequestOptions;

/// The API takes no smaller budget.
const LEAST_BUDGET: u32 = 1_024;

/// The values of a request's `thinking` and `output_config.effort`.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Thinking<'a> {
    pub(super) setting: Option<Value>,
    pub(super) effort: Option<&'a str>,
}

/// The ways to ask for more or less thinking.
#[derive(Clone, Copy)]
enum Kind {
    Adaptive,
    /// A number of tokens, which is all that Claude 4.5 and earlier take.
    Budget,
    Disabled,
    /// What Sonnet has in place of `disabled` from 5.5 on.
    BetweenTools,
    /// The least effort, for a model that always thinks.
    Least,
    /// Nothing, for a model that thinks only when asked.
    Unasked,
}

pub(super) fn choose<'a>(options: &RequestOptions<'a>, max_tokens: u32) -> Thinking<'a> {
    let Some(effort) = options.reasoning_effort else { return Thinking::default() };
    let [best, second_best] = kinds(effort, Claude::named(options.model_name()));
    let kind = if options.concedes(Concession::OtherThinking) { second_best } else { best };
    let of_type = |name: &str| Some(json!({"type": name}));
    let (setting, effort) = match kind {
        // `minimal` is OpenAI's word, which Anthropic lacks.
        Kind::Adaptive => (of_type("adaptive"), Some(if effort == "minimal" { "low" } else { effort })),
        Kind::Budget => (budget(effort, max_tokens), None),
        Kind::Disabled => (of_type("disabled"), None),
        Kind::BetweenTools => (of_type("between_tools"), None),
        Kind::Least => (None, Some("low")),
        Kind::Unasked => (None, None),
    };
    Thinking {
        setting: setting.filter(|_| !options.concedes(Concession::NoThinking)),
        effort: effort.filter(|_| !options.concedes(Concession::NoEffort)),
    }
}

/// The kind to try first, and the one to try if the server refuses that.
fn kinds(effort: &str, claude: Option<Claude>) -> [Kind; 2] {
    if effort != "none" {
        let takes_only_budgets = claude.is_some_and(|claude| claude.version <= (4, 5));
        return if takes_only_budgets { [Kind::Budget, Kind::Adaptive] } else { [Kind::Adaptive, Kind::Budget] };
    }
    let Some(Claude { family, version }) = claude else { return [Kind::Disabled, Kind::Least] };
    match family {
        _ if version < (5, 0) => [Kind::Unasked, Kind::Unasked],
        Family::Other => [Kind::Least, Kind::Unasked],
        Family::Opus if version >= (5, 5) => [Kind::Least, Kind::Unasked],
        Family::Sonnet if version >= (5, 5) => [Kind::BetweenTools, Kind::Least],
        Family::Haiku | Family::Sonnet | Family::Opus => [Kind::Disabled, Kind::Least],
    }
}

/// A budget that leaves half of the reply for its text and calls, if the reply is long enough for one.
fn budget(effort: &str, max_tokens: u32) -> Option<Value> {
    let wanted = match effort {
        "minimal" => LEAST_BUDGET,
        "low" => 2_048,
        "medium" => 8_192,
        "high" => 16_000,
        _ => 32_000,
    };
    let tokens = wanted.min(max_tokens / 2);
    (tokens >= LEAST_BUDGET).then(|| json!({"type": "enabled", "budget_tokens": tokens}))
}
