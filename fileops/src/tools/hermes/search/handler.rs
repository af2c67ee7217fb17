//! The arguments of `search_files`, and its handler.

use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_environments::Pool;
use toolyard_protocol::{ToolResult, tool_result};
use toolyard_registry::{CallContext, Effect, Entry, ResultFormat, Tool, async_trait};

use super::{reply, text, wording};
use crate::search::{self, Caller, Listing, Request};

const DEFAULT_LIMIT: usize = 50;

pub(crate) fn entry(pool: Pool) -> Entry {
    Entry::new(SearchFiles { pool }).with_effect(Effect::Reads).with_text(text::render)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// A regular expression in ripgrep's syntax; start it with (?i) to ignore case. It spans lines if it has \n.
    /// With target "files", a glob such as *.py or src/**/test_*.
    pattern: String,
    /// "content" (the default; also "grep") searches inside files. "files" (also "find") lists files, newest first.
    target: Option<Target>,
    /// The directory or file to search; the terminal's directory by default.
    path: Option<String>,
    /// Only files that match this glob, such as *.{ts,tsx}. A leading ! leaves them out instead.
    file_glob: Option<String>,
    /// The most results to return; 50 by default.
    limit: Option<usize>,
    /// How many results to skip.
    offset: Option<usize>,
    /// "content" (the default) gives matching lines, "files_only" their files, "count" the number of them in each file.
    output_mode: Option<OutputMode>,
    /// How many lines to show on each side of a match.
    context: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Target {
    Content,
    Files,
    Grep,
    Find,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    Content,
    FilesOnly,
    Count,
}

impl Args {
    fn into_request(self) -> Request {
        let listing = match (self.target, self.output_mode) {
            (Some(Target::Files | Target::Find), _) => Listing::Names,
            (_, Some(OutputMode::FilesOnly)) => Listing::MatchingFiles,
            (_, Some(OutputMode::Count)) => Listing::Counts,
            (_, Some(OutputMode::Content) | None) => Listing::Lines,
        };
        Request {
            listing,
            pattern: self.pattern,
            path: self.path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into()),
            file_glob: self.file_glob.unwrap_or_default(),
            limit: self.limit.unwrap_or(DEFAULT_LIMIT),
            offset: self.offset.unwrap_or(0),
            context: self.context.unwrap_or(0),
        }
    }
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
        "Searches inside files for a regular expression, or finds files and folders by name. Prefer it to grep, find and \
         ls in the terminal. It skips binary files, and also symbolic links and hidden and git-ignored files unless \
         `path` or a glob names them. `total_count` counts every result; when `truncated` is true, pass `next_offset` as \
         `offset` for more."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let result = match self.pool.shell_for(context).await {
            Ok(shell) => answer(Caller::new(&shell, context), args, context.results()).await,
            Err(error) => Err(error),
        };
        // A failure is returned as a result, so that the tool's renderer words its fields too.
        Ok(result.unwrap_or_else(|error| error.with("total_count", 0).into()))
    }
}

pub(super) async fn answer(caller: Caller<'_>, args: Args, format: ResultFormat) -> ToolResult {
    let request = args.into_request();
    let offset = request.offset;
    let findings = search::search(caller, request).await.map_err(wording::error)?;
    Ok(tool_result(reply::of(findings, offset, format)))
}
