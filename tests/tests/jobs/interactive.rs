//! Real interactive programs, driven at one call a step.

use serde_json::{Value, json};
use toolyard::registry::CallContext;
use toolyard_tests::{Scratch, TestRuntime, program, shell};

use crate::{act, act_with, next_event, start, text_of};

/// Makes a repository with the commits `one`, `two` and `three`, each of which adds a file of that name.
pub(crate) async fn make_repository(runtime: &TestRuntime) {
    let script = "export GIT_CONFIG_GLOBAL=/dev/null; git init -q -b main . && git config user.name Dev && \
                  git config user.email dev@example.com && \
                  for name in one two three; do seq 30 >$name; git add $name; git commit -qm $name; done";
    shell(runtime, script).await.unwrap();
}

/// Makes one call that has to see `until`, and returns the new output.
async fn step(context: &CallContext, job: &Value, action: &str, data: &str, until: &str) -> String {
    let result = act_with(context, action, job, json!({"data": data, "until": until})).await;
    assert_eq!(result["matched"], true, "{result}");
    text_of(&result, "new_output").to_owned()
}

#[tokio::test]
async fn pdb_is_stepped_through() {
    let Some(_) = program("python3") else { return };
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    std::fs::write(runtime.scratch.work().join("sum.py"), "total = 40\ntotal += 2\nprint(total)\n").unwrap();
    for pty in [true, false] {
        let job = start(&context, "python3 -m pdb sum.py", json!({"pty": pty})).await;
        assert!(step(&context, &job, "wait", "", "(Pdb) ").await.contains("-> total = 40"));
        let second = step(&context, &job, "submit", "next", "(Pdb) ").await;
        assert!(second.contains("-> total += 2") && !second.contains("total = 40"), "{second}");
        let echo = if pty { "p total * 2\n" } else { "" };
        assert_eq!(step(&context, &job, "submit", "p total * 2", "(Pdb) ").await, format!("{echo}80\n(Pdb) "));

        let ended = act_with(&context, "submit", &job, json!({"data": "quit", "until": "never printed"})).await;
        assert_eq!(ended["matched"], false);
        assert_eq!(ended["exit_code"], 0);
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn git_add_stages_the_chosen_hunk() {
    let Some(_) = program("git") else { return };
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    make_repository(&runtime).await;
    shell(&runtime, "{ echo first; seq 30; echo last; } >one").await.unwrap();

    let job = start(&context, "git add -p; echo finished", json!({"pty": true})).await;
    assert!(step(&context, &job, "wait", "", "Stage this hunk").await.contains("+first"));
    let second = step(&context, &job, "submit", "n", "Stage this hunk").await;
    assert!(second.contains("+last") && !second.contains("+first"), "{second}");
    step(&context, &job, "submit", "y", "finished").await;
    assert_eq!(shell(&runtime, "git diff --cached | grep '^+[a-z]'").await.unwrap(), "+last");
    runtime.shutdown().await;
}

#[tokio::test]
async fn git_rebase_drops_a_commit_in_vim() {
    let (Some(_), Some(_)) = (program("git"), program("vim")) else { return };
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    make_repository(&runtime).await;

    let rebase = "GIT_SEQUENCE_EDITOR='vim -u NONE -i NONE -N' git rebase -i HEAD~2";
    let job = start(&context, rebase, json!({"pty": true})).await;
    assert!(step(&context, &job, "wait", "", "# Commands:").await.contains("pick "));
    step(&context, &job, "write", "cwdrop\x1b", "drop ").await;
    let screen = act(&context, "screen", &job).await;
    let rows: Vec<&str> = text_of(&screen, "screen").lines().collect();
    assert!(rows[0].starts_with("drop ") && rows[0].ends_with(" two"), "{rows:?}");
    assert!(rows[1].starts_with("pick ") && rows[1].ends_with(" three"), "{rows:?}");

    let after = step(&context, &job, "submit", ":wq", "Successfully rebased").await;
    assert!(!after.contains("# Commands:"), "{after}");
    assert_eq!(shell(&runtime, "git log --format=%s").await.unwrap(), "three\none");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_submit_without_until_waits_for_more_than_the_echo() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let job =
        start(&context, r#"while read -r line; do sleep 0.4; echo "got $line"; done"#, json!({"pty": true})).await;
    assert_eq!(act_with(&context, "submit", &job, json!({"data": "it"})).await["new_output"], "it\ngot it");
    let unmatched = act_with(&context, "wait", &job, json!({"until": "got it", "timeout": 1})).await;
    assert_eq!([&unmatched["status"], &unmatched["matched"]], [&json!("timeout"), &json!(false)]);
    runtime.shutdown().await;
}

#[tokio::test]
async fn each_agent_has_its_own_place_in_the_output() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let parent = runtime.context();
    let child = parent.clone().with_agent(parent.agent().child("child"));
    let job = start(&child, "echo news", json!({})).await;
    assert_eq!(act(&child, "wait", &job).await["new_output"], "news");
    assert_eq!(act(&child, "poll", &job).await["new_output"], "");
    assert_eq!(act(&parent, "poll", &job).await["new_output"], "news");
    assert!(text_of(&act(&parent, "screen", &job).await, "error").contains("pty=true"));
    runtime.shutdown().await;
}

#[tokio::test]
async fn until_does_not_match_the_echo_of_a_command_line() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let job = start(&context, r#"echo ready; read -r word; sleep 2; echo "got $word""#, json!({"pty": true})).await;
    step(&context, &job, "wait", "", "ready\n").await;
    assert_eq!(step(&context, &job, "submit", "it", "it").await, "it\ngot it");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_write_to_a_job_that_has_ended_shows_how_it_ended() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let job = start(&context, r"printf 'no\rsuch file\n\n'; exit 2", json!({"notify": true, "raw_output": true})).await;
    next_event(&context).await;
    let refused = act_with(&context, "submit", &job, json!({"data": "next"})).await;
    assert_eq!([&refused["status"], &refused["exit_code"]], [&json!("already_exited"), &json!(2)]);
    assert_eq!(refused["new_output"], "no\rsuch file\n\n");
    runtime.shutdown().await;
}
