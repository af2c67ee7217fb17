//! The command line.

mod approver;
mod call;
mod doctor;
mod env;
mod flags;
mod mcp;
mod memory;
mod run;
mod signals;
mod tools;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use toolyard_registry::{BoxError, CallContext};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::flags::{Flags, Loaded};
use self::signals::Signals;
use crate::{Runtime, RuntimeBuilder};

/// The exit code when the flags or the settings are wrong, and nothing ran.
const USAGE: u8 = 2;

/// The tool layer of an LLM agent: a shell and file tools that run here, in a container or on another machine.
#[derive(Parser)]
#[command(
    name = "toolyard",
    bin_name = "toolyard",
    version,
    after_help = r#"Try: toolyard call terminal '{"command": "uname -a"}'"#
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Make one tool call and print its JSON result
    Call(call::Args),
    /// List the tools
    Tools(tools::Args),
    /// Serve the tools over MCP, or manage outside MCP servers
    Mcp(mcp::Args),
    /// Run an agent that has the tools
    Run(run::Args),
    /// List or remove the sandboxes that toolyard made
    Env(env::Args),
    /// Say what works, what does not, and the fix
    Doctor,
    /// Print shell completions
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

/// Runs the program.
pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|refusal| refusal.exit());
    if let Command::Completions { shell } = cli.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "toolyard", &mut script);
        return print(String::from_utf8_lossy(&script).trim_end()).map_or_else(fail, |()| ExitCode::SUCCESS);
    }
    start_logging();
    let mut executor = match &cli.command {
        Command::Mcp(args) if args.serves_many_clients() => tokio::runtime::Builder::new_multi_thread(),
        _ => {
            memory::keep_the_heap_small();
            tokio::runtime::Builder::new_current_thread()
        }
    };
    match executor.enable_all().build() {
        Ok(executor) => {
            let code = executor.block_on(execute(builder_for(&matches), cli));
            // A thread that is reading stdin would hold up an orderly drop for ever.
            executor.shutdown_background();
            code.unwrap_or_else(fail)
        }
        Err(cause) => fail(cause),
    }
}

fn builder_for(matches: &ArgMatches) -> RuntimeBuilder {
    match matches.subcommand().map(|(command, inner)| (command, inner.subcommand_name())) {
        Some(("run", _) | ("mcp", Some("serve"))) => Runtime::builder(),
        _ => Runtime::builder().short_lived(),
    }
}

async fn execute(builder: RuntimeBuilder, Cli { command, flags }: Cli) -> Result<ExitCode, BoxError> {
    let mut signals = Signals::listen()?;
    let (runtime, notes) = match start(builder, &command, &flags).await {
        Ok(started) => started,
        Err(cause) if matches!(command, Command::Doctor) => return doctor::report_wrong_settings(&cause),
        Err(cause) => {
            fail(cause);
            return Ok(USAGE.into());
        }
    };
    let context = runtime.context();
    let cancellation = context.cancellation().clone();
    let outcome = signals.supervise(perform(command, &runtime, context, &notes), &cancellation).await;
    signals.outlast(runtime.shutdown()).await;
    outcome
}

/// Builds the runtime, and returns it with remarks on where its settings came from.
async fn start(builder: RuntimeBuilder, command: &Command, flags: &Flags) -> Result<(Runtime, Vec<String>), BoxError> {
    let Loaded { home, variables, mut settings, notes } = flags.load()?;
    let mut builder = builder.home(home).variables(variables);
    if matches!(command, Command::Call(_) | Command::Run(_))
        && let Some(approver) = approver::on_terminal()
    {
        builder = builder.approver(approver);
    }
    if let Command::Call(_) = command {
        builder = call::prepare(builder, &mut settings);
    }
    Ok((builder.settings(settings).build().await?, notes))
}

async fn perform(
    command: Command,
    runtime: &Runtime,
    context: CallContext,
    notes: &[String],
) -> Result<ExitCode, BoxError> {
    match command {
        Command::Call(args) => call::run(args, runtime, context).await,
        Command::Tools(args) => tools::run(args, runtime, context).await,
        Command::Mcp(args) => mcp::run(args, runtime, context).await,
        Command::Run(args) => run::run(args, runtime, context).await,
        Command::Env(args) => env::run(args, runtime, context).await,
        Command::Doctor => doctor::run(runtime, context, notes).await,
        Command::Completions { .. } => Ok(ExitCode::SUCCESS),
    }
}

/// `TOOLYARD_LOG` takes a level, or a list such as `warn,toolyard_mcp=debug`.
fn start_logging() {
    // rmcp repeats our own warnings with whole URLs, which may hold a key.
    let quiet = Targets::new()
        .with_default(LevelFilter::ERROR)
        .with_targets([("toolyard", LevelFilter::WARN), ("rmcp", LevelFilter::OFF)]);
    let filter = match std::env::var("TOOLYARD_LOG").ok().filter(|text| !text.is_empty()).map(|text| text.parse()) {
        Some(Ok(filter)) => filter,
        Some(Err(cause)) => {
            fail(format!("TOOLYARD_LOG is ignored: {cause}"));
            quiet
        }
        None => quiet,
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(filter).try_init().ok();
}

/// Prints a line to stdout. A reader that has left, as `head` does, is no error.
fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn fail(cause: impl std::fmt::Display) -> ExitCode {
    writeln!(io::stderr(), "toolyard: {cause}").ok();
    ExitCode::FAILURE
}
