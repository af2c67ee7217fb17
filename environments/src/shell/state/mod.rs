//! Shell state as the host keeps it. Everything here is pure text: nothing runs anything.
//!
//! `wrapper` puts bash around a command. That bash first recreates the state (`replay`), and prints the new state as
//! it exits (`report.sh`). `report` reads this into a [`ShellState`], and the host merges in what has changed.
//! A snapshot file in the sandbox would cost several forks for each call, and the last of parallel calls would win.

mod declarations;
mod entries;
mod replay;
mod report;
pub(crate) mod wrapper;

pub(crate) use self::entries::{OnConflict, ShellState};
pub(crate) use self::report::{MAX_STATE_BYTES, parse_reports};
