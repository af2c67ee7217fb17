//! The execute_code tool: one Python script that calls other tools.

mod settings;

pub use settings::{Mode, Settings};
