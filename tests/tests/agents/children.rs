//! Sub-agents on the real loop, with the real tools.

use serde_json::{Value, json};
use toolyard::protocol::tool_result;
use toolyard::registry::{Entry, Schema};

use crate::rig::{RISKY, Rig, assert_error, column, finish, until};
use crate::server::{Step, after, call, calls, delegate, say, shell};
use crate::wire::{Format, Part};

in_every_format!(
    three_work_in_parallel_in_one_sandbox,
    a_child_starts_where_its_parent_was_when_it_delegated,
    a_stale_write_is_refused_and_then_redone,
    a_child_cannot_widen_its_tools,
    tool_call_reaches_only_the_childs_own_tools,
    an_orchestrator_waits_and_stays_within_its_limits,
    a_hanging_child_does_not_hold_up_the_results_of_the_rest,
    a_hanging_child_is_stopped_at_its_timeout,
    ctrl_c_keeps_finished_results_and_ends_the_rest,
    a_cancelled_call_ends_the_processes_of_unfinished_children,
    results_wait_for_the_end_of_the_turn,
    a_dangerous_command_is_denied_unless_the_settings_allow_it,
);

async fn three_work_in_parallel_in_one_sandbox(format: Format) {
    let rig = Rig::new(format, "").await;
    let names = ["a", "b", "c"];
    for name in names {
        let meet = format!(
            "mkdir {name} && cd {name} && export WHO={name}; \
             until [ -d ../a ] && [ -d ../b ] && [ -d ../c ]; do sleep 0.05; done"
        );
        rig.server.script(name, [shell(&meet), shell("echo private-$WHO-${PWD##*/}"), say(&format!("{name} is done"))]);
    }
    let tasks = json!({"context": "shared fact", "tasks": [{"goal": "a", "context": "own fact"}, {"goal": "b"}, {"goal": "c"}]});
    let look = shell("echo ${WHO-unset} ?");
    rig.server.script("the plan", [call("delegate_task", tasks), say("waiting"), look, say("all done")]);
    assert_eq!(rig.run("the plan").await, "all done");

    for name in names {
        let child = rig.server.last(name);
        assert_eq!(child.results()[1]["output"], format!("private-{name}-{name}"));
        let sent = child.body.to_string();
        assert_eq!(["shared fact", "own fact", "the plan"].map(|text| sent.contains(text)), [true, name == "a", false]);
    }
    let parent = rig.server.last("the plan");
    let receipt = &parent.results()[0];
    let notice = &parent.notices()[0];
    assert_eq!([&receipt["status"], &receipt["goals"]], [&json!("dispatched"), &json!(names)]);
    assert_eq!(notice["delegation_id"], receipt["delegation_id"]);
    assert_eq!(column(&notice["results"], "summary"), json!(["a is done", "b is done", "c is done"]));
    let first = &notice["results"][0];
    assert_eq!([&first["api_calls"], &first["tokens"]], [&json!(3), &json!({"input": 30, "output": 6})]);
    assert_eq!(column(&first["tool_trace"], "tool"), json!(["terminal", "terminal"]));
    assert_eq!(parent.results()[1]["output"], "unset a b c");
    assert!(!parent.body.to_string().contains("private-"));
}

async fn a_child_starts_where_its_parent_was_when_it_delegated(format: Format) {
    let rig = Rig::new(format, "").await;
    let runtime = rig.scratch.builder().build().await.unwrap();
    for (goal, then) in [("first", "export STAGE=1; mkdir one; cd one"), ("second", "export STAGE=2; cd /")] {
        rig.server.script(goal, [after("released", 1, shell("echo ${STAGE-0} ${PWD##*/}")), say("done")]);
        runtime.call("delegate_task", json!({ "goal": goal })).await;
        toolyard_tests::shell(&runtime, then).await.unwrap();
    }
    rig.server.script("released", [say("done")]);
    runtime.call("delegate_task", json!({"goal": "released"})).await;
    let work = rig.scratch.work();
    for (goal, wanted) in [("first", format!("0 {}", work.file_name().unwrap().display())), ("second", "1 one".into())]
    {
        rig.server.wait_for(goal, 2).await;
        assert_eq!(rig.server.last(goal).results()[0]["output"], wanted);
    }
    runtime.shutdown().await;
}

