use serde_json::json;
use toolyard::protocol::EventKind;
use toolyard::registry::Agent;
use toolyard_tests::{Scratch, eventually, is_running, shell};

use crate::{act, act_with, next_event, start, text_of};

#[tokio::test]
async fn an_agent_is_woken_by_a_pattern_and_by_an_end() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let watched =
        start(&context, "echo booting; printf 'ready> '; sleep 60", json!({"watch_patterns": ["ready"]})).await;
    let event = next_event(&context).await;
    assert_eq!((event.kind, &event.data["output"]), (EventKind::WatchMatched, &json!("ready>")));
    assert_eq!(event.data["session_id"], watched["session_id"]);
    let both =
        start(&context, "echo bye; exit 3", json!({"notify_on_complete": true, "watch_patterns": ["bye"]})).await;
    assert!(both["watch_patterns_ignored"].is_string());
    let event = next_event(&context).await;
    assert_eq!(
        (event.kind, &event.data["exit_code"], &event.data["output"]),
        (EventKind::ProcessCompleted, &json!(3), &json!("bye"))
    );
    runtime.shutdown().await;
}

#[tokio::test]
async fn an_agent_sees_its_own_jobs_and_its_childrens() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let parent = runtime.context();
    let [child, sibling] = ["child", "sibling"].map(|id| parent.clone().with_agent(parent.agent().child(id)));
    let of_parent = start(&parent, "sleep 60", json!({})).await;
    let of_child = start(&child, "until [ -e go ]; do sleep 0.05; done", json!({"notify_on_complete": true})).await;
    assert_eq!(act(&child, "kill", &of_parent).await["status"], "not_found");
    assert_eq!(act(&sibling, "poll", &of_child).await["status"], "not_found");
    runtime.host().end_agent(child.agent()).await;
    assert_eq!(act(&parent, "poll", &of_child).await["status"], "running");
    shell(&runtime, "touch go").await.unwrap();
    assert_eq!(next_event(&parent).await.data["session_id"], of_child["session_id"]);
    runtime.host().end_agent(parent.agent()).await;
    assert!(!is_running(&of_parent["pid"]));
    runtime.shutdown().await;
}

#[tokio::test]
async fn what_an_agent_left_running_passes_to_its_parent_unless_it_was_cut_off() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let parent = runtime.context();
    let stranger = runtime.context().with_agent(Agent::new("stranger"));
    let [finished, stopped] = ["finished", "stopped"].map(|id| parent.clone().with_agent(parent.agent().child(id)));
    let mut pids = Vec::new();
    for context in [&stopped, &finished, &parent, &stranger] {
        let left = context.invoke("terminal", json!({"command": "sleep 300 >/dev/null & echo $!"})).await.value;
        pids.push(text_of(&left, "output").to_owned());
    }
    pids.push(start(&stopped, "sleep 300", json!({})).await["pid"].to_string());
    runtime.host().stop_agent(stopped.agent()).await;
    runtime.host().end_agent(finished.agent()).await;
    assert_eq!(pids.iter().map(is_running).collect::<Vec<_>>(), [false, true, true, true, false]);
    runtime.host().end_agent(parent.agent()).await;
    assert_eq!(pids.iter().map(is_running).collect::<Vec<_>>(), [false, false, false, true, false]);
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_job_outlives_a_cancelled_wait_and_the_idle_limit_but_not_a_shutdown() {
    let runtime = Scratch::new().unwrap().with_variable("TERMINAL_LIFETIME_SECONDS", 1).start().await.unwrap();
    let first = runtime.context();
    // The job itself marks the time by which an idle environment would have been reclaimed.
    let job = start(&first, "echo unread; sleep 2; touch idle; sleep 120", json!({})).await;
    let cancel = async {
        eventually("the idle limit to pass", async || runtime.scratch.work().join("idle").exists()).await;
        first.cancellation().cancel();
    };
    let (waited, ()) = tokio::join!(act(&first, "wait", &job), cancel);
    assert_eq!(waited["status"], "interrupted");
    assert_eq!(act(&runtime.context(), "poll", &job).await["new_output"], "unread");
    assert!(is_running(&job["pid"]));
    runtime.shutdown().await;
    assert!(!is_running(&job["pid"]));
    let home = runtime.scratch.home();
    assert!(!home.join("jobs.json").exists());
    assert_eq!(["jobs", "owners"].map(|folder| home.join(folder).read_dir().unwrap().count()), [0, 0]);
}

