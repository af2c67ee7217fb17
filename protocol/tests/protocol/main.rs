//! The protocol crate through its public interface.
#![cfg(test)]

mod budget;
mod cut;
mod json_file;
mod output;
mod secrets;
mod text;