async fn a_stale_write_is_refused_and_then_redone(format: Format) {
    let rig = Rig::new(format, "").await;
    std::fs::write(rig.scratch.work().join("list"), "start\n").unwrap();
    let read = || call("read_file", json!({"path": "list"}));
    let write = |content: &str| call("write_file", json!({"path": "list", "content": content}));
    rig.server.script("fast", [read(), after("slow", 2, write("start\nfast\n")), say("done")]);
    let stale = after("fast", 3, write("start\nslow\n"));
    rig.server.script("slow", [read(), stale, read(), write("start\nfast\nslow\n"), say("done")]);
    let reports = rig.call("delegate_task", json!({"tasks": [{"goal": "fast"}, {"goal": "slow"}]})).await;

    let results = rig.server.last("slow").results();
    assert_error(&results[1], reports["results"][0]["agent_id"].as_str().unwrap());
    assert_eq!(results[2]["content"], "1|start\n2|fast");
    assert_eq!(column(&reports["results"][1]["tool_trace"], "status"), json!(["ok", "error", "ok", "ok"]));
    assert_eq!(rig.file("list").unwrap(), "start\nfast\nslow\n");
}

async fn a_child_cannot_widen_its_tools(format: Format) {
    let rig = Rig::new(format, "[tools.tool_search]\nenabled = 'on'").await;
    let forbidden = [
        ("write_file", json!({"path": "leak", "content": "x"})),
        ("execute_code", json!({"code": "open('leak', 'w')"})),
        ("delegate_task", json!({"goal": "grandchild"})),
        ("permissions_list_open", json!({})),
    ];
    let relayed =
        forbidden.clone().map(|(name, arguments)| ("tool_call", json!({"name": name, "arguments": arguments})));
    let attempts = [calls(forbidden), calls(relayed), say("no luck")];
    let requests = [
        json!({"goal": "default"}),
        json!({"goal": "all", "toolsets": ["all"], "role": "orchestrator"}),
        json!({"goal": "named", "toolsets": ["todo", "file", "code_execution", "delegation", "conversations"]}),
    ];
    ["default", "all", "named"].into_iter().for_each(|goal| rig.server.script(goal, attempts.clone()));
    let nothing = call("delegate_task", json!({"goal": "none", "toolsets": ["file"]}));
    rig.server
        .script("go", [nothing, call("delegate_task", json!({ "tasks": requests })), say("waiting"), say("done")]);
    let parents_tools = "terminal,todo,code_execution,delegation,conversations";
    crate::rig::answer_of(rig.spawn(&["--toolsets", parents_tools, "run", "go"])).await;

    let inherited = ["process", "terminal", "todo"];
    for (goal, tools) in [("default", &inherited[..]), ("all", &inherited), ("named", &["todo"])] {
        let child = rig.server.last(goal);
        assert_eq!(child.tools, tools);
        assert_eq!(child.results().len(), 8);
        child.results()[..4].iter().for_each(|result| assert_error(result, "not enabled"));
        child.results()[4..].iter().for_each(|result| assert_error(result, ""));
    }
    let results = rig.server.last("go").results();
    assert_eq!(results[0]["available_toolsets"], json!(["terminal", "todo"]));
    assert!(results[1]["note"].as_str().unwrap().contains("Task 1 runs as a leaf"));
    assert_eq!((rig.file("leak"), rig.server.requests("grandchild").len()), (None, 0));
}

