//! Where the agents work, and ways to look there that do not pass through toolyard.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use tempfile::TempDir;
use tokio::process::Command;
use toolyard::Runtime;
use toolyard::environments::Pool;
use toolyard::registry::{Agent, CallContext, WorkspaceSpec};
use toolyard_tests::{process_variables, shell};

/// How many files are edited by line, and how many are written whole. Few, so that agents meet.
pub(crate) const FILES: usize = 10;
/// Together more than a pipe holds.
pub(crate) const WHOLE_LINES: usize = 400;
/// A command that lasts until it is killed.
pub(crate) const SLEEP: &str = "sleep 9876";

/// What is meant to stay: the agents' files, saved long output, and toolyard's own records and folders.
const KEPT: &str = r"(?x) ^(
    work (/(tally | shared-\d | whole-\d))?
    | (\.cache | \.cache/toolyard | (\.cache/toolyard/)? (jobs | output (/workspace-\w+)? (/output-\w+\.txt)?))
    | \.toolyard (/skills | /memories)? | skills | memories | jobs\.(json | lock) | owners
    | cache (/web)? | summaries | confined (/\w+ (/\d+ (/lock | /cache | /layers (/cargo)? | /output (/workspace-\w+)? (/output-\w+\.txt)?)?)?)?
)$";

/// The line above which this agent inserts, in each file that is edited by line.
pub(crate) fn anchor(agent: usize) -> String {
    format!("anchor {agent:03}")
}

pub(crate) fn whole_line(number: usize) -> String {
    format!("{number:0200}")
}

/// Whether these are the lines of one complete write, and not a mix of two.
pub(crate) fn is_whole<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let lines: Vec<_> = lines.collect();
    lines.len() == WHOLE_LINES && lines.iter().all(|line| *line == lines[0] && line.len() == whole_line(0).len())
}

/// Opens a workspace, and returns the context of an agent that works in it.
pub(crate) async fn open_workspace(runtime: &Runtime, name: &str) -> CallContext {
    runtime.host().open_workspace(name, &WorkspaceSpec::default()).await.unwrap();
    runtime.context().with_agent(Agent::new(name).in_task(name))
}

/// The backend under test, with folders that nothing else uses.
pub(crate) struct Site {
    pub(crate) backend: String,
    pub(crate) variables: BTreeMap<String, String>,
    /// The home folder where commands run.
    far_home: PathBuf,
    /// The temporary folder where commands run.
    far_temporary: PathBuf,
    fixture: Option<PathBuf>,
    folder: TempDir,
}

impl Site {
    pub(crate) fn new() -> Self {
        let mut variables = process_variables();
        let fixture = variables.get("TOOLYARD_TEST_FIXTURE").map(PathBuf::from);
        if fixture.is_none() {
            variables.retain(|name, _| !name.starts_with("TERMINAL_") && !name.starts_with("TOOLYARD_"));
        }
        let backend = variables.get("TOOLYARD_TEST_BACKEND").cloned().unwrap_or_else(|| "local".into());
        let folder = tempfile::tempdir_in(fixture.clone().unwrap_or_else(std::env::temp_dir)).unwrap();
        let mut own = |variable: &str, name: &str| {
            let path = folder.path().join(name);
            fs::create_dir(&path).unwrap();
            variables.insert(variable.into(), path.display().to_string());
            path
        };
        own("TOOLYARD_HOME", "toolyard");
        own("TERMINAL_SANDBOX_DIR", "sandboxes");
        let [far_home, far_temporary] = match backend.as_str() {
            "local" => [own("HOME", "home"), own("TMPDIR", "tmp")],
            "confined" => {
                // The agents work in `~/work`, so the home is granted, beside a project that stays empty.
                let home = own("HOME", "home");
                own("TERMINAL_CWD", "project");
                let temporary = own("TMPDIR", "tmp");
                variables.insert("TERMINAL_ALLOW_WRITE".into(), home.display().to_string());
                [home, temporary]
            }
            "ssh" => ["ssh/remote-home", "ssh/remote-tmp"].map(|name| fixture.as_ref().unwrap().join(name)),
            "docker" => ["/root".into(), "/tmp".into()],
            other => panic!("the soak does not run on {other}"),
        };
        Self { backend, variables, far_home, far_temporary, fixture, folder }
    }

    pub(crate) async fn start(&self) -> Runtime {
        self.start_with(&[]).await
    }

    /// A runtime with these variables laid over the site's.
    pub(crate) async fn start_with(&self, changes: &[(&str, &str)]) -> Runtime {
        let mut variables = self.variables.clone();
        for (name, value) in changes {
            variables.insert(name.to_string(), value.to_string());
        }
        Runtime::builder().variables(variables).build().await.unwrap()
    }

