//! What a model's name says about the settings that it accepts.
//!
//! A name is only a first guess, since gateways rename models and new ones appear. A wrong guess costs one refused
//! request, after which the client makes a concession.

/// A model of Anthropic's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Claude {
    pub(super) family: Family,
    /// The major and the minor number. A name without them counts as the newest.
    pub(super) version: (u32, u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Haiku,
    Sonnet,
    Opus,
    /// Fable, Mythos or a later family.
    Other,
}

impl Claude {
    /// Reads names such as `claude-opus-4-5-20251101`, `claude-3-7-sonnet-latest` and `anthropic/claude-sonnet-4.6`.
    pub(super) fn named(model: &str) -> Option<Self> {
        let model = model.to_lowercase();
        let (_, rest) = model.split_once("claude")?;
        let words: Vec<&str> = rest.split(['-', '.', '_', '@']).collect();
        let families = [("haiku", Family::Haiku), ("sonnet", Family::Sonnet), ("opus", Family::Opus)];
        let family = families.into_iter().find(|(name, _)| words.contains(name));
        // A longer number is a date.
        let mut numbers = words.iter().filter(|word| word.len() <= 2).filter_map(|word| word.parse().ok());
        let major = numbers.next().unwrap_or(u32::MAX);
        let minor = numbers.next().unwrap_or(0);
        Some(Self { family: family.map_or(Family::Other, |(_, family)| family), version: (major, minor) })
    }
}

/// Whether this is one of OpenAI's reasoning models: `o1` and its successors, or GPT-5 and later.
pub(super) fn is_openai_reasoner(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or(model);
    let number_after =
        |prefix: &str| -> Option<u32> { name.strip_prefix(prefix)?.split(['-', '.']).next()?.parse().ok() };
    let is_late_gpt = number_after("gpt-").is_some_and(|generation| (5..30).contains(&generation));
    is_late_gpt || number_after("o").is_some()
}

/// Whether this is one of Mistral's models, whose templates take a user's message only after the assistant's.
pub(super) fn is_mistral(model: &str) -> bool {
    let model = model.to_lowercase();
    ["mistral", "mixtral", "codestral", "devstral", "magistral", "ministral"].iter().any(|name| model.contains(name))
}

/// Whether the model lets its caller choose a temperature.
pub(super) fn takes_temperature(model: &str) -> bool {
    let is_late_claude = Claude::named(model).is_some_and(|claude| claude.version >= (4, 7));
    !is_late_claude && !is_openai_reasoner(model)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_claude_is_read() {
        for (name, family, version) in [
            ("claude-haiku-4-5-20251001", Family::Haiku, (4, 5)),
            ("claude-sonnet-4-20250514", Family::Sonnet, (4, 0)),
            ("claude-3-7-sonnet-latest", Family::Sonnet, (3, 7)),
            ("anthropic/claude-opus-4.7", Family::Opus, (4, 7)),
            ("us.anthropic.claude-opus-5-v1:0", Family::Opus, (5, 0)),
            ("claude-mythos-preview", Family::Other, (u32::MAX, 0)),
        ] {
            assert_eq!(Claude::named(name), Some(Claude { family, version }), "{name}");
        }
        assert_eq!(Claude::named("qwen3-4-5"), None);
    }

    #[test]
    fn only_reasoning_models_refuse_a_temperature() {
        for name in ["gpt-5", "gpt-6.3-astra", "openai/o4-mini", "claude-opus-4-7", "anthropic/claude-fable-5.1"] {
            assert!(!takes_temperature(name), "{name}");
        }
        for name in ["gpt-4.1", "gpt-4o", "gpt-35-turbo", "gpt-oss-20b", "olmo-2", "claude-haiku-4-5", ""] {
            assert!(takes_temperature(name), "{name}");
        }
    }
}
