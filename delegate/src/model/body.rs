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

/// A model that is cut off inside an emoji leaves half a surrogate pair, which becomes U+FFFD.
pub(super) fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&without_half_pairs(text)))
}

fn without_half_pairs(mut rest: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(rest.len());
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        let (kept, length) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (&escape[..12], 12),
            (Some(0xd800..=0xdfff), _) => ("\u{fffd}", 6),
            _ if escape.starts_with(r"\\") => (r"\\", 2),
            _ => ("\\", 1),
        };
        mended.extend([before, kept]);
        rest = &escape[length..];
    }
    mended + rest
}

/// Some gateways answer 200 and put the upstream's failure in the body, even beside half a reply.
/// Returns its status and the object that holds it.
pub(super) fn failure_within(body: &Value) -> Option<(StatusCode, &Value)> {
    let choice = &body["choices"][0];
    let known = [body, choice].into_iter().find_map(|report| Some((status_of(&report["error"])?, report)));
    known.or((choice["finish_reason"] == "error").then_some((StatusCode::BAD_GATEWAY, choice)))
}

fn status_of(error: &Value) -> Option<StatusCode> {
    let marks = [&error["code"], &error["status"], &error["status_code"], &error["type"], error];
    let numbered = |mark: &Value| {
        let number = mark.as_u64().or_else(|| mark.as_str()?.trim().parse().ok())?;
        StatusCode::from_u16(number.try_into().ok()?).ok().filter(|status| (300..600).contains(&status.as_u16()))
    };
    let named = |mark: &Value| {
        let name = mark.as_str()?.to_lowercase().replace([' ', '-'], "_");
        let known = NAMED_FAILURES.iter().find(|(words, _)| words.iter().any(|word| name.contains(word)));
        known.map(|(_, status)| *status)
    };
    marks.into_iter().find_map(numbered).or_else(|| marks.into_iter().find_map(named))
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
