//! The rules of the confined backend. Each is tried on folders, sockets and loopback servers of the test's own, beside
//! a control on the local backend which shows that the attempt would otherwise succeed.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod git;
mod network;
mod processes;
mod reading;
mod real_work;
mod refusals;
mod rig;
mod writing;
