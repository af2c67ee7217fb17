//! The Kubernetes backend on the fixture's cluster. `cargo xtask matrix --backend kubernetes` runs these.
//!
//! Most of their time is waiting, so they run side by side, each in a namespace of its own. A test that harms a node
//! or needs the whole cluster says so to [`site::Site`], which makes the others wait.
#![cfg(test)]

mod faults;
mod fleet;
mod pods;
#[expect(dead_code, reason = "the tests of the other backends use the rest")]
#[path = "../backends/rig.rs"]
mod rig;
mod site;
mod throttling;
