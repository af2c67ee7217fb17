//! The command line.

mod allowances;
mod approve;
mod approver;
mod call;
mod cp;
mod doctor;
mod env;
mod flags;
mod form;
mod jobs;
mod log;
mod logging;
mod login;
mod mcp;
mod memory;
mod output;
mod oversight;
mod parent;
mod run;
mod screen;
mod signals;
mod tools;
mod undo;
mod visible;

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use toolyard_registry::{BoxError, CallContext};

use self::flags::{Flags, Loaded, Provenance};
use self::output::{fail, print, refuse};
use self::screen::Screen;
use self::signals::Signals;
use crate::{Runtime, RuntimeBuilder};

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
    /// Make one tool call and print its result
    Call(call::Args),
    /// List the tools
    Tools(tools::Args),
    /// Serve the tools over MCP, or manage outside MCP servers
    Mcp(mcp::Args),
    /// Run an agent that has the tools
    Run(run::Args),
    #[command(flatten)]
    Oversight(oversight::Command),
    /// Copy files and folders into or out of the sandbox
    Cp(cp::Args),
    #[command(flatten)]
    Undo(undo::Command),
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

impl Command {
    /// Whether the program stays to follow jobs. If not, it leaves those of a crashed toolyard to a later one.
    fn is_long_lived(&self) -> bool {
        match self {
            Self::Run(_) => true,
            Self::Mcp(args) => args.serves(),
            _ => false,
        }
    }

    /// Whether a person at the terminal is asked for approvals and for the answers to outside servers' questions.
    fn asks_on_terminal(&self) -> bool {
        matches!(self, Self::Call(_) | Self::Run(_))
    }
}

/// Runs the program.
pub fn main() -> ExitCode {
    main_with(Runtime::builder())
}

/// Runs the `toolyard` command line over a builder of your own, so that your tools, hooks and backends are part of it.
///
/// Call it from `main`, before any thread is started. The settings, the home folder and the variables come from the
/// command line and the environment, and replace any that the builder has. `call` and `run` ask for approvals on the
/// terminal if there is one.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     toolyard::main_with(toolyard::Runtime::builder().platform("mine"))
/// }
/// ```
pub fn main_with(builder: RuntimeBuilder) -> ExitCode {
    let cli = Cli::parse();
    if let Command::Completions { shell } = cli.command {
        return print_completions(shell).map_or_else(fail, |()| ExitCode::SUCCESS);
    }
    let screen = Arc::new(Screen::default());
    logging::start(Arc::clone(&screen));
    toolyard_protocol::raise_open_file_limit();
    let executor = match executor_for(&cli.command) {
        Ok(executor) => executor,
        Err(cause) => return fail(cause),
    };
    let is_run = matches!(cli.command, Command::Run(_));
    let outcome = executor.block_on(execute(builder, cli, &screen));
    screen.finish_line();
    if is_run {
        screen::discard_typed_input();
    }
    // A thread that is reading stdin would hold up an orderly drop for ever.
    executor.shutdown_background();
    outcome.unwrap_or_else(fail)
}

fn print_completions(shell: clap_complete::Shell) -> io::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolyard", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}

/// Makes the Tokio runtime. Only a server with many clients gains from more than one thread.
fn executor_for(command: &Command) -> io::Result<tokio::runtime::Runtime> {
    if matches!(command, Command::Mcp(args) if args.serves_many_clients()) {
        memory::tune_for_many_threads();
        return tokio::runtime::Builder::new_multi_thread().enable_all().build();
    }
    memory::tune_for_one_thread();
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Builds the runtime, runs the command until it ends or a signal comes, and ends whatever it started.
async fn execute(
    builder: RuntimeBuilder,
    Cli { command, flags }: Cli,
    screen: &Arc<Screen>,
) -> Result<ExitCode, BoxError> {
    if let Command::Oversight(command) = command {
        return oversight::run(command, &flags).await;
    }
    let mut signals = Signals::listen()?;
    let (runtime, provenance) = match start(builder, &command, &flags, screen).await {
        Ok(started) => started,
        Err(cause) if matches!(command, Command::Doctor) => return doctor::report_wrong_settings(&cause),
        Err(cause) if cause.is::<toolyard_history::UndoError>() => return Err(cause),
        Err(cause) => return Ok(refuse(cause)),
    };
    if command.is_long_lived() {
        runtime.jobs().open_to_other_terminals();
    }
    if matches!(&command, Command::Mcp(args) if args.serves_many_clients()) {
        let time = Duration::from_secs(runtime.settings().mcp.http.drain_seconds);
        runtime.host().provide(signals.drain_on_sigterm(time));
    }
    let context = runtime.context();
    let cancellation = context.cancellation().clone();
    let outcome = signals.supervise(perform(command, &runtime, context, &provenance), &cancellation).await;
    signals.outlast(runtime.shutdown()).await;
    outcome
}

/// Builds the runtime, and returns it with remarks on where its settings came from.
async fn start(
    builder: RuntimeBuilder,
    command: &Command,
    flags: &Flags,
    screen: &Arc<Screen>,
) -> Result<(Runtime, Provenance), BoxError> {
    let Loaded { home, variables, mut settings, provenance } = flags.load()?;
    let builder = match command {
        Command::Undo(command) => undo::prepare(builder, command, &mut settings, &home, &variables)?,
        _ if settings.project.is_some() => builder.history(),
        _ if command.is_long_lived() => undo::in_work_tree(builder, &variables),
        _ => builder,
    };
    let mut builder = builder.home(home).variables(variables);
    if !command.is_long_lived() {
        builder = builder.short_lived();
    }
    if command.asks_on_terminal() {
        if let Some(approver) = approver::on_terminal() {
            builder = builder.approver(screen.quiet_for(approver));
        }
        if let Some(elicitor) = form::on_terminal() {
            builder = builder.elicitor(screen.quiet_for(elicitor));
        }
    }
    if let Command::Call(_) = command {
        builder = call::prepare(builder, &mut settings);
    }
    if let Command::Run(args) = command {
        builder = run::prepare(builder, args, screen);
    }
    Ok((builder.settings(settings).build().await?, provenance))
}

async fn perform(
    command: Command,
    runtime: &Runtime,
    context: CallContext,
    provenance: &Provenance,
) -> Result<ExitCode, BoxError> {
    match command {
        Command::Call(args) => call::run(args, context).await,
        Command::Tools(args) => tools::run(args, runtime, context).await,
        Command::Mcp(args) => mcp::run(args, runtime, context).await,
        Command::Run(args) => run::run(args, runtime, context).await,
        Command::Cp(args) => cp::run(args, runtime, context).await,
        Command::Undo(command) => undo::run(command, runtime, context).await,
        Command::Env(args) => env::run(args, runtime, context).await,
        Command::Doctor => doctor::run(runtime, context, provenance).await,
        Command::Completions { .. } | Command::Oversight(_) => Ok(ExitCode::SUCCESS),
    }
}
