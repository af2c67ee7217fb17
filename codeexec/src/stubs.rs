//! The tools that a script may call: their Python functions, and how those are described to the model.
//!
//! A tool gets a function if its entry has [`Fact::CallableFromScripts`], and the function takes every argument in the
//! tool's schema. So a new tool or argument reaches scripts with no change here.

use std::sync::Arc;

use serde_json::{Map, Value};
use toolyard_registry::{Entry, Fact};

use crate::settings::{Mode, Settings};

/// The part of `hermes_tools` that is the same for every caller.
const RUNTIME: &str = include_str!("sandbox/hermes_tools.py");

/// The arguments that turn a command into a job. A script ends with its call, so nothing would follow the job.
const JOB_STARTERS: [&str; 2] = ["background", "yield_after"];
/// The arguments that mean something only for a job.
const JOB_OPTIONS: [&str; 3] = ["notify", "notify_on_complete", "watch_patterns"];

const PYTHON_KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// A function that `hermes_tools` has always had. Scripts pass its arguments by position and count on its defaults,
/// neither of which a schema records, so its signature is fixed here. Further arguments are taken by keyword.
struct Published {
    name: &'static str,
    parameters: &'static str,
    summary: &'static str,
}

const PUBLISHED: [Published; 7] = [
    Published {
        name: "terminal",
        parameters: "command, timeout=None, workdir=None",
        summary: "Runs a command in the foreground. Returns {output, exit_code}. raw_output=True gives the exact text.",
    },
    Published {
        name: "read_file",
        parameters: "path, offset=1, limit=500, line_numbers=True",
        summary: "Returns one page as {content, total_lines, truncated}. Pass line_numbers=False for the bare text. \
                  To change a file, use patch: a page may not be all of it.",
    },
    Published {
        name: "write_file",
        parameters: "path, content, cross_profile=False",
        summary: "Replaces the whole file. Returns {bytes_written}.",
    },
    Published {
        name: "patch",
        parameters: "path=None, old_string=None, new_string=None, replace_all=False, mode='replace', patch=None, \
                     cross_profile=False",
        summary: "Replaces text, or applies a V4A patch with mode='patch'. Returns {success, diff}.",
    },
    Published {
        name: "search_files",
        parameters: "pattern, target='content', path='.', file_glob=None, limit=50, offset=0, output_mode='content', \
                     context=0",
        summary: "Returns {total_count, matches: [{path, line, content}]}, or files for target='files'.",
    },
    Published {
        name: "web_search",
        parameters: "query, limit=5",
        summary: "Returns {data: {web: [{title, url, description}]}}.",
    },
    Published {
        name: "web_extract",
        parameters: "urls, char_limit=None",
        summary: "Fetches up to 5 pages as Markdown. Returns {results: [{url, title, content, error}]}.",
    },
];

/// The Python function for one tool.
pub(crate) struct Stub {
    tool: String,
    /// The parameters as Python source, such as `timeout=None`.
    parameters: Vec<String>,
    summary: String,
    starts_jobs: bool,
}

impl Stub {
    fn published(function: &Published) -> Self {
        Self {
            tool: function.name.into(),
            parameters: function.parameters.split(", ").map(String::from).collect(),
            summary: function.summary.into(),
            starts_jobs: false,
        }
    }

    /// Starts the function of a tool that has no published one, with the tool's required arguments.
    fn derived(entry: &Entry) -> Self {
        let schema = entry.schema();
        let required = schema.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Self {
            tool: entry.name().into(),
            parameters: required.filter(|name| is_python_name(name)).map(String::from).collect(),
            summary: schema.description.lines().next().unwrap_or_default().into(),
            starts_jobs: false,
        }
    }

    /// Adds the tool's other arguments as keyword-only parameters. One that is left at `None` is not sent.
    fn completed_from(mut self, entry: &Entry) -> Self {
        self.starts_jobs = entry.has(Fact::StartsJobs);
        let properties = entry.schema().parameters["properties"].as_object();
        let names = properties.into_iter().flat_map(Map::keys);
        let further: Vec<String> = names.filter(|name| self.lacks(name)).map(|name| format!("{name}=None")).collect();
        if !further.is_empty() {
            self.parameters.push("*".into());
            self.parameters.extend(further);
        }
        self
    }

