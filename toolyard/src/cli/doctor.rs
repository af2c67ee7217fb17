//! `toolyard doctor`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use toolyard_delegate::{conversations, model};
use toolyard_dispatch::guard::ApprovalMode;
use toolyard_environments::{Pool, Script};
use toolyard_mcp::{HttpServer, ServeError, ServerState};
use toolyard_registry::{BoxError, CallContext};

use super::mcp::LISTING_PATIENCE;
use super::print;
use crate::Runtime;

/// A program, and what is lost without it.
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

    /// For something optional that is missing.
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

/// The first of `notes` says where the settings came from.
pub(super) async fn run(runtime: &Runtime, context: CallContext, notes: &[String]) -> Result<ExitCode, BoxError> {
    let mut report = Report::default();
    let checks = async {
        check_settings(&mut report, runtime, notes)?;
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

fn check_settings(report: &mut Report, runtime: &Runtime, notes: &[String]) -> io::Result<()> {
    notes.iter().take(1).try_for_each(|origin| report.works("settings", origin))?;
    notes.iter().skip(1).try_for_each(|note| report.note("settings", note))?;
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

/// A home that does not exist yet is judged by the folder it would be made in.
fn try_writing(home: &Path) -> io::Result<()> {
    let nearest = home.ancestors().find(|folder| folder.exists()).unwrap_or(home);
    let probe = nearest.join(format!(".toolyard-doctor-{}", std::process::id()));
    std::fs::create_dir(&probe)?;
    std::fs::remove_dir(&probe)
}

async fn check_backend(report: &mut Report, pool: &Pool, context: &CallContext) -> io::Result<()> {
    let others = Pool::backend_names().collect::<Vec<_>>().join(", ");
    report.works("backends", format!("{others}; check another with --backend NAME"))?;
    let place = pool.provider().place();
    let (directory, found) = match survey(pool, context).await {
        Ok(survey) => survey,
        Err(cause) => return report.fails("backend", format!("{place}: {cause}")),
    };
    let mut lines = found.lines();
    report.works("backend", format!("{place}: bash {} in {directory}", lines.next().unwrap_or_default()))?;
    let paths: Vec<_> = lines.collect();
    for (program, loss) in PROGRAMS {
        match paths.iter().find(|path| path.rsplit('/').next() == Some(program)) {
            Some(path) => report.works(program, path)?,
            None => report.note(program, format!("not found where commands run: {loss}"))?,
        }
    }
    Ok(())
}

/// Runs a real command, and returns its directory and what it printed: bash's version, then each program found.
async fn survey(pool: &Pool, context: &CallContext) -> Result<(String, String), String> {
    pool.probe().await.map_err(|cause| cause.to_string())?;
    let context = context.clone().with_progress(|step| drop(line("", "backend", step)));
    let shell = pool.shell_for(&context).await.map_err(|cause| cause.to_string())?;
    let programs = PROGRAMS.map(|(program, _)| program).join(" ");
    let script = Script::new(format!("echo $BASH_VERSION; type -P {programs}")).for_call(&context);
    let outcome = shell.execute(script).await.map_err(|cause| cause.to_string())?;
    Ok((shell.directory(), outcome.output))
}

async fn check_agents(report: &mut Report, runtime: &Runtime) -> io::Result<()> {
    let host = runtime.host();
    match model::reach_own_server(host).await {
        Some(Ok(finding)) => report.works("model", finding)?,
        Some(Err(cause)) => report.fails("model", cause)?,
        None => {}
    }
    let is_used = runtime.settings().conversations.record || host.registry().get("conversations_list").is_some();
    // Opening a store that does not exist would make it.
    if !is_used || !host.home().join("conversations").exists() {
        return Ok(());
    }
    match conversations::store(host).conversations(Default::default()).await {
        Ok(_) => report.works("conversations", "the store opens"),
        Err(cause) => report.fails("conversations", cause),
    }
}

/// Asks the server itself, which is bound to a free port of loopback and never serves.
async fn check_tokens(report: &mut Report, runtime: &Runtime) -> io::Result<()> {
    let (mut settings, mut source) = (runtime.settings().mcp.http.clone(), "mcp.http.tokens");
    if let Some(token) = runtime.host().variable("TOOLYARD_MCP_TOKEN") {
        (settings.tokens, source) = (vec![token.trim().into()], "TOOLYARD_MCP_TOKEN");
    }
    if !settings.tokens.is_empty()
        && let Err(cause @ ServeError::InvalidToken) = HttpServer::bind("0", settings).await
    {
        report.fails("mcp.http", format!("{source}: {cause}"))?;
    }
    Ok(())
}

/// Waits each server out, since only its `connect_timeout` tells a slow one from a broken one.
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
        let (subject, name) = (format!("mcp-{}", server.name), &server.name);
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
        server.warnings.iter().try_for_each(|warning| report.note(&subject, warning))?;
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