async fn tool_call_reaches_only_the_childs_own_tools(format: Format) {
    let rig = Rig::new(format, "background = false\n[tools.tool_search]\nenabled = 'on'").await;
    let names = ["granted", "withheld"];
    let builder = names.into_iter().fold(rig.scratch.builder(), |builder, name| {
        let schema = Schema::new("An extra tool.", json!({"type": "object"}));
        builder.tool(Entry::untyped(name, name, schema, move |_, _| async move { Ok(tool_result(name)) }))
    });
    let runtime = builder.build().await.unwrap();
    let relay = |name: &str| json!({"name": name, "arguments": {}});
    let search = call("tool_search", json!({"query": "extra"}));
    rig.server.script("child", [calls(names.map(|name| ("tool_call", relay(name)))), search, say("done")]);
    runtime.call("delegate_task", json!({"goal": "child", "toolsets": ["granted"]})).await;
    let results = rig.server.last("child").results();
    assert_eq!(results[0], "granted");
    assert_error(&results[1], "withheld");
    assert_eq!(column(&results[2]["matches"], "name"), json!(["granted"]));
    assert_eq!(runtime.call("tool_call", relay("withheld")).await.value, "withheld");
    runtime.shutdown().await;
}

async fn an_orchestrator_waits_and_stays_within_its_limits(format: Format) {
    let rig = Rig::new(format, "max_spawn_depth = 2\nmax_concurrent_children = 1").await;
    let orchestrate = |goal: &str, toolset: &str| {
        call("delegate_task", json!({"goal": goal, "role": "orchestrator", "toolsets": [toolset]}))
    };
    rig.server.script("top", [orchestrate("middle", "todo"), say("waiting"), say("done")]);
    rig.server.script("middle", [orchestrate("bottom", "all"), say("relayed")]);
    rig.server.script("bottom", [orchestrate("too deep", "all"), say("found it")]);
    rig.run("top").await;
    let middle = rig.server.last("middle");
    let bottom = rig.server.last("bottom");
    assert_eq!((middle.tools.join(" "), bottom.tools.join(" ")), ("delegate_task todo".into(), "todo".into()));
    assert_eq!(middle.results()[0]["results"][0]["summary"], "found it");
    assert_error(&bottom.results()[0], "not enabled");
}

async fn a_hanging_child_does_not_hold_up_the_results_of_the_rest(format: Format) {
    let rig = Rig::new(format, "straggler_wait_seconds = 0").await;
    rig.server.script("stuck", [after("go", 3, say("at last"))]);
    rig.server.script("quick", [say("at once")]);
    rig.server.script("go", [delegate(["stuck", "quick"]), say("waiting"), say("one is left"), say("done")]);
    assert_eq!(rig.run("go").await, "done");
    let notices = rig.server.last("go").notices();
    let told = |notice: &Value| json!([column(&notice["results"], "summary"), notice["pending_tasks"]]);
    assert_eq!(notices.iter().map(told).collect::<Value>(), json!([[["at once"], [0]], [["at last"], null]]));
}

async fn a_hanging_child_is_stopped_at_its_timeout(format: Format) {
    let rig = Rig::new(format, "child_timeout_seconds = 8").await;
    rig.server.script("stuck", [Step::Hang]);
    rig.server.script("broken", [Step::Fail(400, "0")]);
    rig.server.script("fine", [say("done")]);
    let tasks = json!({"tasks": [{"goal": "stuck"}, {"goal": "broken"}, {"goal": "fine"}]});
    let results = &rig.call("delegate_task", tasks).await["results"];
    assert_eq!(column(results, "status"), json!(["timeout", "error", "completed"]));
    assert_error(&results[0], "child_timeout_seconds");
    assert_error(&results[1], "400");
}

