//! However the program is told to stop, it leaves no process and no scratch file.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary, eventually_blocking, is_running};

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
        let read_pid = || std::fs::read_to_string(scratch.work().join("pid")).ok();
        let grandchild = eventually_blocking("the command to run", read_pid).trim().into();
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

    fn wait_for_no_scratch_files(&self) {
        let is_empty = || std::fs::read_dir(&self.temporary).unwrap().next().is_none();
        eventually_blocking("the scratch files to go", || is_empty().then_some(()));
    }

    /// Checks that nothing is left, and returns the exit code and stdout.
    fn end(mut self) -> (Option<i32>, String) {
        let status = eventually_blocking("the program to exit", || self.program.try_wait().unwrap());
        assert!(!is_running(&self.grandchild));
        assert_eq!(std::fs::read_dir(&self.temporary).unwrap().flatten().map(|entry| entry.path()).next(), None);
        let mut stdout = String::new();
        self.program.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        (status.code(), stdout)
    }
}

/// Checks that a server's last message is the result so far of the call that runs `COMMAND`.
#[track_caller]
fn assert_answered_so_far(stdout: &str) {
    let answer: Value = serde_json::from_str(stdout.lines().last().unwrap()).unwrap();
    assert_eq!(answer["id"], 2, "{answer}");
    let result: Value = serde_json::from_str(answer["result"]["content"][0]["text"].as_str().unwrap()).unwrap();
    assert!(result["output"].as_str().unwrap().starts_with("so far"), "{result}");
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
        let (code, stdout) = busy.end();
        assert_eq!(code, Some(wanted));
        assert_answered_so_far(&stdout);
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
        eventually_blocking("the commands to end", || {
            (!is_running(&busy.grandchild) && !is_running(daemon.trim())).then_some(())
        });
        busy.wait_for_no_scratch_files();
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
    busy.wait_for_no_scratch_files();
    assert_eq!(busy.end().0, None);
}

#[test]
fn the_server_ends_with_its_stdin() {
    let mut busy = Busy::serving();
    drop(busy.program.stdin.take());
    let (code, stdout) = busy.end();
    assert_eq!(code, Some(0));
    assert_answered_so_far(&stdout);
}
