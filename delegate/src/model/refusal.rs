//! Reads what a server means by a failure. Servers share no error codes, so this goes by their words.

use reqwest::StatusCode;
use serde_json::Value;

use super::error::Fault;
use crate::text::clip;

/// How much of a message is read. Some servers go on to echo the whole request, which would match anything.
const READ_CHARS: usize = 600;

const OVERFLOW: [&str; 16] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "context length",
    "context window",
    "context size",
    "context limit",
    "contextwindowexceedederror",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "input token count",
    "exceeded model token limit",
    "exceed the configured limit",
    "reduce the length of the messages",
];
const STALE_REASONING: [&str; 7] = [
    "invalid signature",
    "thought signature",
    "bound to a different conversation",
    "invalid_encrypted_content",
    "could not be decrypted",
    "required reasoning item",
    "required following item",
];
/// A 429 with one of these lasts until somebody pays.
const OUT_OF_CREDIT: [&str; 6] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
];

/// A failure that a server has reported.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    /// The server's own explanation, which may hold the key.
    pub(super) detail: String,
    /// The lower-case words of the explanation and of the error's codes, each with a space before and after it.
    words: String,
}

impl Refusal {
    /// Reads the JSON that reports a failure. If that has no message, the body's text stands in.
    pub(super) fn read(status: StatusCode, report: &Value, text: &str) -> Self {
        let error = report.get("error").unwrap_or(report);
        let places = [&error["message"], error, &report["message"], &report["detail"]];
        let detail = places.into_iter().find_map(Value::as_str).unwrap_or(text).to_owned();
        // OpenRouter says only that its provider failed, and passes that provider's words on in `raw`.
        let others = [&error["code"], &error["type"], &error["param"], &error["metadata"]["raw"]];
        let mut words = String::from(" ");
        for part in others.into_iter().filter_map(Value::as_str).chain([detail.as_str()]) {
            let part = clip(part, READ_CHARS).to_lowercase();
            for word in part.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()) {
                words.push_str(word);
                words.push(' ');
            }
        }
        Self { status, detail, words }
    }

    /// Whether the server used one of these phrases, which are lower-case words with single spaces between them.
    pub(super) fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(&format!(" {phrase} ")))
    }

    pub(super) fn is_out_of_credit(&self) -> bool {
        self.mentions(&OUT_OF_CREDIT)
    }

    /// Whether the status can mean that something in the request is wrong. OpenRouter answers 404 when no provider
    /// takes pictures, and llama.cpp answers 500 to much that it cannot read.
    pub(super) fn may_blame_the_request(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 404 | 413 | 415 | 422 | 500)
    }

    pub(super) fn fault(&self) -> Fault {
        if !self.may_blame_the_request() {
            Fault::Other
        } else if self.mentions(&OVERFLOW) {
            Fault::Overflow
        } else if self.status == StatusCode::PAYLOAD_TOO_LARGE || self.mentions(&["request_too_large"]) {
            Fault::TooLarge
        } else if self.mentions(&STALE_REASONING) {
            Fault::StaleReasoning
        } else {
            Fault::Content
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_fault_is_known_by_its_code_or_its_words() {
        for (status, error, fault) in [
            (400, json!({"message": "prompt is too long: 210000 tokens > 200000 maximum"}), Fault::Overflow),
            (400, json!({"message": "No.", "code": "context_length_exceeded"}), Fault::Overflow),
            (
                400,
                json!({"message": "Provider returned error", "metadata": {"raw": "Prompt is too long"}}),
                Fault::Overflow,
            ),
            (500, json!("the request exceeds the available context size"), Fault::Overflow),
            (413, json!({"message": "No."}), Fault::TooLarge),
            (400, json!({"message": "messages.1: Invalid `signature` in `thinking` block"}), Fault::StaleReasoning),
            (400, json!({"message": "Could not process image"}), Fault::Content),
            (429, json!({"message": "Your input token count is over this minute's limit"}), Fault::Other),
        ] {
            let refusal = Refusal::read(StatusCode::from_u16(status).unwrap(), &json!({"error": error}), "");
            assert_eq!(refusal.fault(), fault, "{error}");
        }
    }

    #[test]
    fn only_whole_words_are_mentioned() {
        let refusal = Refusal::read(StatusCode::BAD_REQUEST, &Value::Null, "The upstream refused `top_k`.");
        assert_eq!([refusal.mentions(&["stream"]), refusal.mentions(&["refused top_k"])], [false, true]);
    }
}
