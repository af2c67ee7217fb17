//! The tools `terminal` and `process`, and the model providers' shells. They own the wording of results, and
//! [`Shell`](crate::Shell) and [`Jobs`] do the work.

mod anthropic;
mod approval;
mod arguments;
mod call;
pub(crate) mod harness;
mod host;
mod job_result;
mod meaning;
mod openai;
mod process;
mod prompt;
mod site;
mod sudo;
mod terminal;
mod text;

use std::sync::Arc;

use toolyard_protocol::Budget;
use toolyard_registry::{BoxError, Effect, Entry, Fact, Host, ProviderTool, tool_module};

use self::anthropic::{Bash, BashCommand};
use self::approval::TerminalCommand;
use self::call::page_tokens_of;
use self::host::{EventWriter, JobsOfHost};
use self::openai::{ShellCommand, ShellTool};
use self::process::Process;
use self::terminal::Terminal;
use crate::shell::credentials;
use crate::{Jobs, Pool};

/// The room that a plain-text result has beyond its page of output.
const CLOSING_LINE_TOKENS: usize = 1_000;

tool_module!("terminal", load);

fn load(host: &Host) -> Result<Vec<Entry>, BoxError> {
    let pool: Pool = host.require()?;
    Ok(tools(host, pool.clone(), Jobs::new(pool)))
}

/// Makes the tools `terminal` and `process`. Call it after [`Pool::install`], so that jobs end before their sandboxes.
///
/// From then on the host masks the pool's credentials, hears the events of the jobs, and ends the jobs with their
/// agents and workspaces. If the backend is confined, the web tools go by its list of hosts.
pub fn tools(host: &Host, pool: Pool, jobs: Jobs) -> Vec<Entry> {
    for (name, value) in pool.setup().variables.iter().filter(|(name, _)| credentials::is_secret(name)) {
        host.add_secret(name, value);
    }
    for (name, value) in pool.provider().secrets() {
        host.add_secret(&name, &value);
    }
    if let Some(confinement) = pool.provider().confinement() {
        host.provide(confinement.allowed_hosts());
    }
    jobs.connect(Arc::new(EventWriter(Arc::clone(host.events()))), host.secrets());
    let jobs_of_host = Arc::new(JobsOfHost(jobs.clone()));
    host.add_lifecycle(jobs_of_host.clone());
    host.add_job_source(jobs_of_host);

    let probe = pool.tool_probe();
    let budget = output_budget(&pool);
    // Typing into a job can do whatever a command can, so `process` acts as freely as `terminal`.
    let process = Entry::new(Process { pool: pool.clone(), jobs: jobs.clone() })
        .with_alias("process_manage")
        .with_effect(Effect::Acts)
        .with_fact(Fact::FollowsJobs)
        .with_probe(probe.clone())
        .with_budget(budget)
        .with_text(text::process);
    let terminal = Entry::new(Terminal { pool: pool.clone(), jobs, timeout_advice: terminal::TIMEOUT_ADVICE })
        .with_command(Arc::new(TerminalCommand { pool }))
        .with_effect(Effect::Acts)
        .with_fact(Fact::StartsJobs)
        .with_fact(Fact::CallableFromScripts)
        .with_probe(probe)
        .with_budget(budget)
        .with_text(text::terminal);
    vec![terminal, process]
}

/// Makes Anthropic's `bash` and OpenAI's `shell`. Call [`tools`] first, which has the host mask the pool's credentials.
pub fn provider_tools(pool: Pool, jobs: Jobs) -> Vec<Entry> {
    let probe = pool.tool_probe();
    let budget = output_budget(&pool);
    let approval = || TerminalCommand { pool: pool.clone() };
    let bash = Entry::new(Bash(Terminal { pool: pool.clone(), jobs, timeout_advice: anthropic::TIMEOUT_ADVICE }))
        .with_fact(Fact::Provider(ProviderTool::AnthropicBash))
        .with_command(Arc::new(BashCommand(approval())))
        .with_text(text::terminal);
    let shell = Entry::new(ShellTool { pool: pool.clone() })
        .with_fact(Fact::Provider(ProviderTool::OpenAiShell))
        .with_command(Arc::new(ShellCommand(approval())))
        .with_text(openai::as_text);
    [bash, shell].map(|entry| entry.with_effect(Effect::Acts).with_probe(probe.clone()).with_budget(budget)).into()
}

fn output_budget(pool: &Pool) -> Budget {
    Budget::default().text_tokens(page_tokens_of(pool.setup()) + CLOSING_LINE_TOKENS)
}
