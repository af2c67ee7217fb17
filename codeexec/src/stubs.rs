//! The seven tools that a script may call: their Python stubs, and how they are described to the model.

use crate::{Mode, Settings};

const RUNTIME: &str = include_str!("sandbox/hermes_tools.py");

struct Stub {
    name: &'static str,
    parameters: &'static str,
    summary: &'static str,
}

const STUBS: [Stub; 7] = [
    Stub {
        name: "terminal",
        parameters: "command, timeout=None, workdir=None",
        summary: "Runs a command in the foreground. Returns {output, exit_code}.",
    },
    Stub {
        name: "read_file",
        parameters: "path, offset=1, limit=500, line_numbers=True",
        summary: "Returns one page as {content, total_lines, truncated}. Pass line_numbers=False for the bare text. \
                  To change a file, use patch: a page may not be all of it.",
    },
    Stub {
        name: "write_file",
        parameters: "path, content, cross_profile=False",
        summary: "Replaces the whole file. Returns {bytes_written}.",
    },
    Stub {
        name: "patch",
        parameters: "path=None, old_string=None, new_string=None, replace_all=False, mode='replace', patch=None, \
                     cross_profile=False",
        summary: "Replaces text, or applies a V4A patch with mode='patch'. Returns {success, diff}.",
    },
    Stub {
        name: "search_files",
        parameters: "pattern, target='content', path='.', file_glob=None, limit=50, offset=0, output_mode='content', \
                     context=0",
        summary: "Returns {total_count, matches: [{path, line, content}]}, or files for target='files'.",
    },
    Stub {
        name: "web_search",
        parameters: "query, limit=5",
        summary: "Returns {data: {web: [{title, url, description}]}}.",
    },
    Stub {
        name: "web_extract",
        parameters: "urls, char_limit=None",
        summary: "Fetches up to 5 pages as Markdown. Returns {results: [{url, title, content, error}]}.",
    },
];

/// The stubs that one caller gets.
pub(crate) struct Stubs(Vec<&'static Stub>);

impl Stubs {
    pub(crate) fn matching(caller_has: impl Fn(&str) -> bool) -> Self {
        Self(STUBS.iter().filter(|stub| caller_has(stub.name)).collect())
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().map(|stub| stub.name.to_owned()).collect()
    }

    /// The source of `hermes_tools`.
    pub(crate) fn module(&self) -> String {
        let mut source = RUNTIME.to_owned();
        for Stub { name, parameters, summary } in &self.0 {
            source += &format!(
                "\n\ndef {name}({parameters}):\n    \"{summary}\"\n    return _call('{name}', locals())\n\n\n\
                 __all__.append('{name}')\n"
            );
        }
        source
    }

    pub(crate) fn description(&self, settings: &Settings) -> String {
        let place = match settings.mode {
            Mode::Project => "in the shell's current directory, with the active virtual environment's Python",
            Mode::Strict => "in an empty temporary folder that is removed afterwards",
        };
        let tools = if self.0.is_empty() {
            "The script cannot call any tools.\n".to_owned()
        } else {
            let line = |stub: &&Stub| format!("- {}({}): {}\n", stub.name, stub.parameters, stub.summary);
            format!(
                "Use it to loop over tool calls, branch on their results, or boil large results down. Import these \
                 from hermes_tools; each returns a dict, which has an `error` if the call failed. A script can make \
                 {} calls, from several threads if it likes.\n{}",
                settings.max_tool_calls,
                self.0.iter().map(line).collect::<String>()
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