async fn ctrl_c_keeps_finished_results_and_ends_the_rest(format: Format) {
    let rig = Rig::new(format, "").await;
    let job = json!({"command": "echo $$ > job.pid; exec sleep 600", "background": true});
    rig.server.script("busy", [call("terminal", job), shell("sleep 600 & echo $! > command.pid; wait")]);
    rig.server.script("stuck", [Step::Hang]);
    rig.server.script("quick", [say("the early answer")]);
    rig.server.script("go", [delegate(["busy", "stuck", "quick"]), say("waiting")]);
    let agent = rig.spawn(&["run", "go"]);
    let pid = async |name| until(name, async || rig.file(name)?.trim().parse::<u32>().ok()).await;
    let pids = [pid("job.pid").await, pid("command.pid").await];
    let status =
        async || rig.call("conversations_list", json!({"search": "quick"})).await["conversations"][0]["status"].take();
    until("the quick child", async || (status().await == "completed").then_some(())).await;

    assert!(signal("INT", agent.id().unwrap()));
    let ended = finish(agent).await;
    assert!(ended.code == Some(130) && ended.stderr.contains("the early answer"), "{ended:?}");
    until("the commands to end", async || pids.iter().all(|pid| !signal("0", *pid)).then_some(())).await;
    let conversations = rig.call("conversations_list", json!({})).await["conversations"].take();
    let mut statuses: Vec<String> = serde_json::from_value(column(&conversations, "status")).unwrap();
    statuses.sort();
    assert_eq!(statuses, ["completed", "interrupted", "interrupted", "interrupted"]);
}

async fn a_cancelled_call_ends_the_processes_of_unfinished_children(format: Format) {
    let rig = Rig::new(format, "background = false\nmax_concurrent_children = 2").await;
    let job = |command: &str| call("terminal", json!({"command": command, "background": true}));
    rig.server.script("finishes", [job("sleep 600"), say("it is up")]);
    let survivor = shell("(sleep 602; sleep 602) >/dev/null & echo $! > survivor.pid");
    rig.server.script("hangs", [after("finishes", 2, job("sleep 601")), survivor, Step::Hang]);
    let runtime = rig.scratch.builder().build().await.unwrap();
    let (progress, mut lines) = tokio::sync::watch::channel(String::new());
    let context = runtime.context().with_progress(move |line| progress.send_modify(|all| all.push_str(line)));
    let cancel = async {
        rig.server.wait_for("hangs", 3).await;
        lines.wait_for(|all| all.contains("] completed")).await.unwrap();
        context.cancellation().cancel();
    };
    let tasks = json!({"tasks": [{"goal": "finishes"}, {"goal": "hangs"}]});
    let (result, ()) = tokio::join!(context.invoke("delegate_task", tasks), cancel);
    assert_eq!(column(&result.value["results"], "status"), json!(["completed", "interrupted"]));
    let jobs = runtime.call("process", json!({"action": "list"})).await.value;
    assert_eq!(column(&jobs["processes"], "status"), json!(["running", "exited"]));
    let survivor = rig.file("survivor.pid").unwrap().trim().parse().unwrap();
    until("the survivor to end", async || (!signal("0", survivor)).then_some(())).await;
    runtime.shutdown().await;
}

fn signal(name: &str, pid: u32) -> bool {
    let script = format!("kill -{name} {pid}");
    std::process::Command::new("bash").args(["-c", &script]).output().unwrap().status.success()
}

async fn results_wait_for_the_end_of_the_turn(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.script("child", [say("early")]);
    let busy = after("child", 1, shell("sleep 1"));
    rig.server.script("go", [delegate(["child"]), busy, call("todo", json!({})), say(""), say("done")]);
    assert_eq!(rig.run("go").await, "done");
    let requests = rig.server.requests("go");
    assert_eq!(requests.iter().map(|seen| seen.notices().len()).collect::<Vec<_>>(), [0, 0, 0, 0, 1]);
    assert!(matches!(requests[3].parts.last(), Some(Part::Result { .. })));
}

async fn a_dangerous_command_is_denied_unless_the_settings_allow_it(format: Format) {
    for (config, runs) in [("", false), ("subagent_auto_approve = true", true)] {
        let rig = Rig::new(format, config).await;
        rig.server.script("child", [shell(RISKY), say("tried")]);
        rig.call("delegate_task", json!({"goal": "child"})).await;
        let result = &rig.server.last("child").results()[0];
        assert_eq!((rig.file("marker").is_some(), result["status"] != "blocked"), (runs, runs), "{result}");
    }
}
