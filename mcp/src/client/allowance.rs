//! Limits the size and the rate of a server's requests to us.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

const MINUTE: Duration = Duration::from_secs(60);

/// Remembers when the last minute's requests came.
#[derive(Default)]
pub(super) struct Allowance {
    recent: Mutex<VecDeque<Instant>>,
}

impl Allowance {
    /// Counts a request, or says which limit it breaks.
    pub(super) fn spend(&self, request: &impl Serialize, max_bytes: usize, max_rpm: usize) -> Result<(), String> {
        let size = serde_json::to_vec(request).map_or(usize::MAX, |json| json.len());
        if size > max_bytes {
            return Err(format!("the request has {size} bytes, and max_request_bytes is {max_bytes}"));
        }
        let mut recent = self.recent.lock();
        recent.retain(|time| time.elapsed() < MINUTE);
        if recent.len() >= max_rpm {
            return Err(format!("the rate limit of {max_rpm} a minute (max_rpm) is reached"));
        }
        recent.push_back(Instant::now());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_allowance_returns_after_a_minute() {
        let allowance = Allowance::default();
        assert!(allowance.spend(&"too large", 5, 2).is_err());
        assert_eq!([(); 3].map(|()| allowance.spend(&"ok", 5, 2).is_ok()), [true, true, false]);
        tokio::time::advance(MINUTE).await;
        assert!(allowance.spend(&"ok", 5, 2).is_ok());
    }
}
