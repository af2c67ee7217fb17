//! Prints each figure beside its target, and remembers whether one was missed.

#[derive(Default)]
pub(super) struct Report {
    missed: usize,
}

impl Report {
    pub(super) fn target(&mut self, figure: &str, is_met: bool, target: &str) {
        println!("{figure:59}  {target}: {}", if is_met { "met" } else { "MISSED" });
        if !is_met {
            self.missed += 1;
        }
    }

    /// Reports a ratio that may not pass `most`.
    pub(super) fn ratio_at_most(&mut self, subject: &str, ratio: f64, most: f64) {
        self.target(&format!("{subject}: {ratio:.2}x"), ratio <= most, &format!("at most {most}x"));
    }

    pub(super) fn all_met(&self) -> bool {
        self.missed == 0
    }
}
