//! `toolyard mcp`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::{Value, json};
use toolyard_mcp::{HttpServer, ServerState, ServerStatus};
use toolyard_registry::{BoxError, CallContext};
use tracing::subscriber::NoSubscriber;

use super::output::print;
use super::signals::Drain;
use super::{login, parent};
use crate::Runtime;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve the tools over stdio, or over HTTP
    Serve {
        /// Listen on PORT (of loopback) or HOST:PORT
        #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "8765")]
        http: Option<String>,
        /// Accept the bearer tokens in this file, one a line; with none, one is generated [env: TOOLYARD_MCP_TOKEN]
        #[arg(long, value_name = "FILE", requires = "http")]
        token_file: Option<PathBuf>,
        /// Also offer a harness's tools: workspaces, exact commands, uploads and downloads
        #[arg(long)]
        workspaces: bool,
        /// End when the process that started the server has ended
        #[arg(long)]
        exit_with_parent: bool,
    },
    /// Connect to the outside servers, and say how each stands
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Sign in to an outside server with OAuth
    Login(login::Args),
}

impl Args {
    /// Whether the command is `serve`.
    pub(super) fn serves(&self) -> bool {
        matches!(self.command, Command::Serve { .. })
    }

    /// Whether the command is `serve --http`.
    pub(super) fn serves_many_clients(&self) -> bool {
        matches!(self.command, Command::Serve { http: Some(_), .. })
    }
}

pub(super) async fn run(args: Args, runtime: &Runtime, context: CallContext) -> Result<ExitCode, BoxError> {
    let cancellation = context.cancellation().clone();
    if let Command::Serve { exit_with_parent: true, .. } = args.command {
        parent::cancel_at_end(cancellation.clone());
    }
    if let Command::Serve { workspaces: true, .. } = args.command {
        runtime.offer_workspace_tools();
    }
    match args.command {
        Command::Serve { http: None, .. } => toolyard_mcp::serve_stdio(context).await?,
        Command::Serve { http: Some(address), token_file, .. } => {
            serve_http(&address, token_file, runtime, context).await?
        }
        Command::List { json } => {
            // The log's warnings would repeat the table.
            let is_quiet = runtime.host().variable("TOOLYARD_LOG").is_none();
            let _silence = is_quiet.then(|| tracing::subscriber::set_default(NoSubscriber::new()));
            cancellation.run_until_cancelled(runtime.mcp().wanting(|_| true).ready()).await;
            let servers = runtime.mcp().status();
            print(&if json { as_json(&servers) } else { as_table(&servers) })?;
        }
        Command::Login(args) => {
            cancellation.run_until_cancelled(login::run(args, runtime)).await.ok_or("interrupted")??
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn serve_http(
    address: &str,
    token_file: Option<PathBuf>,
    runtime: &Runtime,
    context: CallContext,
) -> Result<(), BoxError> {
    let mut settings = runtime.settings().mcp.http.clone();
    if let Some(path) = token_file {
        settings.tokens = read_tokens(&path)?;
    } else if let Some(token) = runtime.host().variable("TOOLYARD_MCP_TOKEN") {
        settings.tokens = vec![token.trim().into()];
    }
    let server = HttpServer::bind(address, settings).await?;
    let mut notice = format!("Serving MCP at http://{}/mcp\n", server.address());
    if let Some(token) = server.generated_token() {
        notice += &format!("Bearer token: {token}\n");
    }
    if !server.address().ip().is_loopback() {
        notice +=
            "This is plain HTTP beyond loopback: put TLS in front, and list its name in mcp.http.allowed_hosts.\n";
    }
    io::stderr().write_all(notice.as_bytes())?;
    let Drain(drain) = runtime.host().service().unwrap_or_default();
    Ok(server.serve_until_drained(context, drain).await?)
}

/// Reads a file of bearer tokens, which has one to a line.
fn read_tokens(path: &Path) -> Result<Vec<String>, String> {
    let text = std::fs::read_to_string(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let tokens: Vec<String> = lines.filter(|line| !line.is_empty()).map(String::from).collect();
    if tokens.is_empty() {
        return Err(format!("{} holds no token; write one a line", path.display()));
    }
    Ok(tokens)
}

fn as_json(servers: &[ServerStatus]) -> String {
    let object = |server: &ServerStatus| {
        json!({
            "name": server.name,
            "transport": server.transport.to_string(),
            "state": server.state.to_string(),
            "protocol": server.protocol,
            "tools": server.tools,
            "detail": server.detail,
            "warnings": server.warnings,
        })
    };
    Value::from_iter(servers.iter().map(object)).to_string()
}

fn as_table(servers: &[ServerStatus]) -> String {
    let Some(width) = servers.iter().map(|server| server.name.chars().count()).max() else {
        return "No MCP server is set up. Add [mcp_servers.NAME] to config.toml, or pass --mcp-config FILE.".into();
    };
    let mut lines = Vec::new();
    for ServerStatus { name, transport, state, protocol, tools, detail, warnings, .. } in servers {
        let about = match (state, protocol) {
            (ServerState::Connected, Some(protocol)) => format!("{tools} tools, protocol {protocol}"),
            _ => detail.clone().unwrap_or_default().replace('\n', "\n    "),
        };
        lines.push(format!("{name:width$}  {transport:5}  {state:13}  {about}").trim_end().to_owned());
        lines.extend(warnings.iter().map(|warning| format!("    warning: {warning}")));
    }
    lines.join("\n")
}
