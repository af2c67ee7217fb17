//! `toolyard cp`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use toolyard_environments::exec::{Command, Outcome};
use toolyard_environments::transfer::{Transfer, Transferred};
use toolyard_environments::{Retention, SandboxSpec, Settings, Shell};
use toolyard_registry::{BoxError, CallContext};

use super::output::refuse;
use crate::Runtime;

/// How often progress is written as a line, where stderr is no terminal.
const LINE_INTERVAL: Duration = Duration::from_secs(2);
const EXAMPLES: &str = "\
A path in the sandbox has a colon before it, or `sandbox:`. A relative one starts where shells do.

  toolyard cp data.bin :/tmp/          into a folder of the sandbox
  toolyard cp sandbox:results ./out    a folder, from the sandbox
  toolyard cp src/. :app               the folder's content, and not the folder
  toolyard cp :logs - | tar -t         a folder's content as a tar; `-` as the source unpacks one";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The files or folders to copy
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<OsString>,
    /// The copy's name, or a folder to copy into
    #[arg(value_name = "TARGET")]
    target: OsString,
    /// Read or write in the sandbox as the account with this name or number
    #[arg(short, long)]
    user: Option<String>,
    /// Show no progress
    #[arg(short, long)]
    quiet: bool,
    /// Changes nothing: folders are always copied whole, and modes are always kept
    #[arg(short = 'r', long = "recursive", short_aliases = ['R', 'a', 'p'], alias = "archive", action = clap::ArgAction::Count)]
    _recursive: u8,
}

/// One end of a copy.
#[derive(Debug, PartialEq)]
enum Place {
    Host(PathBuf),
    Sandbox(String),
    /// Stdin or stdout, which carries a tar.
    Pipe,
}

impl Place {
    /// Reads an argument as `scp` does: a colon that comes before any slash names the other side.
    fn parse(argument: OsString, settings: &Settings) -> Result<Self, String> {
        if argument == "-" {
            return Ok(Self::Pipe);
        }
        let text = argument.to_string_lossy();
        let Some((name, path)) = text.split_once(':').filter(|(name, _)| !name.contains('/')) else {
            return Ok(Self::Host(argument.into()));
        };
        let is_known = ["", "sandbox", "default", &settings.backend].contains(&name)
            || (settings.backend == "ssh" && settings.ssh_host.as_deref() == Some(name));
        if !is_known {
            return Err(format!(
                "`{name}:` is not this backend's shared sandbox. Write `:{path}` for that, or `./{text}` for a file of \
                 this machine. A server's workspace is reached through that server's /files"
            ));
        }
        if argument.to_str().is_none() {
            return Err(format!("the path {text} is not UTF-8. Copy the folder that holds it"));
        }
        Ok(Self::Sandbox(if path.is_empty() { ".".into() } else { path.to_owned() }))
    }
}

/// What is to be copied, and which way.
enum Plan {
    Upload { sources: Vec<PathBuf>, target: String },
    Download { sources: Vec<String>, target: PathBuf },
    UnpackStdin { target: String },
    PackToStdout { source: String },
}

impl Plan {
    fn new(sources: Vec<OsString>, target: OsString, settings: &Settings) -> Result<Self, String> {
        let (mut on_host, mut in_sandbox, mut pipes) = (Vec::new(), Vec::new(), 0);
        for source in sources {
            match Place::parse(source, settings)? {
                Place::Host(path) => on_host.push(path),
                Place::Sandbox(path) => in_sandbox.push(path),
                Place::Pipe => pipes += 1,
            }
        }
        match (on_host.len(), in_sandbox.len(), pipes, Place::parse(target, settings)?) {
            (_, 0, 0, Place::Sandbox(target)) => Ok(Self::Upload { sources: on_host, target }),
            (0, _, 0, Place::Host(target)) => Ok(Self::Download { sources: in_sandbox, target }),
            (0, 0, 1, Place::Sandbox(target)) => Ok(Self::UnpackStdin { target }),
            (0, 1, 0, Place::Pipe) => Ok(Self::PackToStdout { source: in_sandbox.remove(0) }),
            _ => Err("exactly one side has to be in the sandbox, as in `toolyard cp notes.txt :/tmp/`".into()),
        }
    }
}

pub(super) async fn run(args: Args, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let pool = runtime.pool();
    let plan = match Plan::new(args.sources, args.target, &pool.setup().settings) {
        Ok(plan) => plan,
        Err(mistake) => return Ok(refuse(mistake)),
    };
    let is_throwaway = pool.provider().retention(&SandboxSpec::new("default")) == Retention::Lost;
    if is_throwaway && matches!(plan, Plan::Upload { .. } | Plan::UnpackStdin { .. }) {
        tracing::warn!("this sandbox is not persistent, so the copy lasts only while another toolyard holds it");
    }
    let shell = pool.shell_for(&context).await?;
    let mut transfer = shell.transfer().cancellation(context.cancellation());
    if let Some(user) = &args.user {
        transfer = transfer.user(user);
    }
    Copier { shell, transfer, user: args.user, is_quiet: args.quiet }.carry_out(plan).await?;
    Ok(ExitCode::SUCCESS)
}

