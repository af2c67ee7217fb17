//! What a client gives up when a server refuses a part of its requests.
//!
//! A request starts with everything that the model is thought to accept. When a refusal names a part of it, the client
//! sends it again without that part, and remembers the concession once a request has succeeded with it.

use std::collections::BTreeSet;

use super::error::Fault;
use super::refusal::Refusal;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Concession {
    NoPictures,
    /// Puts a reply of the assistant's between a user's message and the result or the user's message before it.
    AlternatingRoles,
    NoStreamUsage,
    NoStream,
    NoTemperature,
    NoStopSequences,
    /// Marks blocks of content for the cache, in place of the whole request.
    CacheByBlock,
    NoCache,
    /// Uses the other of `max_tokens` and `max_completion_tokens`.
    OtherLimitName,
    /// Lowers the limit on a reply that applies when the settings give none.
    ShortReplies,
    /// Uses the second-best kind of thinking.
    OtherThinking,
    NoThinking,
    NoEffort,
    NoEncryptedReasoning,
    NoReasoningFields,
}

pub(super) type Concessions = BTreeSet<Concession>;

/// The phrases of a server whose model reads no pictures at all, as opposed to one that refuses a single picture.
const TEXT_ONLY: &[&str] = &[
    "unknown variant image_url",
    "image_url is only supported",
    "support image input",
    "support image inputs",
    "image input is not supported",
    "not support images",
    "not support vision",
    "not a multimodal model",
];

/// The phrases that call for each concession, in the order in which the concessions are tried.
const SIGNS: [(Concession, &[&str]); 15] = [
    (Concession::NoPictures, TEXT_ONLY),
    (Concession::AlternatingRoles, &["role user after role", "roles must alternate"]),
    (Concession::NoStreamUsage, &["stream_options", "include_usage"]),
    (Concession::NoStream, &["stream", "streaming"]),
    (Concession::NoTemperature, &["temperature"]),
    (Concession::NoStopSequences, &["stop", "stop_sequences"]),
    (Concession::CacheByBlock, &["cache_control"]),
    (Concession::NoCache, &["cache_control"]),
    (Concession::OtherLimitName, &["max_completion_tokens"]),
    (Concession::ShortReplies, &["max_tokens"]),
    (Concession::OtherThinking, &["thinking"]),
    (Concession::NoThinking, &["thinking"]),
    (Concession::NoEffort, &["effort", "reasoning_effort", "output_config"]),
    (Concession::NoEncryptedReasoning, &["encrypted content", "encrypted_content", "include"]),
    (Concession::NoReasoningFields, &["reasoning", "reasoning_content", "reasoning_details"]),
];

impl Concession {
    /// The concessions that a refusal may call for, the likeliest first.
    pub(super) fn called_for_by(refusal: &Refusal) -> impl Iterator<Item = Self> {
        // A server's account of an overflow or of stale thinking names settings that are not at fault.
        let is_about_settings = refusal.fault() == Fault::Content;
        let signs = SIGNS.into_iter().filter(move |(_, phrases)| is_about_settings && refusal.mentions(phrases));
        signs.map(|(concession, _)| concession)
    }

    /// What the user should be told, if the concession changes what the model can do or what it costs.
    pub(super) fn warning(self) -> Option<&'static str> {
        match self {
            Self::NoPictures => Some("takes no pictures, so the model gets a note in place of each"),
            Self::NoCache => Some("refuses `cache_control`, so prompts may not be cached"),
            Self::NoThinking | Self::NoEffort => Some("refuses delegation.reasoning_effort, so its default applies"),
            _ => None,
        }
    }
}
