//! What a person, or a program, sees of a run.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::rig::{RISKY, Rig, answer_of, assert_in_order, until};
use crate::server::{Midway, Step, call, delegate, disturbed, say, shell};
use crate::terminal::Terminal;
use crate::wire::{Format, Reply};

in_format!(
    chat, Chat:
    a_run_reads_well_at_80_columns_without_colour,
    a_diff_is_coloured,
    the_printed_command_undoes_this_run_and_no_other,
    json_has_every_event_and_nothing_else,
    neither_a_model_nor_a_command_drives_the_terminal,
    a_question_stays_last_and_typing_ahead_does_not_answer_it,
);

/// Scripts a run with a plan, a failing command, two edits and a sub-agent.
fn script_a_fix(rig: &Rig) {
    rig.write("sum.py", "def add(a, b):\n    return a - b\n");
    let todos = json!([
        {"id": "1", "content": "Find the fault", "status": "completed"},
        {"id": "2", "content": "Mend it", "status": "in_progress"},
    ]);
    let steps = [
        call("todo", json!({ "todos": todos })),
        shell("seq 1 20; printf 'long %.0s' {1..30}; exit 3"),
        call("patch", json!({"path": "sum.py", "old_string": "a - b", "new_string": "a + b"})),
        delegate(["Write a note"]),
        say("Waiting."),
        say("The sum is mended."),
    ];
    rig.server.script("fix", steps);
    let note = call("write_file", json!({"path": "NOTE", "content": "mended\n"}));
    rig.server.script("Write a note", [crate::server::after("fix", 5, note), say("It is written.")]);
}

async fn a_run_reads_well_at_80_columns_without_colour(format: Format) {
    let rig = Rig::new(format, "").await;
    script_a_fix(&rig);
    let shown = Terminal::start(&rig, &[("NO_COLOR", "1")], &["--project", ".", "run", "fix"]).finish().await;
    let wanted = [
        "\n  [x] Find the fault\n  [>] Mend it\n> terminal seq 1 20",
        "\n  … 15 earlier line(s)\n  | 16\n",
        "\n  exit 3\n> patch sum.py\n  edited sum.py\n",
        "\n  -    return a - b\n  +    return a + b\n",
        "\n    [sub 1] > write_file NOTE\n",
        "    [sub 1]   +mended\n",
        "    [sub 1]   | It is written.\n",
        "\nThe sum is mended.\n\nChanged 2 file(s):\n  NOTE\n  sum.py\nTo undo: toolyard undo --since ",
        "8 request(s), 80 tokens in, 16 out (sub-agents: 20 in, 4 out)\nshell is back",
    ];
    assert_in_order(&shown, &wanted);
    assert_eq!((shown.matches("The sum is mended.").count(), shown.contains('\x1b')), (1, false), "{shown}");
    assert!(shown.lines().all(|line| line.chars().count() <= 80), "{shown}");
}

async fn a_diff_is_coloured(format: Format) {
    let rig = Rig::new(format, "").await;
    script_a_fix(&rig);
    let shown = Terminal::start(&rig, &[], &["run", "fix"]).finish().await;
    assert_in_order(&shown, &["\x1b[31m  exit 3", "\x1b[31m  -    return a - b", "\x1b[32m  +    return a + b"]);
}