    /// Makes the folder and the files that the agents share.
    pub(crate) async fn furnish(&self, runtime: &Runtime, agents: usize) {
        let anchors = (0..agents).map(anchor).collect::<Vec<_>>().join("\n");
        let last = FILES - 1;
        let line = whole_line(0);
        let files = format!("echo '{anchors}' >shared-$n; yes {line} | head -n {WHOLE_LINES} >whole-$n");
        let script = format!("mkdir ~/work && cd ~/work && : >tally && for n in {{0..{last}}}; do {files}; done");
        shell(runtime, &script).await.unwrap();
    }

    /// A bash in the agents' folder.
    pub(crate) async fn bash(&self, script: &str) -> Command {
        let mut command = Command::new(if self.backend == "docker" { "docker" } else { "env" });
        if self.backend == "docker" {
            command.args(["exec", &self.container().await]);
        } else {
            command.env("HOME", &self.far_home);
        }
        command.args(["bash", "-c", &format!("cd ~/work && {script}")]).kill_on_drop(true);
        command
    }

    pub(crate) async fn run(&self, script: &str) -> String {
        output(&mut self.bash(script).await).await.unwrap()
    }

    /// The label that the fixture has put on every container.
    pub(crate) fn label(&self) -> String {
        format!("toolyard.fixture={}", self.fixture.as_ref().unwrap().display())
    }

    async fn containers(&self) -> Vec<String> {
        let label = format!("label={}", self.label());
        lines(&docker(&["ps", "--all", "--filter", &label, "--format", "{{.Names}}"]).await.unwrap())
    }

    /// The name of the container that the agents share.
    pub(crate) async fn container(&self) -> String {
        self.containers().await.into_iter().find(|name| name.starts_with("toolyard-default-")).unwrap()
    }

    /// Prunes the shared container, which alone is meant to outlast a runtime, and returns any other.
    pub(crate) async fn prune(&self) -> Vec<String> {
        let shared = self.container().await;
        let mut left = self.containers().await;
        let runtime = self.start().await;
        runtime.host().require::<Pool>().unwrap().provider().prune().await.unwrap();
        runtime.shutdown().await;
        left.retain(|name| *name != shared);
        left.extend(self.containers().await.into_iter().filter(|name| *name == shared));
        left
    }

    /// The commands that should have been ended while the runtime was still up.
    pub(crate) async fn sleepers(&self) -> Vec<String> {
        self.far_processes().await.into_iter().filter(|process| process.ends_with(SLEEP)).collect()
    }

    /// Whatever runs at the far end, and this process's children, alive or not.
    pub(crate) async fn processes(&self) -> Vec<String> {
        let me = format!("\nPPid:\t{}\n", std::process::id());
        let is_child = |folder: &Path| fs::read_to_string(folder.join("status")).is_ok_and(|text| text.contains(&me));
        [host_processes(is_child), self.far_processes().await].concat()
    }

    async fn far_processes(&self) -> Vec<String> {
        if self.backend == "docker" {
            let listed = lines(&self.run("exec ps -eo pid=,args=").await);
            let belongs = |process: &String| process.ends_with("args=") || process.ends_with("do :; done");
            return listed.into_iter().filter(|process| !belongs(process)).collect();
        }
        let home = format!("HOME={}", self.far_home.display());
        host_processes(|folder| {
            let variables = fs::read(folder.join("environ")).unwrap_or_default();
            variables.split(|byte| *byte == 0).any(|variable| variable == home.as_bytes())
        })
    }

    pub(crate) async fn stray_files(&self) -> Vec<String> {
        let home = self.far_home.display();
        let temporary = self.far_temporary.display();
        let far = self.run(&format!("find '{home}' -mindepth 1 -printf '%P\\n'; find '{temporary}' -mindepth 1")).await;
        let mut near = Command::new("find");
        near.arg(self.folder.path().join("toolyard"));
        // Without a fixture, others use the temporary directory too.
        if self.fixture.is_some() && std::env::temp_dir().ends_with("soak-tmp") {
            near.arg(std::env::temp_dir());
        }
        let near = output(near.args(["-mindepth", "1", "-printf", "%P\\n"])).await.unwrap();
        let kept = Regex::new(KEPT).unwrap();
        far.lines().chain(near.lines()).filter(|path| !kept.is_match(path)).map(str::to_owned).collect()
    }
}

fn host_processes(wanted: impl Fn(&Path) -> bool) -> Vec<String> {
    let folders = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(|folder| wanted(folder));
    let describe = |folder: PathBuf| {
        let arguments = fs::read_to_string(folder.join("cmdline")).unwrap_or_default().replace('\0', " ");
        format!("{} {}", folder.display(), arguments.trim())
    };
    folders.map(describe).collect()
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}

pub(crate) async fn docker(arguments: &[&str]) -> Result<String, String> {
    output(Command::new("docker").args(arguments)).await
}

async fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(stdout) } else { Err(stderr) }
}
