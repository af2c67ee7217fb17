//! Paces the reading of output that nobody wants.
//!
//! What a survivor prints has to be read, or the survivor would block for ever or die of SIGPIPE. Reading as fast as
//! `yes &` writes would take a whole core. So a burst is read at once, and beyond that the full pipe slows the writer.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const BURST_BYTES: usize = 8 << 20;
const BYTES_PER_MILLISECOND: usize = 640;
const PAUSE: Duration = Duration::from_millis(100);

/// An allowance of bytes that refills at a steady rate.
pub(crate) struct Throttle {
    allowance: usize,
    refilled_at: Instant,
}

impl Throttle {
    pub(crate) fn new() -> Self {
        Self { allowance: BURST_BYTES, refilled_at: Instant::now() }
    }

    /// Counts bytes that have been read, and pauses if they used up the allowance.
    pub(crate) async fn spend(&mut self, bytes: usize) {
        if bytes > self.allowance {
            self.refill();
        }
        while bytes.min(BURST_BYTES) > self.allowance {
            sleep(PAUSE).await;
            self.refill();
        }
        self.allowance = self.allowance.saturating_sub(bytes);
    }

    fn refill(&mut self) {
        let milliseconds = usize::try_from(self.refilled_at.elapsed().as_millis()).unwrap_or(usize::MAX);
        let earned = milliseconds.saturating_mul(BYTES_PER_MILLISECOND);
        self.allowance = self.allowance.saturating_add(earned).min(BURST_BYTES);
        self.refilled_at = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_a_flood_at_the_steady_rate() {
        let mut throttle = Throttle::new();
        let started = Instant::now();
        throttle.spend(BURST_BYTES).await;
        assert_eq!(started.elapsed(), Duration::ZERO);
        for _ in 0..100 {
            throttle.spend(64_000).await;
        }
        assert_eq!(started.elapsed().as_secs(), 10);
    }
}
