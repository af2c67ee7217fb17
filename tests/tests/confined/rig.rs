//! A project, a home folder and a neighbour of one test's own, and toolyards that work on them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use axum::Router;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;
use toolyard::Runtime;
use toolyard::registry::{ApprovalRequest, Approver, Decision};
use toolyard_tests::{binary, in_time, program};

const GIT_SETTINGS: &str = "[user]\nname = Test\nemail = test@example.org\n[protocol \"file\"]\nallow = always\n";

/// Makes a rig, or returns from the test if this machine has no bubblewrap.
macro_rules! rig {
    () => {
        match $crate::rig::Rig::new() {
            Some(rig) => rig,
            None => return,
        }
    };
}
pub(crate) use rig;

pub(crate) struct Rig {
    root: PathBuf,
    variables: BTreeMap<String, String>,
    _folder: TempDir,
}

impl Rig {
    /// Makes the folders outside `/tmp`, which the sandbox has its own of, unless this user may write nowhere else.
    pub(crate) fn new() -> Option<Self> {
        Self::in_folder(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).or_else(|_| tempfile::tempdir()).unwrap())
    }

    pub(crate) fn in_folder(folder: TempDir) -> Option<Self> {
        program("bwrap")?;
        let mut rig = Self { root: folder.path().canonicalize().unwrap(), variables: BTreeMap::new(), _folder: folder };
        rig.write("home/.gitconfig", GIT_SETTINGS);
        fs::create_dir(rig.path("my app")).unwrap();
        fs::create_dir(rig.path("outside")).unwrap();
        rig.set("PATH", "/usr/bin:/bin");
        rig.set("TOOLYARD_APPROVALS", "off");
        rig.set("GIT_CEILING_DIRECTORIES", rig.root.clone().display());
        for (name, folder) in [("HOME", "home"), ("TOOLYARD_HOME", "state"), ("TERMINAL_CWD", "my app"), ("ROOT", "")] {
            rig.set(name, rig.path(folder).display());
        }
        Some(rig)
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.into(), value.to_string());
    }

    /// A path below the rig's folder, which commands know as `$ROOT`. The project is `my app`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name).components().collect()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) async fn confined(&self) -> Runtime {
        self.start("confined", None).await
    }

    /// The control.
    pub(crate) async fn unconfined(&self) -> Runtime {
        self.start("local", None).await
    }

    pub(crate) async fn start(&self, backend: &str, person: Option<Arc<Person>>) -> Runtime {
        let mut variables = self.variables.clone();
        variables.insert("TERMINAL_ENV".into(), backend.into());
        let builder = Runtime::builder().variables(variables);
        match person {
            Some(person) => builder.approver(person).build().await.unwrap(),
            None => builder.build().await.unwrap(),
        }
    }

    /// A program that runs on the host, in the project.
    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(&self.variables).current_dir(self.path("my app")).kill_on_drop(true);
        command
    }

    /// Runs a script as the person does, whatever comes of it.
    pub(crate) async fn try_on_host(&self, script: &str) -> Output {
        in_time(script, self.command("/bin/bash").args(["-ec", script]).output()).await.unwrap()
    }

    /// Runs a script as the person does. It has to succeed.
    pub(crate) async fn on_host(&self, script: &str) -> String {
        let output = self.try_on_host(script).await;
        assert!(output.status.success(), "`{script}` gave {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Runs the real program on the confined backend, and returns all that it printed and whether it succeeded.
    pub(crate) async fn toolyard(&self, arguments: &[&str]) -> (String, bool) {
        let output = self.command(binary!()).args(["--backend", "confined"]).args(arguments).output().await.unwrap();
        (String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(), output.status.success())
    }
}

/// Gives the same answer to every question, and keeps them.
pub(crate) struct Person {
    answer: Decision,
    questions: Mutex<Vec<ApprovalRequest>>,
}

impl Person {
    pub(crate) fn who_answers(answer: Decision) -> Arc<Self> {
        Arc::new(Self { answer, questions: Mutex::default() })
    }

    /// What each question was about.
    pub(crate) fn was_asked(&self) -> Vec<String> {
        self.questions.lock().unwrap().iter().map(|question| question.action.clone()).collect()
    }
}

#[async_trait]
impl Approver for Person {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        self.questions.lock().unwrap().push(request.clone());
        self.answer
    }
}

/// Serves the routes on a free port of the host's loopback until the test ends.
pub(crate) async fn serve(routes: Router) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move { axum::serve(listener, routes).await });
    port
}

pub(crate) async fn terminal(runtime: &Runtime, command: &str) -> Value {
    runtime.call("terminal", json!({ "command": command })).await.value
}

/// Runs a command that has to succeed, and returns its output.
pub(crate) async fn run(runtime: &Runtime, command: &str) -> String {
    let result = terminal(runtime, command).await;
    assert_eq!(result["exit_code"], 0, "`{command}` gave {result}");
    result["output"].as_str().unwrap().to_owned()
}

/// Checks that a call failed, and that its result has all these words.
#[track_caller]
pub(crate) fn assert_refused(result: &Value, words: &[&str]) {
    assert!(result["error"].is_string() || result["exit_code"].as_i64().is_some_and(|code| code != 0), "{result}");
    assert_says(result, words);
}

#[track_caller]
pub(crate) fn assert_says(result: &(impl ToString + ?Sized), words: &[&str]) {
    let text = result.to_string();
    for word in words {
        assert!(text.contains(word), "no `{word}` in {text}");
    }
}
