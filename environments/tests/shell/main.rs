//! The shared `execute`, on the local backend and on a launcher whose far end is this machine.
#![cfg(test)]

mod closing;
mod crash;
mod ending;
mod pool;
mod resources;
mod state;
mod streams;
mod support;
