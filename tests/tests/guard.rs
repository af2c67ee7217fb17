//! The guard in a whole runtime. Every command here is harmless, whether or not it runs.
#![cfg(test)]

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use toolyard::environments::{Output, Pool, Script, quote};
use toolyard_tests::{Scratch, TestRuntime};

/// It needs approval, since the guard cannot know that the variable is empty.
const UNRESOLVED: &str = "eval \"$NEVER_SET\"; touch ran";

async fn terminal(runtime: &TestRuntime, command: &str) -> Value {
    runtime.call("terminal", json!({"command": command})).await.value
}

#[tokio::test]
async fn a_refused_command_does_not_start() -> anyhow::Result<()> {
    let runtime = Scratch::new()?.with_config("[approvals]\ndeny = ['echo forbidden']")?.start().await?;
    for (command, key, advice) in [
        ("touch ran; bash -c 'echo forbidden'", "user_rule", "approvals.deny"),
        (UNRESOLVED, "unresolved", "--approvals"),
    ] {
        let result = terminal(&runtime, command).await;
        let fields = ["status", "pattern_key", "output", "exit_code"].map(|field| result[field].clone());
        assert_eq!(json!(fields), json!(["blocked", key, "", -1]));
        assert!(result["error"].as_str().unwrap().contains(advice) && result["description"].is_string());
        assert!(!runtime.scratch.work().join("ran").exists());
    }
    runtime.shutdown().await;
    Ok(())
}

#[tokio::test]
async fn a_command_is_judged_by_what_earlier_calls_exported() -> anyhow::Result<()> {
    let runtime = Scratch::new()?.with_config("[approvals]\ndeny = ['echo forbidden']")?.start().await?;
    terminal(&runtime, "export FINE='echo fine' WORD=forbidden").await;
    assert_eq!(terminal(&runtime, "eval \"$FINE\"").await["output"], "fine");
    assert_eq!(terminal(&runtime, "echo ${WORD}").await["pattern_key"], "user_rule");
    runtime.shutdown().await;
    Ok(())
}

#[tokio::test]
async fn settings_let_it_run() -> anyhow::Result<()> {
    for config in ["command_allowlist = ['unresolved']", "command_allowlist = ['eval *']", "[approvals]\nmode = 'off'"]
    {
        let runtime = Scratch::new()?.with_config(config)?.start().await?;
        assert_eq!(terminal(&runtime, UNRESOLVED).await["exit_code"], 0, "{config}");
        assert!(runtime.scratch.work().join("ran").exists());
        runtime.shutdown().await;
    }
    Ok(())
}

/// Runs the program on a terminal, types an answer at each prompt, and returns the screen.
async fn call_on_terminal(runtime: &TestRuntime, answers: &[&str]) -> anyhow::Result<String> {
    let shell = runtime.host().service::<Pool>().unwrap().shell("default", "person").await?;
    let program = std::path::Path::new(toolyard_tests::binary!());
    let [home, program] = [&runtime.scratch.home(), program].map(|path| quote(path.to_str().unwrap()));
    let arguments = quote(json!({"command": UNRESOLVED}).to_string());
    let source = format!("printf %s {arguments} | TOOLYARD_HOME={home} {program} call terminal -");
    let mut running = shell.start(Script::new(source).pty()).await?;
    let mut keyboard = running.take_stdin().unwrap();
    let mut screen = String::new();
    let mut typed = 0;
    while let Output::Stdout(bytes) | Output::Stderr(bytes) = running.next().await? {
        screen += &String::from_utf8_lossy(&bytes);
        if screen.matches("[d]eny?").count() > typed && typed < answers.len() {
            keyboard.write_all(answers[typed].as_bytes()).await?;
            keyboard.flush().await?;
            typed += 1;
        }
    }
    assert_eq!(screen.matches("[d]eny?").count(), answers.len(), "{screen}");
    Ok(screen)
}

#[tokio::test]
async fn the_command_line_asks_on_the_terminal() -> anyhow::Result<()> {
    let runtime = Scratch::new()?.start().await?;
    for (answers, shown, runs) in [
        (&["what?\n", "\n"][..], "declined", false),
        (&["\u{4}"], "--approvals", false),
        (&["o\n"], "approved once", true),
        (&["always\n"], "approved from now on", true),
        (&[], "exit_code", true),
    ] {
        let screen = call_on_terminal(&runtime, answers).await?;
        assert!(screen.contains(shown), "{screen}");
        assert_eq!(std::fs::remove_file(runtime.scratch.work().join("ran")).is_ok(), runs, "{screen}");
    }
    runtime.shutdown().await;

    let runtime = Scratch::new()?.with_config("[approvals]\ntimeout = 1")?.start().await?;
    assert!(call_on_terminal(&runtime, &[""]).await?.contains("within 1 s"));
    runtime.shutdown().await;
    Ok(())
}
