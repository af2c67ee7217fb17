//! What a command prints to.

use crate::Script;

/// What a command prints to. This decides how its line ends read, and how large its screen is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Device {
    Pipe,
    Terminal,
}

impl Device {
    pub(crate) fn of(script: &Script) -> Self {
        if script.pty { Self::Terminal } else { Self::Pipe }
    }

    /// How many rows a program can reach with the cursor. A pipe has no size, so it is given a generous one.
    pub(super) fn rows(self) -> u16 {
        match self {
            Self::Pipe => 100,
            Self::Terminal => 40,
        }
    }

    /// The column at which a line wraps.
    pub(super) fn columns(self) -> u16 {
        match self {
            Self::Pipe => 240,
            Self::Terminal => 120,
        }
    }
}