struct Copier {
    shell: Shell,
    transfer: Transfer,
    user: Option<String>,
    is_quiet: bool,
}

impl Copier {
    async fn carry_out(&self, plan: Plan) -> Result<(), BoxError> {
        match plan {
            Plan::Upload { sources, target } => {
                let is_folder = sources.len() > 1 || self.is_sandbox_folder(&target).await?;
                for source in &sources {
                    let goes_inside = is_folder || (target.ends_with('/') && !source.is_dir());
                    let target = name_of_copy(source, Path::new(&target), goes_inside);
                    let not_text = || format!("the name of {} is not UTF-8. Give the copy a name", source.display());
                    let target = target.to_str().ok_or_else(not_text)?;
                    self.watch(target, async |transfer| Ok(transfer.upload(source, target).await?)).await?;
                }
            }
            Plan::Download { sources, target } => {
                let is_folder = sources.len() > 1 || target.is_dir();
                for source in &sources {
                    let ends_in_slash = target.as_os_str().as_encoded_bytes().ends_with(b"/");
                    let goes_inside = is_folder || (ends_in_slash && !self.is_sandbox_folder(source).await?);
                    let target = name_of_copy(Path::new(source), &target, goes_inside);
                    let download = async |transfer: Transfer| Ok(transfer.download(source, &target).await?);
                    self.watch(&target.to_string_lossy(), download).await?;
                }
            }
            Plan::UnpackStdin { target } => {
                self.watch(&target, async |transfer| Ok(transfer.write_archive(tokio::io::stdin(), &target).await?))
                    .await?;
            }
            Plan::PackToStdout { source } => {
                let pack = async |transfer: Transfer| {
                    Ok(transfer.read_archive(&source).await?.write_to(tokio::io::stdout()).await?)
                };
                self.watch("stdout", pack).await?;
            }
        }
        Ok(())
    }

    async fn is_sandbox_folder(&self, path: &str) -> Result<bool, BoxError> {
        let mut test = Command::script(r#"[ -d "$path" ]"#).env("path", self.shell.resolve(path)).cwd("/");
        if let Some(user) = &self.user {
            test = test.user(user);
        }
        match self.shell.exec(test).await?.outcome {
            Outcome::Lost(cause) => Err(cause.into()),
            outcome => Ok(outcome == Outcome::Exited(0)),
        }
    }

    /// Runs one copy, with its progress and then its size on stderr.
    async fn watch(
        &self,
        target: &str,
        copy: impl AsyncFnOnce(Transfer) -> Result<Transferred, BoxError>,
    ) -> Result<(), BoxError> {
        if self.is_quiet {
            return copy(self.transfer.clone()).await.map(drop);
        }
        let bar = ProgressBar::no_length().with_message(target.to_owned());
        bar.set_style(ProgressStyle::with_template("{wide_msg} {bytes} {bytes_per_sec}")?);
        let transfer = match io::stderr().is_terminal() {
            true => self.transfer.clone().on_progress(drawing_on(bar.clone())?),
            false => self.transfer.clone().on_progress(writing_lines()),
        };
        let copied = copy(transfer).await;
        bar.finish_and_clear();
        writeln!(io::stderr(), "Copied {} to {target}", HumanBytes(copied?.bytes))?;
        Ok(())
    }
}

/// Returns the path of a source's copy. A source that ends in `/.` stands for its content, and so adds no name.
fn name_of_copy(source: &Path, target: &Path, goes_inside: bool) -> PathBuf {
    let means_content = source.as_os_str().as_encoded_bytes().ends_with(b"/.") || source == Path::new("~");
    match source.file_name() {
        Some(name) if goes_inside && !means_content => target.join(name),
        // The slash lets a target that is a link to a folder be followed, as the person who named it expects.
        _ if goes_inside => target.join(""),
        _ => target.to_owned(),
    }
}

fn drawing_on(bar: ProgressBar) -> Result<impl Fn(u64, Option<u64>) + use<>, BoxError> {
    let with_size =
        ProgressStyle::with_template("{wide_msg} {bar:24} {percent}% {bytes}/{total_bytes} {bytes_per_sec}")?;
    Ok(move |bytes, size| {
        if let (Some(size), None) = (size, bar.length()) {
            bar.set_length(size);
            bar.set_style(with_size.clone());
        }
        bar.set_position(bytes);
    })
}

fn writing_lines() -> impl Fn(u64, Option<u64>) {
    let last_line = Mutex::new(Instant::now());
    move |bytes, size| {
        let mut last_line = last_line.lock();
        if last_line.elapsed() >= LINE_INTERVAL {
            *last_line = Instant::now();
            let of_size = size.map(|size| format!(" of {}", HumanBytes(size))).unwrap_or_default();
            _ = writeln!(io::stderr(), "{}{of_size}", HumanBytes(bytes));
        }
    }
}
