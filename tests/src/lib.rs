//! Behaviour cases and end-to-end tests across crates.
