//! `toolyard doctor`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use toolyard_delegate::{conversations, model};
use toolyard_dispatch::guard::ApprovalMode;
use toolyard_environments::{Finding, Pool, Script, Verdict};
use toolyard_mcp::{HttpServer, ServeError, ServerState};
use toolyard_protocol::ToolError;
use toolyard_registry::{BoxError, CallContext};

use super::flags::Provenance;
use super::output::print;
use crate::Runtime;

/// An outside server that takes longer than this to start is left out of a listing that does not name it.
const LISTING_PATIENCE: Duration = Duration::from_secs(15);
/// Each program that tools use, and what is lost without it.
const PROGRAMS: [(&str, &str); 2] =
    [("python3", "execute_code needs it"), ("rg", "search_files is slower without it; install ripgrep")];

/// Prints findings as they come, since a backend can be slow to answer.
#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    fn works(&self, subject: &str, detail: impl Display) -> io::Result<()> {
        line("ok", subject, detail)
    }

    /// Reports something that is worth knowing and is no failure, such as an optional program that is missing.
    fn note(&self, subject: &str, detail: impl Display) -> io::Result<()> {
        line("note", subject, detail)
    }

    fn fails(&mut self, subject: &str, detail: impl Display) -> io::Result<()> {
        self.failures += 1;
        line("FAIL", subject, detail)
    }
}

fn line(verdict: &str, subject: &str, detail: impl Display) -> io::Result<()> {
    print(&format!("{verdict:4}  {subject:14}  {detail}"))
}

pub(super) fn report_wrong_settings(cause: &BoxError) -> Result<ExitCode, BoxError> {
    Report::default().fails("settings", cause)?;
    Ok(ExitCode::FAILURE)
}

