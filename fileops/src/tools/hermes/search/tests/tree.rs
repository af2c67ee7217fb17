//! A folder to search, with a shell in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolyard_environments::{Ending, Pool, Script, Settings, Setup, Shell, quote};
use toolyard_protocol::{ToolOutput, tool_error};
use toolyard_registry::{CallContext, Definition, Host, Invoker, ResultFormat, Scope, async_trait};

use crate::search::Caller;
use crate::tools::hermes::search::handler::answer;

/// Long enough for a busy machine, so that no test depends on the clock.
const PATIENCE: Duration = Duration::from_secs(120);

struct NoTools;

#[async_trait]
impl Invoker for NoTools {
    async fn invoke(&self, name: &str, _: Value, _: CallContext) -> ToolOutput {
        tool_error(format!("no tool {name}")).into()
    }

    async fn tools(&self, _: &Scope) -> Arc<[Definition]> {
        Arc::new([])
    }
}

pub(super) struct Tree {
    folder: tempfile::TempDir,
    pool: Pool,
    pub(super) shell: Shell,
    pub(super) context: CallContext,
}

impl Tree {
    pub(super) async fn new(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("home");
        let pool = Pool::new(Setup::new(Settings::default(), &home, std::env::vars().collect())).unwrap();
        let shell = pool.shell("default", "main").await.unwrap();
        let enter = format!("cd {} && mkdir work && cd work && type -P rg", quote(folder.path().to_str().unwrap()));
        let ending = shell.execute(Script::new(enter)).await.unwrap().ending;
        assert_eq!(ending, Ending::Exited(0), "these tests compare with ripgrep, so `rg` must be installed");
        install_watched_ripgrep(&folder.path().join("watched"), shell.login_path());
        let context = CallContext::new(Arc::new(Host::new(home, Default::default())), Arc::new(NoTools));
        let tree = Self { folder, pool, shell, context };
        for (path, content) in files {
            tree.write(path, content);
        }
        tree
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join("work").join(path)
    }

    pub(super) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    /// A caller that has ripgrep.
    pub(super) fn caller(&self) -> Caller<'_> {
        self.caller_in(self.shell.login_path())
    }

    /// A caller that looks for ripgrep in this `PATH`.
    pub(super) fn caller_in<'a>(&'a self, program_path: &'a str) -> Caller<'a> {
        let mut caller = Caller::new(&self.shell, &self.context);
        caller.program_path = program_path;
        caller.time_limit = PATIENCE;
        caller.side_search_time = PATIENCE;
        caller
    }

    pub(super) async fn output(&self, caller: Caller<'_>, args: &Value, format: ResultFormat) -> ToolOutput {
        answer(caller, serde_json::from_value(args.clone()).unwrap(), format).await.unwrap_or_else(ToolOutput::from)
    }

    pub(super) async fn search_as(&self, caller: Caller<'_>, args: &Value) -> Value {
        self.output(caller, args, ResultFormat::Json).await.value
    }

    /// The answer that a search gives both with ripgrep and without.
    pub(super) async fn search(&self, args: Value) -> Value {
        let without_ripgrep = self.search_as(self.caller_in("/nonexistent"), &args).await;
        let watched = self.folder.path().join("watched");
        let complaints = watched.join("complaints");
        fs::write(&complaints, "").unwrap();
        assert_eq!(self.search_as(self.caller_in(watched.to_str().unwrap()), &args).await, without_ripgrep, "{args}");
        // If ripgrep rejects its arguments, the search falls back, and the comparison above proves nothing.
        let complaints = fs::read_to_string(complaints).unwrap();
        let is_harmless = |line: &str| line.contains("error parsing glob") || line.contains("loop found");
        let is_bad_input = without_ripgrep.get("error").is_some();
        assert!(is_bad_input || complaints.lines().all(is_harmless), "{args}: {complaints}");
        without_ripgrep
    }

    pub(super) async fn holding_x(&self, path: &str, glob: &str) -> Value {
        let args = json!({"pattern": "x", "path": path, "file_glob": glob, "output_mode": "files_only"});
        self.search(args).await["files"].take()
    }

    pub(super) async fn refuses(&self, args: Value, words: &str) {
        let result = self.search(args).await;
        assert!(result["error"].as_str().is_some_and(|error| error.contains(words)), "{result}");
    }

    pub(super) async fn end(self) {
        self.pool.shutdown().await;
    }
}

/// Puts an `rg` into a new folder, which runs the real one and copies its stderr to the file `complaints` there.
fn install_watched_ripgrep(folder: &Path, login_path: &str) {
    let complaints = quote(folder.join("complaints").to_str().unwrap());
    let script = format!(
        "#!/bin/bash\nPATH={}\nset -o pipefail\n{{ rg \"$@\" 2>&1 >&3 | tee -a {complaints} >&2; }} 3>&1\n",
        quote(login_path)
    );
    fs::create_dir(folder).unwrap();
    fs::write(folder.join("rg"), script).unwrap();
    fs::set_permissions(folder.join("rg"), fs::Permissions::from_mode(0o755)).unwrap();
}

/// One field of each of a result's matches.
pub(super) fn column(result: &Value, field: &str) -> Value {
    result["matches"].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}
