//! What the agents of a run are told about their surroundings: where commands run, and the project's `AGENTS.md`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use toolyard_environments::{Capability, Script};
use toolyard_registry::{CallContext, Definition, ProviderTool};

use crate::Runtime;
use crate::cli::undo::work_tree_around;
use crate::wiring::describe_place;

const FILE_NAME: &str = "AGENTS.md";
/// The most of one file that a model is given. It pays for these bytes with every request.
const MAX_BYTES: usize = 64 << 10;
const SANDBOX_TOOLSETS: [&str; 4] = ["terminal", "file", "anthropic", "openai"];

/// The folders on this machine that a run belongs to.
pub(super) struct Project {
    /// The named project, the Git work tree, or else the directory itself.
    pub(super) root: PathBuf,
    /// The folder in `root`, or `root` itself, where the work starts.
    directory: PathBuf,
    /// Whether commands see these folders, or a copy of them.
    is_in_sandbox: bool,
}

/// One `AGENTS.md`.
pub(super) struct Instructions {
    pub(super) path: String,
    text: String,
}

impl Project {
    pub(super) fn of(runtime: &Runtime) -> io::Result<Self> {
        let setup = runtime.pool().setup();
        if let Some(project) = &setup.project {
            return Ok(Self { root: project.clone(), directory: project.clone(), is_in_sandbox: true });
        }
        let is_in_sandbox = runtime.pool().capabilities().has(Capability::HostFiles);
        let configured = setup.settings.cwd.as_deref().filter(|directory| is_in_sandbox && !directory.is_empty());
        let directory = setup.host_path(configured.unwrap_or("."));
        let directory = directory.canonicalize().or_else(|_| std::path::absolute(&directory))?;
        let work_tree = work_tree_around(&directory, runtime.host().variables());
        Ok(Self { root: work_tree.unwrap_or(&directory).into(), directory, is_in_sandbox })
    }

    /// Reads the `AGENTS.md` of the root and of each folder down to the directory. A sandbox that has no view of these
    /// folders may hold a project of its own, whose file then counts instead.
    pub(super) async fn instructions(&self, runtime: &Runtime, context: &CallContext) -> Vec<Instructions> {
        if !self.is_in_sandbox
            && let Some(found) = read_in_sandbox(runtime, context).await
        {
            return vec![found];
        }
        let mut found = Vec::new();
        for folder in self.directory.ancestors().take_while(|folder| folder.starts_with(&self.root)) {
            let path = folder.join(FILE_NAME);
            match self.read(&path) {
                Ok(bytes) => found.extend(Instructions::decode(path.display().to_string(), &bytes)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => tracing::warn!("the model is not given {}: {cause}", path.display()),
            }
        }
        found.reverse();
        found
    }

    /// Reads the start of a file. A repository or a sandbox may have made it a link to a secret, or a pipe.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let real_path = path.canonicalize()?;
        if !real_path.starts_with(&self.root) {
            return Err(io::Error::other("it is a link that leads out of the project"));
        }
        if !real_path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        File::open(real_path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Reads the file in the directory where the sandbox's shells start. If the sandbox fails, the first call says why.
async fn read_in_sandbox(runtime: &Runtime, context: &CallContext) -> Option<Instructions> {
    // An agent that cannot use the sandbox is no reason to start one.
    if !context.tools().await.iter().any(|tool| SANDBOX_TOOLSETS.contains(&tool.toolset.as_str())) {
        return None;
    }
    let shell = runtime.pool().shell_for(context).await.ok()?;
    let path = shell.resolve(FILE_NAME);
    let quoted = toolyard_environments::quote(&path);
    let script = Script::new(format!("[ -f {quoted} ] && head -c {} {quoted}", MAX_BYTES + 1));
    let output = shell.raw(script.for_call(context)).await.ok()?;
    Instructions::decode(path, &output.stdout)
}

impl Instructions {
    /// Makes text of a file's first bytes, unless it is blank. A byte order mark chooses the encoding.
    fn decode(path: String, bytes: &[u8]) -> Option<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(MAX_BYTES)]);
        let mut text = text.replace("\r\n", "\n").trim().to_owned();
        if text.is_empty() {
            return None;
        }
        if bytes.len() > MAX_BYTES {
            tracing::warn!("the model is given only the first {} KiB of {path}", MAX_BYTES >> 10);
            // The cut may have split a line, and a secret in it, which masking would then miss.
            text.truncate(text.rfind('\n').unwrap_or(text.len()));
            text.push_str("\n\n[The file goes on. Read the rest of it if you need it.]");
        }
        Some(Self { path, text })
    }
}

/// The paragraphs that end the system prompt of every agent of the run.
pub(super) fn briefing(runtime: &Runtime, tools: &[Definition], instructions: &[Instructions]) -> String {
    let mut paragraphs = vec![describe_place(runtime.pool())];
    paragraphs.extend(tools.iter().filter_map(exception_for).map(String::from));
    for Instructions { path, text } in instructions {
        paragraphs.push(format!("The project's instructions for agents, from {path}:\n\n{text}"));
    }
    let mut briefing = paragraphs.join("\n\n");
    runtime.host().secrets().mask_text(&mut briefing);
    briefing
}

/// Says how a provider's shell differs from what the model is told about commands. Such a tool is declared by its type,
/// so the model never reads its description.
fn exception_for(tool: &Definition) -> Option<&'static str> {
    match tool.provider_tool()? {
        ProviderTool::OpenAiShell => {
            Some("With the tool `shell`, nothing carries over: a `cd` or an `export` ends with its command.")
        }
        ProviderTool::AnthropicBash => {
            Some("The tool `bash` cannot ask for more time. Start a long command with `&` and its output in a file.")
        }
        _ => None,
    }
}
