//! These follow the `TERMINAL_*` variables when the matrix runs them.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use toolyard::environments::{Capability, Pool};
use toolyard_tests::{Scratch, binary, eventually, eventually_blocking, is_running, shell};

use crate::{act, on_chosen_backend, text_of};

/// A real server, in a process of its own.
struct Server {
    process: Child,
    replies: Lines<BufReader<ChildStdout>>,
    last_id: usize,
}

impl Server {
    fn start(scratch: &Scratch) -> Self {
        let mut command = scratch.command(binary!());
        let mut process = command.args(["mcp", "serve"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut server = Self { process, replies, last_id: 0 };
        let client = json!({"name": "test", "version": "1"});
        server.ask("initialize", &json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        server
    }

    fn ask(&mut self, method: &str, params: &Value) -> Value {
        self.last_id += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        writeln!(self.process.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut replies = self.replies.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == self.last_id).unwrap()
    }

    fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        let reply = self.ask("tools/call", &json!({"name": tool, "arguments": arguments}));
        serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    fn start_job(&mut self, command: &str) -> Value {
        self.call("terminal", &json!({"command": command, "background": true, "notify_on_complete": true}))
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Starts the jobs through a real server, then kills it with SIGKILL.
fn start_and_crash(scratch: &Scratch, commands: &[String]) -> Vec<Value> {
    let mut server = Server::start(scratch);
    commands.iter().map(|command| server.start_job(command)).collect()
}

/// A stopped server leaves the job's connection open and unread, as a cut network or a container runtime may.
#[test]
fn a_job_runs_on_while_nobody_reads_it_and_is_followed_again_afterwards() {
    let scratch = Scratch::new().unwrap();
    let mut server = Server::start(&scratch);
    let flood = "for n in $(seq 1200); do [ -e gate ] && break; sleep 0.1; done; seq 500000; touch printed";
    let job = server.start_job(&format!("{flood}; read -r line; echo $line; exit 7"));
    server.signal(Signal::STOP);
    std::fs::write(scratch.work().join("gate"), "").unwrap();
    eventually_blocking("the job to print it all", || scratch.work().join("printed").exists().then_some(()));
    server.signal(Signal::CONT);

    let id = &job["session_id"];
    server.call("process", &json!({"action": "submit", "session_id": id, "data": "still here"}));
    let ended = server.call("process", &json!({"action": "wait", "session_id": id, "timeout": 60}));
    assert_eq!(ended["exit_code"], 7, "{ended}");
    assert!(text_of(&ended, "output").ends_with("499999\n500000\nstill here"), "{ended}");
}

#[tokio::test]
async fn the_next_start_adopts_the_jobs_of_a_killed_server() {
    // The next start can only find a job in a sandbox that is kept.
    let scratch = on_chosen_backend().with_variable("TERMINAL_CONTAINER_PERSISTENT", true);
    let gate = format!("/tmp/gate{}", scratch.work().display().to_string().replace('/', "-"));
    let finisher = format!(
        "echo before; for n in $(seq 1200); do rm {gate} 2>/dev/null && break; sleep 0.1; done; seq 90000; exit 7"
    );
    let jobs = start_and_crash(&scratch, &[finisher, "sleep 120 & echo $!; wait".into()]);

    let runtime = scratch.start().await.unwrap();
    let context = runtime.context();
    if runtime.host().require::<Pool>().unwrap().capabilities().has(Capability::Confined) {
        // A confined job ends with its server, so all that the next start can do is say so.
        assert_eq!(act(&context, "wait", &jobs[0]).await["completion_reason"], "lost");
        return runtime.shutdown().await;
    }
    eventually("the old output", async || act(&context, "poll", &jobs[0]).await["output_preview"] == "before").await;
    shell(&runtime, &format!("touch {gate}")).await.unwrap();
    let ended = act(&context, "wait", &jobs[0]).await;
    assert_eq!(ended["exit_code"], 7, "{ended}");
    assert!(ended["output"].as_str().unwrap().ends_with("89999\n90000"), "{ended}");
    assert_eq!(runtime.host().events().take("main")[0].data["session_id"], jobs[0]["session_id"]);

    let killed = act(&context, "kill", &jobs[1]).await;
    assert_eq!(killed["status"], "killed", "{killed}");
    let child = killed["output"].as_str().unwrap().lines().next().unwrap();
    assert!(child.parse::<u32>().is_ok(), "{killed}");
    assert_eq!(
        shell(&runtime, &format!("grep -s ^State /proc/{child}/status | grep -v Z; echo gone")).await.unwrap(),
        "gone"
    );
    runtime.shutdown().await;
}

#[tokio::test]
async fn what_an_adopted_job_left_running_ends_with_its_heir() {
    let scratch = Scratch::new().unwrap();
    let gate = scratch.work().join("gate");
    let command = "sleep 120 >/dev/null 2>&1 & echo $!; for n in $(seq 1200); do [ -e gate ] && break; sleep 0.1; done";
    let jobs = start_and_crash(&scratch, &[command.into()]);
    std::fs::write(gate, "").unwrap();
    let runtime = scratch.start().await.unwrap();
    let survivor = text_of(&act(&runtime.context(), "wait", &jobs[0]).await, "output").to_owned();
    assert!(is_running(&survivor));
    runtime.shutdown().await;
    assert!(!is_running(&survivor));
}

#[test]
fn what_an_ended_job_left_running_ends_when_the_host_vanishes() {
    let executor = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (survivor, _never_shut_down) = executor().block_on(async {
        let runtime = Scratch::new().unwrap().start().await.unwrap();
        let job = crate::start(&runtime.context(), "sleep 120 >/dev/null 2>&1 & echo $!", json!({})).await;
        let survivor = text_of(&act(&runtime.context(), "wait", &job).await, "output").to_owned();
        assert!(is_running(&survivor));
        (survivor, runtime)
    });
    executor().block_on(eventually("the survivor to end", async || !is_running(&survivor)));
}

#[tokio::test]
async fn a_single_call_shows_an_orphan_and_leaves_it_running() {
    let scratch = Scratch::new().unwrap();
    let jobs = start_and_crash(&scratch, &["sleep 120".into()]);
    let listed = scratch.command(binary!()).args(["call", "process", r#"{"action": "list"}"#]).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&listed.stdout).unwrap()["processes"][0]["status"], "running");
    assert!(is_running(&jobs[0]["pid"]));
    scratch.start().await.unwrap().shutdown().await;
    assert!(!is_running(&jobs[0]["pid"]));
}

#[tokio::test]
async fn a_reused_pid_is_not_taken_for_the_job() {
    let scratch = Scratch::new().unwrap();
    let jobs = start_and_crash(&scratch, &["sleep 120".into()]);
    let mut stranger = std::process::Command::new("sleep").arg("120").spawn().unwrap();
    let path = scratch.home().join("jobs.json");
    let mut checkpoint: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    checkpoint["jobs"][0]["spool"]["supervisor"] = stranger.id().into();
    checkpoint["jobs"][0]["spool"]["identity"] = "an earlier process".into();
    std::fs::write(path, checkpoint.to_string()).unwrap();

    let runtime = scratch.start().await.unwrap();
    assert_eq!(act(&runtime.context(), "kill", &jobs[0]).await["completion_reason"], "lost");
    runtime.shutdown().await;
    assert_eq!(stranger.try_wait().unwrap(), None);
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}
