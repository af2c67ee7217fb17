//! The `execute_code` tool: starts a script, serves its calls and clears up after it.

use std::pin::pin;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::Fuse;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_environments::{Ending, Output, Pool, Running, Script, Shell};
use toolyard_protocol::{Budget, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{BoxError, CallContext, Entry, Host, Schema, Tool};

use crate::Settings;
use crate::calls::Calls;
use crate::channel::{self, Channel};
use crate::launch::{Launch, SCRIPT_FILE};
use crate::report::{Run, Streams};
use crate::stubs::Stubs;

const MAX_CODE_BYTES: usize = 4 << 20;
const MAX_CALLS_AT_ONCE: usize = 16;
/// A channel also fails when the environment shuts down, and the script's own ending then says more.
const FAULT_PATIENCE: Duration = Duration::from_secs(3);
/// Room for both streams even if JSON has to escape every other byte.
const RESULT_CHARS: usize = 130_000;

pub(crate) fn load(host: &Host) -> Result<Vec<Entry>, BoxError> {
    let (pool, settings) = (host.require::<Pool>()?, host.service::<Settings>().unwrap_or_default());
    let entry = Entry::new(ExecuteCode { pool: pool.clone(), settings: settings.clone() })
        .with_probe(pool.tool_probe())
        .with_budget(Budget::default().chars(RESULT_CHARS))
        .with_dynamic_schema(move |schema, tools| {
            let description = Stubs::matching(|name| tools.contains(name)).description(&settings);
            Ok(Schema::new(description, schema.parameters.clone()))
        });
    Ok(vec![entry])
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
        Stubs::matching(|_| true).description(&self.settings)
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let started = Instant::now();
        let run = self.run(&args.code, context).await.unwrap_or_else(|cause| {
            Run::unstarted(if context.cancellation().is_cancelled() { Ok(Ending::Cancelled) } else { Err(cause) })
        });
        Ok(tool_result(run.report(started.elapsed(), self.time_limit())))
    }
}

impl ExecuteCode {
    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.settings.timeout.get().into())
    }

    async fn run(&self, code: &str, context: &CallContext) -> Result<Run, ToolError> {
        check(code)?;
        let shell = self.pool.shell_for(context).await?;
        let tools = context.tools().await;
        let stubs = Stubs::matching(|name| tools.iter().any(|tool| tool.name == name));
        let launch = Launch::new(&shell, self.settings.mode, &self.pool.setup().settings.env_passthrough);
        let (module, site_customize) = (stubs.module(), launch.site_customize());
        let mut files = vec![("hermes_tools.py", &*module), (SCRIPT_FILE, code)];
        files.extend(site_customize.as_deref().map(|source| ("sitecustomize.py", source)));
        let opening = context.cancellation().run_until_cancelled(channel::open(&shell, &launch, &files)).await;
        let channel = opening.ok_or_else(|| tool_error("The script was cancelled."))??;
        let script = channel.around(launch.script(channel.folder()));
        let calls = Calls::new(context, stubs.names(), self.settings.max_tool_calls);
        Ok(supervise(&shell, script.timeout(self.time_limit()).for_call(context), channel, &calls).await)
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
    Err(tool_error(problem))
}

async fn supervise(shell: &Shell, script: Script, mut channel: Box<dyn Channel>, calls: &Calls) -> Run {
    let (mut streams, folder) = (Streams::default(), channel.folder().to_owned());
    let ending = match shell.start_raw(script).await {
        Ok(running) => follow(running, &mut *channel, calls, &mut streams).await,
        Err(cause) => Err(cause.into()),
    };
    channel.close().await;
    Run { streams, ending, calls: calls.made(), folder }
}

/// Reads the script's output and serves its calls, until nothing of either is running.
async fn follow(
    mut running: Running,
    channel: &mut dyn Channel,
    calls: &Calls,
    streams: &mut Streams,
) -> Result<Ending, ToolError> {
    let mut serving = FuturesUnordered::new();
    let (mut fault, mut stopped) = (None, false);
    let mut patience = pin!(Fuse::terminated());
    let ending = loop {
        let step = tokio::select! {
            output = running.next() => {
                match output {
                    Ok(Output::Stdout(bytes)) => streams.stdout.push(&bytes),
                    Ok(Output::Stderr(bytes)) => streams.stderr.push(&bytes),
                    Ok(Output::End(ending)) => break Ok(ending),
                    Err(cause) => break Err(ToolError::from(cause)),
                }
                Ok(())
            }
            request = channel.next(), if fault.is_none() && serving.len() < MAX_CALLS_AT_ONCE => {
                request.map(|request| serving.push(calls.serve(request)))
            }
            Some(delivered) = serving.next() => delivered,
            // Without its channel the script would wait for an answer until its time ran out.
            () = &mut patience => {
                running.stop();
                stopped = true;
                Ok(())
            }
        };
        if let (Err(cause), None) = (step, &fault) {
            fault = Some(cause);
            patience.set(tokio::time::sleep(FAULT_PATIENCE).fuse());
        }
    };
    calls.cancel();
    let leftovers = async {
        // Any other ending has already taken the whole tree.
        if let Ok(Ending::Exited(_)) = ending {
            running.kill_leftovers().await;
        }
    };
    tokio::join!(leftovers, serving.count());
    match (ending, fault) {
        (Ok(Ending::Cancelled), Some(fault)) if stopped => Err(fault),
        (ending, _) => ending,
    }
}
