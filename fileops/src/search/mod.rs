//! `search_files`: ripgrep where the environment has it, and ripgrep's crates on the host where it does not.
//!
//! Both report to one [`Page`], which orders, counts and cuts, so the answer does not depend on which ran.

mod page;
mod query;
mod records;
mod ripgrep;
mod streamed;
#[cfg(test)]
mod tests;
mod walk;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use toolyard_environments::{Ending, Pool, Script, Shell, quote};
use toolyard_protocol::{ToolError, ToolResult, tool_error};
use toolyard_registry::{BoxError, CallContext, Effect, Entry, Host, Tool, tool_module};

use self::query::{Args, Query};
use crate::policy;

const TIME_LIMIT: Duration = Duration::from_secs(60);

tool_module!("search", load);

fn load(host: &Host) -> Result<Vec<Entry>, BoxError> {
    let pool: Pool = host.require()?;
    let probe = pool.tool_probe();
    Ok(vec![Entry::new(SearchFiles { pool }).with_effect(Effect::Reads).with_probe(probe)])
}

struct SearchFiles {
    pool: Pool,
}

#[async_trait]
impl Tool for SearchFiles {
    type Args = Args;
    const NAME: &str = "search_files";
    const TOOLSET: &str = "file";

    fn description(&self) -> String {
        "Searches inside files for a regular expression, or finds files by name. Prefer it to grep, find and ls in the \
         terminal. It skips binary files and symbolic links, and also hidden and git-ignored files unless `path` or a \
         glob names them. `total_count` counts every result; when `truncated` is true, pass `next_offset` as `offset` \
         for more."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let search = async {
            let query = Query::new(args)?;
            let shell = self.pool.shell_for(context).await?;
            Search { query: &query, shell: &shell, context }.within(TIME_LIMIT, shell.login_path()).await
        };
        search.await.map_err(|error| error.with("total_count", 0))
    }
}

#[derive(Clone, Copy)]
struct Search<'a> {
    query: &'a Query,
    shell: &'a Shell,
    context: &'a CallContext,
}

/// What `path` names, with links resolved.
#[derive(Clone)]
struct Root {
    directory: Vec<u8>,
    /// The one file to search, if `path` is no directory.
    file: Option<Vec<u8>>,
}

impl Root {
    fn join(&self, relative: &[u8]) -> Vec<u8> {
        [self.directory.strip_suffix(b"/").unwrap_or(&self.directory), b"/", relative].concat()
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

impl Search<'_> {
    /// Ripgrep is looked for in `program_path`. Giving up drops the running script, which ends its processes.
    async fn within(self, limit: Duration, program_path: &str) -> ToolResult {
        let search = async {
            let (mut page, answered) = ripgrep::search(self, program_path).await?;
            if !answered {
                streamed::search(self, &mut page).await?;
            }
            page.finish()
        };
        let search = self.context.cancellation().run_until_cancelled(tokio::time::timeout(limit, search));
        search.await.ok_or_else(|| stopped(Ending::Cancelled))?.map_err(|_| stopped(Ending::TimedOut))?
    }

    fn script(self, source: String) -> Script {
        Script::new(source).timeout(TIME_LIMIT).for_call(self.context)
    }

    /// The stdout of a script that runs in the root's directory.
    async fn run_in(self, root: &Root, source: &str) -> Result<Vec<u8>, ToolError> {
        let output = self.shell.raw(self.script(format!("cd {} || exit\n{source}", quote(&root.directory)))).await?;
        match output.ending {
            Ending::Exited(0) => Ok(output.stdout),
            ending => Err(failure(ending, &output.stderr)),
        }
    }

    fn is_credential(self, path: &[u8]) -> bool {
        policy::is_secret_path(self.context.host(), self.shell, &String::from_utf8_lossy(path))
    }
}

fn stopped(ending: Ending) -> ToolError {
    failure(ending, b"")
}

fn failure(ending: Ending, stderr: &[u8]) -> ToolError {
    tool_error(match ending {
        Ending::Cancelled => "The search was cancelled.".into(),
        Ending::TimedOut => {
            format!("The search took over {} s. Narrow `path` or add `file_glob`.", TIME_LIMIT.as_secs())
        }
        _ => {
            let code = ending.code();
            format!("The search failed with exit code {code}: {}", String::from_utf8_lossy(stderr).trim())
        }
    })
}
