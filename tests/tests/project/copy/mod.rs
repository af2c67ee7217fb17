//! The copy that a backend gets when it cannot reach the project.
//!
//! The far end is an outside backend that runs bash here with a home of its own, so a test can look at both sides.

mod conflicts;
mod elsewhere;
mod git;
mod ignored;
mod losses;
mod random;
mod untrusted;
