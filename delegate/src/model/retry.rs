//! When a failed request is worth another try, and after how long.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::header::HeaderMap;

use super::error::Fault;
use super::refusal::Refusal;

/// The first pause and the longest, before a random part of up to the same length again is added.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// The longest pause that a server may ask for. One that asks for more is out of quota rather than busy.
pub(super) const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_secs(120);

/// What a response's headers say about another try.
#[derive(Clone, Copy, Default)]
pub(super) struct Hints {
    pub(super) pause: Option<Duration>,
    should_retry: Option<bool>,
}

impl Hints {
    pub(super) fn read(headers: &HeaderMap, now: SystemTime) -> Self {
        let should_retry = headers.get("x-should-retry").and_then(|value| value.to_str().ok()?.parse().ok());
        Self { pause: requested_pause(headers, now), should_retry }
    }
}

/// Whether the same request could succeed later. A server that says so itself is believed.
pub(super) fn is_worthwhile(refusal: &Refusal, hints: Hints) -> bool {
    let is_transient = matches!(refusal.status.as_u16(), 408 | 409 | 429 | 500 | 502..=599);
    let will_last = refusal.is_out_of_credit() || refusal.fault() == Fault::Overflow;
    hints.should_retry.unwrap_or(is_transient && !will_last)
}

/// The pauses between tries, without end. They double, and are partly random so that sub-agents do not return together.
pub(super) fn pauses() -> impl Iterator<Item = Duration> + Send {
    let doubling = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
    doubling.with_jitter().without_max_times().build()
}

/// The pause that a server asks for in `retry-after-ms`, or in `Retry-After` as seconds or as a date.
fn requested_pause(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let as_seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    if let Some(thousandfold) = header("retry-after-ms").and_then(as_seconds) {
        return Some(thousandfold / 1_000);
    }
    let text = header("retry-after")?;
    if let Some(pause) = as_seconds(text) {
        return Some(pause);
    }
    let date = httpdate::parse_http_date(text).ok()?;
    Some(date.duration_since(now).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_retry_after_is_read() {
        for (name, value, milliseconds) in [
            ("retry-after", "2", Some(2_000)),
            ("retry-after", "0.5", Some(500)),
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "Thu, 01 Jan 1970 00:01:07 GMT", Some(7_000)),
            ("retry-after", "Thu, 01 Jan 1970 00:00:01 GMT", Some(0)),
            ("retry-after", "-1", None),
            ("retry-after", "soon", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
            assert_eq!(requested_pause(&headers, now), milliseconds.map(Duration::from_millis), "{value}");
        }
    }

    #[test]
    fn pauses_double_up_to_a_limit() {
        for (retries, full) in [(0, 500), (1, 1_000), (3, 4_000), (99, 30_000)] {
            let pause = pauses().nth(retries).unwrap();
            assert!((full / 2..=full).contains(&pause.as_millis()), "{pause:?} after {retries} retries");
        }
    }
}
