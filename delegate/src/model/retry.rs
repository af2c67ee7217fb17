//! When a failed request is worth another try, and after how long.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A server that asks for more is out of quota rather than busy.
pub(super) const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_secs(120);

pub(super) fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..=599)
}

/// Doubles with each retry. Up to a quarter is taken off at random, so that children do not return together.
pub(super) fn backoff(retries_so_far: u32) -> Duration {
    let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(retries_so_far)).min(LONGEST_PAUSE);
    pause.mul_f64(1.0 - f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 1024.0)
}

/// What `retry-after-ms` or `Retry-After`, in seconds or as a date, asks for.
pub(super) fn requested_pause(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let until = |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default());
    let precise = header("retry-after-ms").and_then(seconds).map(|pause| pause / 1_000);
    precise.or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| until(text))))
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
            assert!((full * 3 / 4..=full).contains(&backoff(retries).as_millis()));
        }
    }
}
