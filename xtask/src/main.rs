//! Backend fixtures, the matrix, benchmarks and repository checks.

mod bench;
mod chart;
mod fixture;
mod folders;
mod graph;
mod matrix;
mod process;
mod released;
mod soak;
mod suites;
mod with_backend;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for toolyard.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a backend's fixture, run a command with its TERMINAL_* variables, and tear it down.
    WithBackend(with_backend::Args),
    /// Run the behaviour cases and fault tests on each backend, and print a table.
    Matrix(matrix::Args),
    /// Check which crate depends on which, and that no files import each other in a circle.
    Graph,
    /// Check that everything which the last release offered is still there, unchanged.
    Released(released::Args),
    /// Run the benchmarks.
    Bench(bench::Args),
    /// Draw the README's chart from the figures in docs/performance.md.
    Chart,
    /// Make many calls and look for losses and leaks.
    Soak(soak::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::WithBackend(args) => with_backend::run(&args),
        Task::Matrix(args) => matrix::run(&args),
        Task::Graph => graph::run(),
        Task::Released(args) => released::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Chart => chart::run(),
        Task::Soak(args) => soak::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
