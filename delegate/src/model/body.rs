//! Reads the body of a model server's reply, which may be a failure although the status says otherwise.

use reqwest::StatusCode;
use serde_json::Value;

/// The status for an error's name that has one of these words. The first match counts.
const NAMED_FAILURES: [(&[&str], StatusCode); 4] = [
    (&["rate_limit", "too_many_requests", "resource_exhausted", "throttl"], StatusCode::TOO_MANY_REQUESTS),
    (&["overloaded", "unavailable"], StatusCode::SERVICE_UNAVAILABLE),
    (&["timeout", "deadline_exceeded"], StatusCode::GATEWAY_TIMEOUT),
    (&["server_error", "api_error", "internal", "upstream", "bad_gateway"], StatusCode::BAD_GATEWAY),
];

/// Parses a reply. A model that is cut off inside an emoji leaves half a surrogate pair, which becomes U+FFFD.
pub(super) fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&without_half_pairs(text)))
}

/// Replaces each `\uXXXX` escape that is half of a surrogate pair and lacks its other half.
fn without_half_pairs(mut rest: &str) -> String {
    const ESCAPE_BYTES: usize = r"\uXXXX".len();
    let code_unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(rest.len());
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        let first = code_unit(escape);
        let second = escape.get(ESCAPE_BYTES..).and_then(code_unit);
        let (replacement, consumed) = match (first, second) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (&escape[..2 * ESCAPE_BYTES], 2 * ESCAPE_BYTES),
            (Some(0xd800..=0xdfff), _) => ("\u{fffd}", ESCAPE_BYTES),
            // The second backslash of an escaped one starts no escape.
            _ if escape.starts_with(r"\\") => (r"\\", 2),
            _ => ("\\", 1),
        };
        mended.push_str(before);
        mended.push_str(replacement);
        rest = &escape[consumed..];
    }
    mended + rest
}

/// Finds a failure in the body of a 200, and returns its status and the object that reports it.
///
/// Some gateways answer 200 and put the upstream's failure in the body, even beside half a reply.
pub(super) fn failure_within(body: &Value) -> Option<(StatusCode, &Value)> {
    let choice = &body["choices"][0];
    for report in [body, choice] {
        if let Some(status) = status_of(&report["error"]) {
            return Some((status, report));
        }
    }
    if body["status"] == "failed" {
        return Some((status_or_guess(&body["error"]), body));
    }
    (choice["finish_reason"] == "error").then_some((StatusCode::BAD_GATEWAY, choice))
}

/// Finds a failure in an event of a stream, whose status was sent long before.
pub(super) fn failure_in_event(event: &Value) -> Option<(StatusCode, &Value)> {
    let error = match event["type"].as_str() {
        Some("error") => event.get("error").unwrap_or(event),
        Some("response.failed") => &event["response"]["error"],
        _ if !event["error"].is_null() => &event["error"],
        _ => return failure_within(event),
    };
    Some((status_or_guess(error), error))
}

/// An error with a name that stands for no status is taken to be about the request, and one with no name for a passing
/// fault.
fn status_or_guess(error: &Value) -> StatusCode {
    let has_name = error["code"].is_string() || error["type"].as_str().is_some_and(|name| name != "error");
    status_of(error).unwrap_or(if has_name { StatusCode::BAD_REQUEST } else { StatusCode::BAD_GATEWAY })
}

/// The HTTP status that an error stands for. A number in any of its fields counts before a name.
fn status_of(error: &Value) -> Option<StatusCode> {
    let fields = [&error["code"], &error["status"], &error["status_code"], &error["type"], error];
    let by_number = fields.into_iter().find_map(status_by_number);
    by_number.or_else(|| fields.into_iter().find_map(status_by_name))
}

fn status_by_number(field: &Value) -> Option<StatusCode> {
    let number: u16 = match field {
        Value::String(digits) => digits.trim().parse().ok()?,
        other => other.as_u64()?.try_into().ok()?,
    };
    if !(300..600).contains(&number) {
        return None;
    }
    StatusCode::from_u16(number).ok()
}

fn status_by_name(field: &Value) -> Option<StatusCode> {
    let name = field.as_str()?.to_lowercase().replace([' ', '-'], "_");
    let (_, status) = NAMED_FAILURES.iter().find(|(words, _)| words.iter().any(|word| name.contains(word)))?;
    Some(*status)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failure_is_known_by_its_number_or_its_name() {
        for (error, status) in [
            (json!({"code": 429}), Some(429)),
            (json!({"code": "429"}), Some(429)),
            (json!({"code": "402", "type": "server_error"}), Some(402)),
            (json!({"type": "overloaded_error"}), Some(503)),
            (json!({"type": "server_error", "code": null}), Some(502)),
            (json!({"code": "rate_limit_exceeded"}), Some(429)),
            (json!({"status": "UNAVAILABLE"}), Some(503)),
            (json!("Internal Server Error"), Some(502)),
            (json!({"type": "invalid_request_error", "message": "timeout must be a number"}), None),
            (json!(null), None),
        ] {
            let found = failure_within(&json!({"error": error})).map(|(status, _)| status.as_u16());
            assert_eq!(found, status, "{error}");
        }
    }

    #[test]
    fn only_half_pairs_are_replaced() {
        let parsed = parse(r#"["\ud83d\ude00 \ud83d", "\ude00\ud83d\n", "\\ud83d é \u00e9"]"#).unwrap();
        assert_eq!(parsed, json!(["😀 \u{fffd}", "\u{fffd}\u{fffd}\n", "\\ud83d é é"]));
        assert!(parse(r#""\ud83d\u00é \"#).is_err());
    }
}
