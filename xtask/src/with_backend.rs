//! One command under one fixture.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::fixture::{self, Backend, Fixture};
use crate::process;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The backend.
    #[arg(value_parser = fixture::named)]
    name: &'static Backend,
    #[command(flatten)]
    options: fixture::Options,
    /// The program and its arguments.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("no command was given")?;
    let fixture = Fixture::start_with(args.name, &args.options)
        .with_context(|| format!("the {} fixture cannot start", args.name.name))?;
    process::foreground(fixture.command(program).args(arguments)).map(process::exit_code)
}
