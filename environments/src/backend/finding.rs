//! What a provider has found out about its set-up, for `toolyard doctor`.

/// One line of a provider's report. See [`Provider::examine`](crate::Provider::examine).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was looked at, in a word or two.
    pub subject: String,
    /// How it stands.
    pub verdict: Verdict,
    /// What was found and, after a failure, what to try.
    pub detail: String,
}

/// How one thing that a provider has looked at stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It works.
    Works,
    /// It is worth knowing, and is no failure.
    Note,
    /// It does not work.
    Fails,
}

impl Finding {
    /// Reports something that works.
    pub fn works(subject: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { subject: subject.into(), verdict: Verdict::Works, detail: detail.into() }
    }

    /// Reports something that is worth knowing and is no failure.
    pub fn note(subject: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { verdict: Verdict::Note, ..Self::works(subject, detail) }
    }

    /// Reports something that does not work.
    pub fn fails(subject: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fails, ..Self::works(subject, detail) }
    }
}
