//! What the end-to-end tests share.

mod needs;
mod scratch;
mod wait;

pub use needs::{find_program, find_venv, program, repository, skip_or_fail, strict, venv};
pub use scratch::{Scratch, TestRuntime, process_variables, shell};
pub use wait::{PATIENCE, eventually, eventually_blocking, in_time, is_running};

/// The path of the `toolyard` program, built from the same source as the test.
#[macro_export]
macro_rules! binary {
    () => {
        env!("CARGO_BIN_EXE_toolyard-under-test")
    };
}
