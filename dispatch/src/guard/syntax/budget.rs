//! Bounds the work that checking one command may take.

use std::cell::Cell;

const TOTAL_BYTES: usize = 32 << 20;
const SMALL_BYTES: usize = 64 << 10;

/// Why parsing or classifying stopped early.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::guard) enum Fault {
    /// The text is not valid bash.
    Syntax,
    /// The text nests too deeply, or has used up its [`WorkBudget`].
    TooComplex,
}

/// The work left for one command, counted in bytes handled. Parsing and classifying draw on it together.
pub(in crate::guard) struct WorkBudget {
    left: Cell<usize>,
}

impl WorkBudget {
    /// How many bytes one word, part or command counts as.
    pub(in crate::guard) const STEP: usize = 64;

    pub(in crate::guard) fn full() -> Self {
        Self { left: Cell::new(TOTAL_BYTES) }
    }

    /// A budget that is enough for an everyday command, and is spent too soon to hold up other calls.
    pub(in crate::guard) fn small() -> Self {
        Self { left: Cell::new(SMALL_BYTES) }
    }

    pub(in crate::guard) fn is_spent(&self) -> bool {
        self.left.get() == 0
    }

    pub(in crate::guard) fn spend(&self, amount: usize) -> Result<(), Fault> {
        let left = self.left.get().saturating_sub(amount);
        self.left.set(left);
        if left == 0 { Err(Fault::TooComplex) } else { Ok(()) }
    }
}
