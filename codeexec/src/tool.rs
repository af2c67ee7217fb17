//! The `execute_code` tool: sets a script up, runs it and clears up after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_environments::{Ending, Pool, Role};
use toolyard_protocol::{Budget, ErrorKind, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, Entry, Fact, Host, Registry, Schema, Tool, tool_module};

use crate::calls::Calls;
use crate::channel;
use crate::launch::Launch;
use crate::report::{Run, Streams, render};
use crate::settings::Settings;
use crate::stubs::Stubs;
use crate::supervise::follow;

const MAX_CODE_BYTES: usize = 4 << 20;
/// Room for both streams even if JSON has to escape every other byte.
const RESULT_CHARS: usize = 130_000;

/// Makes `execute_code`, for the caller to register. Its scripts run in `pool`, and call the tools of `host`.
pub fn tools(host: &Host, pool: Pool, settings: Settings) -> Vec<Entry> {
    let probe = pool.tool_probe();
    // The registry will own this entry, which therefore must not keep the registry alive.
    let registry = Arc::downgrade(host.registry());
    let entry = Entry::new(ExecuteCode { pool, settings: settings.clone() })
        .with_probe(probe)
        .with_budget(Budget::default().chars(RESULT_CHARS))
        .with_fact(Fact::TopLevelOnly)
        .with_text(render)
        .with_dynamic_schema(move |schema, tools| {
            let registry = registry.upgrade().ok_or("the registry is gone")?;
            let stubs = stubs_for(&registry, tools.iter());
            Ok(Schema::new(stubs.description(&settings), schema.parameters.clone()))
        });
    vec![entry]
}

// For a host that discovers its tools. It must offer the pool, and has the default settings unless it offers others.
tool_module!("code_execution", |host| Ok(tools(host, host.require()?, host.service().unwrap_or_default())));

fn stubs_for<'a>(registry: &Registry, tools: impl Iterator<Item = &'a String>) -> Stubs {
    Stubs::for_tools(tools.filter_map(|name| registry.get(name)).collect())
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The Python source. Print whatever you want to see.
    code: String,
}

struct ExecuteCode {
    pool: Pool,
    settings: Settings,
}

#[async_trait]
impl Tool for ExecuteCode {
    type Args = Args;
    const NAME: &str = "execute_code";
    const TOOLSET: &str = "code_execution";

    fn description(&self) -> String {
        Stubs::published().description(&self.settings)
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let started = Instant::now();
        let run = match self.run(&args.code, context).await {
            Ok(run) => run,
            Err(_) if context.cancellation().is_cancelled() => Run::unstarted(Ok(Ending::Cancelled)),
            Err(cause) => Run::unstarted(Err(cause)),
        };
        let failure_kind = run.failure_kind();
        let output = tool_result(run.report(started.elapsed(), self.time_limit()));
        Ok(output.with_error_kind(failure_kind))
    }
}

impl ExecuteCode {
    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.settings.timeout.get().into())
    }

    /// Runs a script to its end. An error means that it never started.
    async fn run(&self, code: &str, context: &CallContext) -> Result<Run, ToolError> {
        check(code)?;
        let host = context.host();
        let shell = self.pool.shell_for(context).await?;
        let tools = context.tools().await;
        let stubs = stubs_for(host.registry(), tools.iter().map(|tool| &tool.name));
        let launch = Launch::new(&shell, self.settings.mode, &self.pool.setup().settings.env_passthrough);
        host.mask_proxy_passwords(launch.variables());

        let files = launch.files(code, stubs.module());
        let opening = context.cancellation().run_until_cancelled(channel::open(&shell, &launch, &files)).await;
        let mut channel = opening.ok_or_else(|| tool_error("The script was cancelled."))??;
        let folder = channel.folder().to_owned();
        let script = channel.wrap(launch.script(&folder)).role(Role::User).timeout(self.time_limit()).for_call(context);

        let calls = Calls::new(context, stubs, self.settings.max_tool_calls);
        let mut streams = Streams::new(host.secrets());
        let ending = match shell.start_raw(script).await {
            Ok(running) => follow(running, &mut *channel, &calls, &mut streams).await,
            Err(cause) => Err(cause.into_tool_error()),
        };
        channel.close().await;
        let memory_shortage = match ending {
            Ok(Ending::Exited(code)) => shell.memory_shortage(code, "").await,
            _ => None,
        };
        Ok(Run { streams, ending, calls: calls.made(), folder: Some(folder), memory_shortage })
    }
}

fn check(code: &str) -> Result<(), ToolError> {
    let problem = if code.trim().is_empty() {
        "code is empty. Give the Python source to run."
    } else if code.len() > MAX_CODE_BYTES {
        "code is over 4 MiB. Put its data in a file, and read that from the script."
    } else if code.contains('\0') {
        "code holds a NUL character, which Python source cannot. Write it as \\0 inside a string."
    } else {
        return Ok(());
    };
    Err(tool_error(problem).with_kind(ErrorKind::InvalidArguments))
}