#[tokio::test]
async fn a_kill_keeps_the_last_words_and_a_signal_to_the_pid_ends_the_tree() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let printed =
        async |job| eventually("output", async || act(&context, "poll", job).await["output_preview"] != "").await;
    let polite =
        start(&context, "trap 'echo goodbye; exit' TERM; echo up; while :; do sleep 0.05; done", json!({})).await;
    printed(&polite).await;
    let killed = act(&context, "kill", &polite).await;
    assert_eq!((&killed["status"], &killed["exit_code"]), (&json!("killed"), &json!(-15)));
    assert!(killed["output"].as_str().unwrap().ends_with("goodbye"), "{killed}");
    assert_eq!(act(&context, "kill", &polite).await["status"], "already_exited");

    let server = start(&context, "sh -c 'echo $$; exec sleep 60'", json!({})).await;
    printed(&server).await;
    shell(&runtime, &format!("kill {}", server["pid"])).await.unwrap();
    let ended = act(&context, "wait", &server).await;
    assert_eq!(ended["exit_code"], 143);
    assert!(!is_running(text_of(&ended, "output")));
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_job_ends_with_its_shell_and_its_spool_is_capped() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let launcher = start(&context, "sleep 60 & echo launched", json!({})).await;
    assert_eq!(act(&context, "wait", &launcher).await["output"], "launched");
    let talker = start(&context, "seq 2000000; echo end; sleep 60", json!({})).await;
    let at_end = act_with(&context, "wait", &talker, json!({"until": "end"})).await;
    assert_eq!(at_end["matched"], true);
    assert!(text_of(&at_end, "new_output").starts_with("[... ") && at_end["new_output_truncated"] == true);
    let spooled = shell(&runtime, "cat $TOOLYARD_HOME/jobs/*/out.* 2>/dev/null | wc -c").await.unwrap();
    assert!((200_000..3_000_000).contains(&spooled.parse().unwrap()), "{spooled}");
    runtime.shutdown().await;
}

#[tokio::test]
async fn input_on_a_terminal_can_be_ended_in_mid_line() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let job = start(&context, "wc -c >count", json!({"pty": true})).await;
    context.invoke("process", json!({"action": "write", "session_id": job["session_id"], "data": "abc"})).await;
    assert_eq!(act(&context, "close", &job).await["status"], "ok");
    assert_eq!(act(&context, "wait", &job).await["exit_code"], 0);
    assert_eq!(shell(&runtime, "cat count").await.unwrap(), "3");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_kill_reaches_what_an_ended_job_left_running() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let bystander = shell(&runtime, "env -i sleep 60 & echo $!").await.unwrap();
    for server in ["sleep 60", "env -i sleep 60", "(sleep 60; sleep 60)"] {
        let job = start(&context, &format!("{server} >/dev/null 2>&1 & echo $!"), json!({})).await;
        let server = text_of(&act(&context, "wait", &job).await, "output").to_owned();
        assert!(is_running(&server));
        assert_eq!(act(&context, "kill", &job).await["status"], "already_exited");
        assert!(!is_running(&server) && is_running(&bystander));
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_job_with_an_unusable_directory_is_not_started() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    for pty in [false, true] {
        let arguments = json!({"command": "true", "background": true, "pty": pty, "workdir": "no where"});
        let refused = runtime.call("terminal", arguments).await;
        assert!(refused.error().is_some_and(|error| error.contains("/no where: it is missing")), "{refused:?}");
    }
    shell(&runtime, r"mkdir $'\xff'; cd $'\xff'; touch mark").await.unwrap();
    let job = start(&runtime.context(), "ls; printenv PYTHONUNBUFFERED", json!({})).await;
    assert_eq!(act(&runtime.context(), "wait", &job).await["output"], "mark\n1");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_long_job_is_not_forgotten_for_the_short_ones_that_ran_meanwhile() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let long = start(&context, "cat", json!({})).await;
    let mut short = Vec::new();
    for number in 0..64 {
        short.push(start(&context, "true", json!({"pty": true})).await);
        act(&context, "wait", &short[number]).await;
    }
    act(&context, "close", &long).await;
    act(&context, "wait", &long).await;
    assert_eq!(act(&context, "poll", &long).await["exit_code"], 0);
    assert_eq!(act(&context, "poll", &short[0]).await["status"], "not_found");
    runtime.shutdown().await;
}

#[tokio::test]
async fn quick_jobs_leave_no_spool_behind() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    for _ in 0..20 {
        let job = start(&context, "echo done", json!({})).await;
        assert_eq!(act(&context, "wait", &job).await["output"], "done");
    }
    runtime.shutdown().await;
    assert_eq!(runtime.scratch.home().join("jobs").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_job_is_awaited_until_its_event_is_queued_and_holds_work_until_its_end_is_read() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let host = runtime.host();
    let job = start(&context, "cat", json!({"notify": true})).await;
    assert_eq!(host.awaited_jobs(context.agent()), [text_of(&job, "session_id")]);
    act(&context, "close", &job).await;
    assert_eq!(next_event(&context).await.kind, EventKind::ProcessCompleted);
    assert!(host.awaited_jobs(context.agent()).is_empty());
    assert!(host.holds_work_for(context.agent()));
    act(&context, "wait", &job).await;
    assert!(!host.holds_work_for(context.agent()));
    runtime.shutdown().await;
}

#[tokio::test]
async fn newer_hermes_spellings_are_accepted() {
    let runtime = Scratch::new().unwrap().start().await.unwrap();
    let context = runtime.context();
    let job = start(&context, "echo ready; cat", json!({"notify": ["ready"], "notify_on_complete": true})).await;
    let text = format!("The background process {} printed \"ready\".\nready", text_of(&job, "session_id"));
    assert_eq!(next_event(&context).await.to_text(), text);
    let killed = runtime.call("process_manage", json!({"action": "kill", "session_id": job["session_id"]})).await;
    assert_eq!(killed.value["status"], "killed");
    runtime.shutdown().await;
}
