//! However the program is told to stop, it leaves no process and no scratch file.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary};

const COMMAND: &str = "echo so far; sleep 120 & echo $! > pid.new; mv pid.new pid; wait";

struct Busy {
    program: Child,
    grandchild: String,
    temporary: PathBuf,
    scratch: Scratch,
}

impl Busy {
    /// Starts the program, and waits until `COMMAND` is running.
    fn start(arguments: &[&str], input: &[Value]) -> Self {
        let scratch = Scratch::new().unwrap();
        let temporary = scratch.work().join("tmp");
        std::fs::create_dir(&temporary).unwrap();
        let mut command = scratch.command(binary!());
        command.args(arguments).env("TMPDIR", &temporary).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut program = command.spawn().unwrap();
        input.iter().for_each(|message| writeln!(program.stdin.as_mut().unwrap(), "{message}").unwrap());
        let grandchild = eventually(|| std::fs::read_to_string(scratch.work().join("pid")).ok()).trim().into();
        Self { program, grandchild, temporary, scratch }
    }

    fn serving() -> Self {
        let client = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        let call = json!({"name": "terminal", "arguments": {"command": COMMAND}});
        let messages = [
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}),
        ];
        Self::start(&["mcp", "serve"], &messages)
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.program.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Checks that nothing is left, and returns the exit code and stdout.
    fn end(mut self) -> (Option<i32>, String) {
        let status = eventually(|| self.program.try_wait().unwrap());
        assert!(!is_running(&self.grandchild));
        assert_eq!(std::fs::read_dir(&self.temporary).unwrap().flatten().map(|entry| entry.path()).next(), None);
        let mut stdout = String::new();
        self.program.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        (status.code(), stdout)
    }
}

/// A zombie that init has yet to collect is not running.
fn is_running(pid: &str) -> bool {
    let state = match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat.rsplit(')').next().unwrap().to_owned(),
        Err(_) if cfg!(target_os = "linux") => return false,
        Err(_) => {
            String::from_utf8(Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout).unwrap()
        }
    };
    state.trim().starts_with(|letter| letter != 'Z')
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match attempt() {
            Some(found) => return found,
            None => assert!(Instant::now() < deadline, "it never happened"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn an_interrupted_call_prints_the_output_so_far() {
    let busy = Busy::start(&["call", "terminal", &json!({"command": COMMAND}).to_string()], &[]);
    assert!(is_running(&busy.grandchild));
    busy.signal("INT");
    let (code, stdout) = busy.end();
    let result: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((code, &result["exit_code"]), (Some(130), &json!(130)));
    assert!(result["output"].as_str().unwrap().starts_with("so far"));
}

#[test]
fn the_server_ends_on_a_signal_with_its_stdin_still_open() {
    for (signal, wanted) in [("INT", 130), ("TERM", 143)] {
        let busy = Busy::serving();
        busy.signal(signal);
        assert_eq!(busy.end().0, Some(wanted));
    }
}

#[test]
fn a_killed_program_takes_its_commands_with_it() {
    // The shell ends up running no program. The pause lets toolyard see that it has started.
    let command = "(setsid sleep 120 & echo $! > daemon); trap '' TERM HUP; sleep 1; \
                   echo $$ > pid.new; mv pid.new pid; while ((SECONDS < 120)); do read -rt 1 <> <(:); done";
    for pty in [false, true] {
        let mut busy = Busy::start(&["call", "terminal", &json!({"command": command, "pty": pty}).to_string()], &[]);
        let daemon = std::fs::read_to_string(busy.scratch.work().join("daemon")).unwrap();
        assert!(is_running(&busy.grandchild) && is_running(daemon.trim()));
        busy.program.kill().unwrap();
        eventually(|| (!is_running(&busy.grandchild) && !is_running(daemon.trim())).then_some(()));
        eventually(|| std::fs::read_dir(&busy.temporary).unwrap().next().is_none().then_some(()));
        assert_eq!(busy.end().0, None);
    }
}

#[test]
fn a_killed_program_takes_its_script_and_that_folder_with_it() {
    if toolyard_tests::program("python3").is_none() {
        return;
    }
    let code = format!("import os, time\ntime.sleep(1)\nos.system({COMMAND:?})");
    let mut busy = Busy::start(&["call", "execute_code", &json!({"code": code}).to_string()], &[]);
    assert!(std::fs::read_dir(&busy.temporary).unwrap().next().is_some());
    busy.program.kill().unwrap();
    eventually(|| std::fs::read_dir(&busy.temporary).unwrap().next().is_none().then_some(()));
    assert_eq!(busy.end().0, None);
}

#[test]
fn the_server_ends_with_its_stdin() {
    let mut busy = Busy::serving();
    drop(busy.program.stdin.take());
    assert_eq!(busy.end().0, Some(0));
}