async fn the_printed_command_undoes_this_run_and_no_other(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.write("my project/kept", "");
    let spawn = |goal: &str| rig.spawn(&["--project", "my project", "run", "--json", goal]);
    let undo = async |printed: String, files: Value| {
        let ending: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        assert_eq!(ending["changed_files"], files);
        let script = format!(r#"toolyard() {{ "$0" "$@"; }}; {}"#, ending["undo"].as_str().unwrap());
        let output = rig.scratch.command("bash").args(["-c", &script]).arg(toolyard_tests::binary!()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let exist = || ["first", "second", "third"].map(|name| rig.file(&format!("my project/{name}")).is_some());
    rig.server
        .script("outer", [shell("touch first"), crate::server::after("inner", 2, shell("touch third")), say("done")]);
    rig.server.script("inner", [shell("touch second"), say("done")]);
    let outer = spawn("outer");
    rig.server.wait_for("outer", 2).await;
    answer_of(spawn("inner")).await;
    undo(answer_of(outer).await, json!(["first", "third"])).await;
    assert_eq!(exist(), [false, true, false]);

    rig.server.script("alone", [shell("touch first"), shell("rm second"), say("done")]);
    undo(answer_of(spawn("alone")).await, json!(["first", "second"])).await;
    assert_eq!(exist(), [false, true, false]);
}

async fn json_has_every_event_and_nothing_else(format: Format) {
    let rig = Rig::new(format, "").await;
    script_a_fix(&rig);
    let printed = answer_of(rig.spawn(&["run", "--json", "fix"])).await;
    let events: Vec<Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_type = |name: &str| events.iter().filter(|event| event["type"] == name).collect::<Vec<_>>();
    assert_eq!([&events[0]["type"], &events[0]["backend"]], ["run_started", "local"]);
    let counts = ["request", "reply", "call_started", "call_ended", "edit"].map(|name| of_type(name).len());
    assert_eq!(counts, [8, 8, 5, 5, 2]);
    assert_eq!(of_type("call_ended")[1]["result"]["exit_code"], 3);
    assert_eq!(of_type("edit")[1]["agent"], of_type("agent_started")[0]["agent"]);
    let last = events.last().unwrap();
    assert_eq!(
        [&last["type"], &last["exit_reason"], &last["answer"]],
        ["run_ended", "completed", "The sum is mended."]
    );
    assert_eq!(
        [&last["changed_files"], &last["tokens"]],
        [&json!(["NOTE", "sum.py"]), &json!({"input": 80, "output": 16})]
    );
}

async fn neither_a_model_nor_a_command_drives_the_terminal(format: Format) {
    let codes = "\x1b[2J\x1b]0;title\x07\u{9b}1m\x08";
    for flag in ["--max-iterations=9", "--quiet", "--json"] {
        let rig = Rig::new(format, "").await;
        let calls = vec![
            ("terminal".into(), json!({"command": format!("printf '%s' '{codes}'")})),
            ("write_file".into(), json!({"path": format!("a{codes}"), "content": codes})),
            ("todo".into(), json!({"todos": [{"id": "1", "content": codes, "status": "pending"}]})),
            (codes.into(), json!({})),
        ];
        rig.server.script("go", [Step::Reply(Reply { text: codes.into(), calls, cut_off: false }), say(codes)]);
        let shown = Terminal::start(&rig, &[("NO_COLOR", "1")], &["run", flag, "go"]).finish().await;
        assert!(shown.contains("title") && !shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
}

async fn a_question_stays_last_and_typing_ahead_does_not_answer_it(format: Format) {
    let rig = Rig::new(format, "[approvals]\ntimeout = 120").await;
    let [before_question, before_end] = [(); 2].map(|()| Arc::new(Notify::new()));
    let risky = Reply { calls: vec![("terminal".into(), json!({"command": RISKY}))], ..Reply::default() };
    let steps = [
        delegate(["child"]),
        Step::Disturbed(risky, Midway::Waits(Arc::clone(&before_question))),
        say("waiting"),
        disturbed("done", Midway::Waits(Arc::clone(&before_end))),
    ];
    rig.server.script("go", steps);
    let chatter = shell("until [ -e asked ]; do sleep 0.05; done; echo chatter-$((6 * 7))");
    rig.server.script("child", [chatter, say("finished")]);
    let mut terminal = Terminal::start(&rig, &[("NO_COLOR", "1")], &["run", "go"]);

    rig.server.wait_for("go", 2).await;
    terminal.type_in("yes\n");
    terminal.wait_for("yes\n").await;
    before_question.notify_one();
    terminal.wait_for("[d]eny? ").await;
    rig.write("asked", "");
    rig.server.wait_for("child", 2).await;
    assert!(terminal.text().ends_with("[d]eny? "), "{}", terminal.text());
    terminal.type_in("d\n");

    rig.server.wait_for("go", 4).await;
    terminal.type_in("echo stray\nhalf a line");
    until("the echo", async || terminal.text().contains("echo stray").then_some(())).await;
    before_end.notify_one();
    let shown = terminal.finish().await;
    assert_in_order(&shown, &["[d]eny? d\n", "chatter-42", "shell got <next>"]);
    assert_eq!(rig.file("marker"), None);
}
