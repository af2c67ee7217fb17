//! The arguments, and what they mean.

use ignore::overrides::{Override, OverrideBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_protocol::{ToolError, tool_error};

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_LIMIT: usize = 5_000;
const MAX_CONTEXT: usize = 50;
const MAX_NAMED_DIRECTORIES: usize = 16;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// A regular expression in ripgrep's syntax, matched line by line; start it with (?i) to ignore case.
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

/// What a result lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    Lines,
    MatchingFiles,
    Counts,
    Names,
}

pub(super) struct Query {
    pub listing: Listing,
    pub pattern: String,
    pub path: String,
    /// As ripgrep's `--glob` takes them.
    pub globs: Vec<String>,
    /// The same, compiled.
    pub overrides: Override,
    /// When names are listed, `file_glob`, which must hold as well.
    pub narrowing: Override,
    pub limit: usize,
    pub offset: usize,
    pub context: usize,
}

impl Query {
    pub(super) fn new(args: Args) -> Result<Self, ToolError> {
        let listing = match (args.target, args.output_mode) {
            (Some(Target::Files | Target::Find), _) => Listing::Names,
            (_, Some(OutputMode::FilesOnly)) => Listing::MatchingFiles,
            (_, Some(OutputMode::Count)) => Listing::Counts,
            (_, Some(OutputMode::Content) | None) => Listing::Lines,
        };
        let path = args.path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into());
        let file_glob = args.file_glob.unwrap_or_default();
        for (name, text) in [("pattern", &args.pattern), ("path", &path), ("file_glob", &file_glob)] {
            if text.contains('\0') || text.len() > MAX_PATTERN_BYTES {
                return Err(tool_error(format!("`{name}` cannot hold a NUL character or be longer than 64 KiB.")));
            }
        }
        let (mut globs, narrowing) = match listing {
            Listing::Names if args.pattern.contains('/') || args.pattern.starts_with(['*', '!']) => {
                (glob(&args.pattern), filter(&file_glob))
            }
            Listing::Names => (glob(&format!("*{}", args.pattern)), filter(&file_glob)),
            _ => (filter(&file_glob), Vec::new()),
        };
        globs.push("!.git".into());
        Ok(Self {
            listing,
            overrides: compile(&globs)?,
            narrowing: compile(&narrowing)?,
            globs,
            pattern: args.pattern,
            path,
            limit: args.limit.unwrap_or(50).min(MAX_LIMIT),
            offset: args.offset.unwrap_or(0),
            context: args.context.filter(|_| listing == Listing::Lines).unwrap_or(0).min(MAX_CONTEXT),
        })
    }

    /// Whether `$` also matches before CRLF. It does unless the pattern is about the CR itself.
    pub(super) fn allows_crlf(&self) -> bool {
        let pattern = self.pattern.replace(r"\\", "");
        !["\r", r"\r", r"\x0d", r"\x0D"].iter().any(|spelling| pattern.contains(spelling))
    }
}

/// `file_glob`, which models also write as `.py` or `*.py,*.pyi`. As globs, those would match nothing.
fn filter(text: &str) -> Vec<String> {
    let is_extension = |part: &str| {
        let name = part.strip_prefix('*').unwrap_or(part).strip_prefix('.');
        name.is_some_and(|name| !name.is_empty() && name.chars().all(char::is_alphanumeric))
    };
    let parts = text.split(',').map(str::trim);
    if parts.clone().all(is_extension) {
        parts.map(|part| format!("*{}", part.trim_start_matches('*'))).collect()
    } else {
        glob(text)
    }
}

/// A glob that matches everything is left out, since ripgrep would take it as leave to enter ignored trees.
fn glob(text: &str) -> Vec<String> {
    let text = text.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(text);
    match text {
        "" | "*" | "**" | "**/*" | "/**" | "/**/*" => Vec::new(),
        // A glob is read as a line of .gitignore, where this starts a comment.
        _ if text.starts_with('#') => vec![format!("\\{text}")],
        _ => named_directories(text).chain([text.into()]).collect(),
    }
}

/// Globs for the directories that this one spells out, which would not be entered if hidden or ignored.
fn named_directories(glob: &str) -> impl Iterator<Item = String> {
    // Inside braces or brackets, a slash does not end a glob.
    let plain = glob.split(['!', '{', '[', '\\']).next().unwrap_or_default().trim_start_matches('/');
    let directories = plain.match_indices('/').map(|(at, _)| &plain[..at]).take(MAX_NAMED_DIRECTORIES);
    directories
        .filter(|path| path.rsplit('/').next().is_some_and(|name| !name.contains(['*', '?'])))
        .map(|path| format!("/{path}/"))
}

fn compile(globs: &[String]) -> Result<Override, ToolError> {
    let invalid =
        |cause| tool_error(format!("The glob is not valid: {cause}. Escape special characters with a backslash."));
    let mut builder = OverrideBuilder::new("/");
    for glob in globs {
        builder.add(glob).map_err(invalid)?;
    }
    builder.build().map_err(invalid)
}
