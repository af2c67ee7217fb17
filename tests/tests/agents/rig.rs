//! The program, pointed at a scripted server.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::process::{Child, Command};
use toolyard_tests::{Scratch, binary, in_time};

use crate::server::Server;
use crate::wire::Format;

/// Needs approval, and is harmless in a scratch folder.
pub(crate) const RISKY: &str = "touch marker && chmod -R 777 marker";

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) scratch: Scratch,
}

#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Rig {
    /// `config` goes on the end of the `[delegation]` section.
    pub(crate) async fn new(format: Format, config: &str) -> Self {
        let server = Server::start(format).await;
        let choice = match format {
            Format::Chat => "provider = 'openai'",
            Format::Responses => "api_mode = 'responses'",
            Format::Anthropic => "provider = 'anthropic'",
        };
        let head = format!("[delegation]\nmodel = 'scripted'\n{choice}\nbase_url = '{}'\n", server.url);
        Self { scratch: Scratch::new().unwrap().with_config(&(head + config)).unwrap(), server }
    }

    #[expect(unsafe_code, reason = "only libc can start a session")]
    pub(crate) fn spawn(&self, arguments: &[&str]) -> Child {
        let mut command = Command::from(self.scratch.command(binary!()));
        // SAFETY: `setsid` is async-signal-safe. It keeps approval prompts off the developer's terminal.
        unsafe { command.pre_exec(|| if libc::setsid() < 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }) };
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true).spawn().unwrap()
    }

    /// Runs an agent that must succeed, and returns its answer.
    pub(crate) async fn run(&self, goal: &str) -> String {
        answer_of(self.spawn(&["run", goal])).await
    }

    /// Makes one call in a process of its own.
    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Value {
        let ended =
            finish(self.spawn(&["--toolsets", "all,conversations", "call", tool, &arguments.to_string()])).await;
        serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{ended:?}"))
    }

    /// Makes the agents use the model of this name.
    pub(crate) fn with_model(self, name: &str) -> Self {
        Self { scratch: self.scratch.with_variable("TOOLYARD_MODEL", name), ..self }
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.scratch.work().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub(crate) fn file(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.scratch.work().join(name)).ok()
    }
}

pub(crate) async fn finish(child: Child) -> Ended {
    let output = in_time("the program to exit", child.wait_with_output()).await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { code: output.status.code(), stdout, stderr }
}

pub(crate) async fn answer_of(child: Child) -> String {
    let ended = finish(child).await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    ended.stdout.trim_end().into()
}

/// Looks until something is found, and returns it.
pub(crate) async fn until<T, F: Future<Output = Option<T>>>(what: &str, look: impl Fn() -> F) -> T {
    let found = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
    };
    in_time(what, found).await
}

/// One field of each object in a list.
pub(crate) fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
pub(crate) fn assert_error(result: &Value, wanted: &str) {
    assert!(result["error"].as_str().is_some_and(|error| error.contains(wanted)), "no `{wanted}` in {result}");
}

/// Asserts that the texts occur in this order.
#[track_caller]
pub(crate) fn assert_in_order(text: &str, wanted: &[&str]) {
    let mut rest = text;
    for piece in wanted {
        (_, rest) = rest.split_once(piece).unwrap_or_else(|| panic!("no {piece:?} in its place in:\n{text}"));
    }
}