/// Runs every check, and fails if any of them does.
pub(super) async fn run(
    runtime: &Runtime,
    context: CallContext,
    provenance: &Provenance,
) -> Result<ExitCode, BoxError> {
    let mut report = Report::default();
    let checks = async {
        check_settings(&mut report, runtime, provenance)?;
        check_backend(&mut report, &runtime.host().require()?, &context).await?;
        check_agents(&mut report, runtime).await?;
        check_tokens(&mut report, runtime).await?;
        check_servers(&mut report, runtime).await?;
        check_tools(&mut report, runtime, &context).await?;
        Ok::<_, BoxError>(())
    };
    context.cancellation().run_until_cancelled(checks).await.ok_or("interrupted")??;
    Ok(if report.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check_settings(report: &mut Report, runtime: &Runtime, provenance: &Provenance) -> io::Result<()> {
    report.works("settings", &provenance.origin)?;
    for note in &provenance.notes {
        report.note("settings", note)?;
    }
    let home = runtime.host().home();
    match try_writing(home) {
        Ok(()) => report.works("home", home.display())?,
        Err(cause) => {
            report.fails("home", format!("cannot write to {}: {cause}. Set TOOLYARD_HOME.", home.display()))?;
        }
    }
    match runtime.settings().approvals.mode {
        ApprovalMode::Off => report.note("approvals", "off: dangerous commands run without a question"),
        ApprovalMode::Deny => report.works("approvals", "deny: dangerous commands are refused"),
        _ => report.works("approvals", "ask: dangerous commands need a yes, and are refused with nobody to ask"),
    }
}

/// Checks that the home folder can be written to. One that does not exist yet is judged by its nearest ancestor.
fn try_writing(home: &Path) -> io::Result<()> {
    let nearest = home.ancestors().find(|folder| folder.exists()).unwrap_or(home);
    let probe = nearest.join(format!(".toolyard-doctor-{}", std::process::id()));
    std::fs::create_dir(&probe)?;
    std::fs::remove_dir(&probe)
}

async fn check_backend(report: &mut Report, pool: &Pool, context: &CallContext) -> io::Result<()> {
    let others = pool.backends().names().join(", ");
    report.works("backends", format!("{others}; check another with --backend NAME"))?;
    for Finding { subject, verdict, detail, .. } in pool.provider().examine().await {
        match verdict {
            Verdict::Works => report.works(&subject, detail)?,
            Verdict::Fails => report.fails(&subject, detail)?,
            _ => report.note(&subject, detail)?,
        }
    }
    let place = pool.provider().place();
    let Survey { directory, bash_version, paths } = match survey(pool, context).await {
        Ok(survey) => survey,
        Err(cause) => return report.fails("backend", format!("{place}: {cause}")),
    };
    report.works("backend", format!("{place}: bash {bash_version} in {directory}"))?;
    for (program, loss) in PROGRAMS {
        match paths.iter().find(|path| path.rsplit('/').next() == Some(program)) {
            Some(path) => report.works(program, path)?,
            None => report.note(program, format!("not found where commands run: {loss}"))?,
        }
    }
    Ok(())
}

/// What was found where commands run.
struct Survey {
    directory: String,
    bash_version: String,
    /// The path of each of the [`PROGRAMS`] that is installed.
    paths: Vec<String>,
}

/// Runs a real command on the backend.
async fn survey(pool: &Pool, context: &CallContext) -> Result<Survey, ToolError> {
    pool.probe().await?;
    let context = context.clone().with_progress(|step| drop(line("", "backend", step)));
    let shell = pool.shell_for(&context).await?;
    let programs = PROGRAMS.map(|(program, _)| program).join(" ");
    let script = Script::new(format!("echo $BASH_VERSION; type -P {programs}")).for_call(&context);
    let outcome = shell.execute(script).await?;
    let mut lines = outcome.output.lines().map(String::from);
    let bash_version = lines.next().unwrap_or_default();
    Ok(Survey { directory: shell.directory(), bash_version, paths: lines.collect() })
}

async fn check_agents(report: &mut Report, runtime: &Runtime) -> io::Result<()> {
    let host = runtime.host();
    match model::reach_own_server(host).await {
        Some(Ok(finding)) => report.works("model", finding)?,
        Some(Err(cause)) => report.fails("model", cause)?,
        None => {}
    }
    let has_watchers = host.registry().entries().iter().any(|entry| entry.toolset() == conversations::TOOLSET);
    let is_used = runtime.settings().conversations.record || has_watchers;
    // Opening a store that does not exist would make it.
    if !is_used || !host.home().join("conversations").exists() {
        return Ok(());
    }
    match conversations::store(host).conversations(Default::default()).await {
        Ok(_) => report.works("conversations", "the store opens"),
        Err(cause) => report.fails("conversations", cause),
    }
}

/// Checks the bearer tokens by giving them to a server, which is bound to a free port of loopback and never serves.
async fn check_tokens(report: &mut Report, runtime: &Runtime) -> io::Result<()> {
    let mut settings = runtime.settings().mcp.http.clone();
    let mut source = "mcp.http.tokens";
    if let Some(token) = runtime.host().variable("TOOLYARD_MCP_TOKEN") {
        settings.tokens = vec![token.trim().into()];
        source = "TOOLYARD_MCP_TOKEN";
    }
    if !settings.tokens.is_empty()
        && let Err(cause @ ServeError::InvalidToken) = HttpServer::bind("0", settings).await
    {
        report.fails("mcp.http", format!("{source}: {cause}"))?;
    }
    Ok(())
}

/// Checks the outside servers. Each gets its whole `connect_timeout`, since only that tells slow from broken.
async fn check_servers(report: &mut Report, runtime: &Runtime) -> io::Result<()> {
    let clients = runtime.mcp();
    if tokio::time::timeout(LISTING_PATIENCE, clients.ready()).await.is_err() {
        for server in clients.status().iter().filter(|server| server.state == ServerState::Connecting) {
            let seconds = LISTING_PATIENCE.as_secs();
            let advice = "`run` and `tools` go on without it unless --toolsets names it";
            report.note(&format!("mcp-{}", server.name), format!("still starting after {seconds} s: {advice}"))?;
        }
        clients.ready().await;
    }
    for server in clients.status() {
        let name = &server.name;
        let subject = format!("mcp-{name}");
        match server.state {
            ServerState::Connected => {
                report.works(&subject, format!("{} tools over {}", server.tools, server.transport))?
            }
            ServerState::Disabled => report.note(&subject, "disabled in the settings")?,
            ServerState::NotStarted => report.note(&subject, "not started, since the toolsets leave it out")?,
            ServerState::NeedsSignIn => {
                report.fails(&subject, format!("run `toolyard mcp login {name}` to sign in"))?
            }
            _ => report.fails(&subject, server.detail.as_deref().unwrap_or("not connected"))?,
        }
        for warning in &server.warnings {
            report.note(&subject, warning)?;
        }
    }
    Ok(())
}

async fn check_tools(report: &mut Report, runtime: &Runtime, context: &CallContext) -> io::Result<()> {
    for failure in runtime.load_failures() {
        report.fails(&failure.module, &failure.reason)?;
    }
    for (name, toolset) in &runtime.settings().custom_toolsets {
        for tool in toolset.tools.iter().filter(|tool| runtime.host().registry().get(tool).is_none()) {
            report.note("toolsets", format!("`{name}` names the tool `{tool}`, which does not exist"))?;
        }
    }
    let mut by_reason = BTreeMap::<String, Vec<String>>::new();
    for (tool, reason) in runtime.unavailable_tools().await {
        by_reason.entry(reason).or_default().push(tool);
    }
    for (reason, tools) in by_reason {
        report.note(&tools.join(", "), format!("unavailable: {reason}"))?;
    }
    match context.tools().await.len() {
        0 => report.fails("tools", "none is available; check the backend, --toolsets and --disable-toolsets"),
        count => report.works("tools", format!("{count} available; `toolyard tools` lists them")),
    }
}
