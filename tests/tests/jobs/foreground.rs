//! Foreground commands: those that become jobs, and those that would wait for a person.

use serde_json::json;
use toolyard_tests::{Scratch, program, shell};

use crate::interactive::make_repository;
use crate::{act, act_with, next_event, text_of};

const WAIT_FOR_GO: &str = "until [ -e go ]; do sleep 0.05; done";

#[tokio::test]
async fn a_command_that_yields_loses_neither_output_nor_state() {
    let runtime = Scratch::new().unwrap().with_variable("TERMINAL_YIELD_AFTER", 0.2).start().await.unwrap();
    let context = runtime.context();
    let command = format!("seq 300; export LATE=kept; {WAIT_FOR_GO}; echo finished; exit 3");
    let job = runtime.call("terminal", json!({"command": command, "notify": true})).await.value;
    assert_eq!([&job["status"], &job["exit_code"]], [&json!("running"), &json!(null)]);
    assert!(text_of(&act_with(&context, "submit", &job, json!({})).await, "error").contains("foreground"));

    std::fs::write(runtime.scratch.work().join("go"), "").unwrap();
    assert_eq!(next_event(&context).await.data["exit_code"], 3);
    let ended = act(&context, "wait", &job).await;
    let both_parts = format!("{}\n{}", text_of(&job, "output"), text_of(&ended, "new_output"));
    let whole = act_with(&context, "log", &job, json!({"offset": 0, "limit": 400})).await;
    assert_eq!(whole["total_lines"], 301);
    assert_eq!(both_parts.trim(), whole["output"]);

    // A caller that cannot follow a job gets the whole result, whatever the setting says.
    let slow = json!({"command": "sleep 0.5; echo $LATE"});
    assert_eq!(context.foreground_only().invoke("terminal", slow).await.value["output"], "kept");
    runtime.shutdown().await;
}

#[tokio::test]
async fn the_log_of_a_command_that_yields_has_what_its_result_left_out() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let job =
        runtime.call("terminal", json!({"command": format!("seq 30000; {WAIT_FOR_GO}"), "yield_after": 2})).await.value;
    std::fs::write(runtime.scratch.work().join("go"), "").unwrap();
    act(&context, "wait", &job).await;
    let page = act_with(&context, "log", &job, json!({"offset": 15_000, "limit": 1})).await;
    assert_eq!([&page["output"], &page["total_lines"]], [&json!("15001"), &json!(30_000)]);
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_command_that_yields_keeps_its_own_timeout_and_can_be_killed() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let limited = runtime.call("terminal", json!({"command": "sleep 120", "yield_after": 0, "timeout": 3})).await.value;
    let endless = runtime.call("terminal", json!({"command": "sleep 120", "yield_after": 0})).await.value;
    let timed_out = act(&context, "wait", &limited).await;
    assert_eq!([&timed_out["exit_code"], &timed_out["termination_source"]], [&json!(124), &json!("timeout")]);
    assert!(toolyard_tests::is_running(&endless["pid"]));
    assert_eq!(act(&context, "kill", &endless).await["status"], "killed");
    assert!(!toolyard_tests::is_running(&endless["pid"]));
    runtime.shutdown().await;
}

#[tokio::test]
async fn the_users_editors_and_pagers_never_start() {
    let Some(_) = program("git") else { return };
    let mut scratch = Scratch::new().unwrap();
    for name in ["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "PAGER", "GIT_PAGER"] {
        scratch = scratch.with_variable(name, "touch started; :");
    }
    let runtime = scratch.start().await.unwrap();
    make_repository(&runtime).await;
    let settings =
        "for key in core.editor sequence.editor core.pager pager.log; do git config $key 'touch started; :'; done";
    shell(&runtime, settings).await.unwrap();

    let command = "git commit -q --amend && git rebase -i HEAD~2 && git log --format=%s";
    let result = runtime.call("terminal", json!({"command": command, "pty": true})).await.value;
    let output = text_of(&result, "output");
    assert!(output.contains("No editor can open") && output.ends_with("three\ntwo\none"), "{output}");
    assert!(!runtime.scratch.work().join("started").exists());

    // A job can be typed into, so it has the user's own editor.
    let job = crate::start(&runtime.context(), "echo \"$GIT_EDITOR\"", json!({})).await;
    assert_eq!(act(&runtime.context(), "wait", &job).await["output"], "touch started; :");
    runtime.shutdown().await;
}

#[tokio::test]
async fn an_editor_that_the_agent_scripts_still_runs() {
    let Some(_) = program("git") else { return };
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    make_repository(&runtime).await;
    shell(&runtime, r#"echo 'echo "$1" >"$2"' >"a script""#).await.unwrap();
    for (command, subject) in [
        (r#"EDITOR='sh "a script" first' git commit -q --amend"#, "first"),
        (r#"git -c core.editor='sh "a script" second' commit -q --amend"#, "second"),
        (r#"GIT_EDITOR='sh "a script" noop' git rebase -qi HEAD~1"#, "two"),
        (r#"export GIT_EDITOR='sh "a script" third'"#, "two"),
        ("git commit -q --amend", "third"),
    ] {
        shell(&runtime, command).await.unwrap();
        assert_eq!(shell(&runtime, "git log -1 --format=%s").await.unwrap(), subject, "{command}");
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_pager_or_an_editor_that_is_run_by_name_does_not_wait() {
    let (Some(_), Some(_)) = (program("less"), program("vim")) else { return };
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    for command in ["seq 200 | less", "seq 200 >long; for name in long; do LESS=-R less $name; done"] {
        let paged = runtime.call("terminal", json!({"command": command, "pty": true})).await.value;
        assert_eq!(text_of(&paged, "output").lines().count(), 200, "{command}");
    }
    let refused = runtime.call("terminal", json!({"command": "vim -u NONE notes"})).await.value;
    assert_eq!(refused["exit_code"], 1);
    assert!(text_of(&refused, "output").contains("pty=true and background=true"));
    let scripted = "echo a >notes; vim -u NONE -i NONE -es -c s/a/b/ -c wq notes; cat notes";
    assert_eq!(shell(&runtime, scripted).await.unwrap(), "b");
    assert_eq!(shell(&runtime, "type -t less vim").await.unwrap(), "file\nfile");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_timeout_at_a_prompt_points_to_a_background_terminal() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    shell(&runtime, "true").await.unwrap();
    let time_out = async |printed: &str| {
        let command = format!(r"trap 'printf \\033[?1049lbye\\n; exit' TERM; printf '{printed}'; sleep 120 & wait");
        runtime.call("terminal", json!({"command": command, "timeout": 3})).await.value
    };
    let (question, full_screen, progress) =
        tokio::join!(time_out("Go on? [y/N] "), time_out(r"\033[?1049h~"), time_out("50%%"));
    for result in [question, full_screen] {
        assert!(text_of(&result, "output").contains("pty=true and background=true"), "{result}");
    }
    assert!(text_of(&progress, "output").contains("Raise timeout"), "{progress}");
    runtime.shutdown().await;
}

#[tokio::test]
async fn dropped_frames_are_reported_and_raw_output_has_them() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let command = r"printf '\033[1m1%%\r2%%\n\n'";
    let seen = runtime.call("terminal", json!({"command": command})).await.value;
    assert_eq!(seen, json!({"output": "2%", "exit_code": 0, "error": null, "frames_dropped": true}));
    let raw = runtime.call("terminal", json!({"command": command, "raw_output": true})).await.value;
    assert_eq!(raw, json!({"output": "\x1b[1m1%\r2%\n\n", "exit_code": 0, "error": null}));
    runtime.shutdown().await;
}