    /// Whether an argument is one that a script could use and that is not yet a parameter.
    fn lacks(&self, argument: &str) -> bool {
        let is_present = self.parameters.iter().any(|parameter| parameter.split('=').next() == Some(argument));
        let is_for_jobs = self.starts_jobs && (JOB_STARTERS.contains(&argument) || JOB_OPTIONS.contains(&argument));
        !is_present && !is_for_jobs && is_python_name(argument)
    }

    /// Whether a call with these arguments asks for a job. They are not yet coerced, so `"true"` counts too.
    pub(crate) fn would_start_job(&self, arguments: &Map<String, Value>) -> bool {
        let is_set = |name: &&str| !matches!(arguments.get(*name), None | Some(Value::Null | Value::Bool(false)));
        self.starts_jobs && JOB_STARTERS.iter().any(is_set)
    }

    fn signature(&self) -> String {
        format!("{}({})", function_name(&self.tool), self.parameters.join(", "))
    }
}

/// The stubs that one caller gets: the published functions first, in their usual order.
pub(crate) struct Stubs(Vec<Stub>);

impl Stubs {
    /// The published functions, for a description that is made before the caller's tools are known.
    pub(crate) fn published() -> Self {
        Self(PUBLISHED.iter().map(Stub::published).collect())
    }

    /// Makes stubs for those of a caller's tools that scripts may call.
    pub(crate) fn for_tools(mut entries: Vec<Arc<Entry>>) -> Self {
        entries.retain(|entry| entry.has(Fact::CallableFromScripts) && is_python_name(&function_name(entry.name())));
        let mut stubs = Self(Vec::new());
        for function in &PUBLISHED {
            if let Some(entry) = entries.iter().find(|entry| entry.name() == function.name) {
                stubs.0.push(Stub::published(function).completed_from(entry));
            }
        }
        for entry in &entries {
            if stubs.get(entry.name()).is_none() {
                stubs.0.push(Stub::derived(entry).completed_from(entry));
            }
        }
        stubs
    }

    pub(crate) fn get(&self, tool: &str) -> Option<&Stub> {
        self.0.iter().find(|stub| stub.tool == tool)
    }

    /// The names of the tools.
    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().map(|stub| stub.tool.clone()).collect()
    }

    /// The source of `hermes_tools`.
    pub(crate) fn module(&self) -> String {
        let mut source = RUNTIME.to_owned();
        for stub in &self.0 {
            // A JSON string is also a Python one.
            let docstring = Value::from(stub.summary.as_str());
            source += &format!("\n\ndef {}:\n    {docstring}\n", stub.signature());
            source += &format!("    return _call('{}', locals())\n", stub.tool);
            source += &format!("\n\n__all__.append('{}')\n", function_name(&stub.tool));
        }
        source
    }

    /// The description of `execute_code` for the caller who has these stubs.
    pub(crate) fn description(&self, settings: &Settings) -> String {
        let place = match settings.mode {
            Mode::Project => "in the shell's current directory, with the active virtual environment's Python",
            Mode::Strict => "in an empty temporary folder that is removed afterwards",
        };
        let tools = if self.0.is_empty() {
            "The script cannot call any tools.\n".to_owned()
        } else {
            let list: String =
                self.0.iter().map(|stub| format!("- {}: {}\n", stub.signature(), stub.summary)).collect();
            format!(
                "Use it to loop over tool calls, branch on their results, or boil large results down. Import these \
                 from hermes_tools; each returns a dict, which has an `error` if the call failed. A script can make \
                 {} calls, from several threads if it likes.\n{list}",
                settings.max_tool_calls
            )
        };
        format!(
            "Runs a Python 3 script and returns only what it prints. {tools}hermes_tools also has json_parse(text), \
             which tolerates control characters, shell_quote(s), and retry(fn, max_attempts=3, delay=2).\n\
             The script runs {place}, for at most {} s. Output over 50 KB keeps its start and end. Variables do not \
             carry over to the next script, and processes that it leaves running are ended.",
            settings.timeout
        )
    }
}

fn function_name(tool: &str) -> String {
    tool.replace('-', "_")
}

/// Whether Python takes this as the name of a parameter or function, and it hides nothing that a stub's body uses.
fn is_python_name(name: &str) -> bool {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_reserved = name == "locals" || PYTHON_KEYWORDS.split(' ').any(|keyword| keyword == name);
    is_plain && !is_reserved && name.starts_with(|first: char| first.is_ascii_alphabetic())
}
