//! What a run knows of its project: `AGENTS.md`, and the last conversation.

use serde_json::json;

use crate::manners::Manners;
use crate::rig::{Rig, answer_of, assert_error, assert_in_order, finish, until};
use crate::server::{Step, call, delegate, say, shell};
use crate::wire::{Format, Part};

in_every_format!(a_conversation_is_continued_exactly_as_it_was);
in_format!(
    chat_only, Chat:
    every_agent_is_told_where_it_is_and_gets_the_instructions,
    the_instructions_are_read_however_they_were_saved,
    instructions_that_lead_out_of_the_project_are_not_read,
    only_this_projects_conversation_is_continued,
    a_killed_run_can_be_continued,
);

fn system_prompt(rig: &Rig, goal: &str) -> String {
    rig.server.last(goal).body["messages"][0]["content"].as_str().unwrap().into()
}

async fn every_agent_is_told_where_it_is_and_gets_the_instructions(format: Format) {
    let mut rig = Rig::new(format, "").await;
    let directory = rig.scratch.work().join("app");
    rig.scratch = rig.scratch.with_variable("TERMINAL_CWD", directory.display());
    rig.write(".git/HEAD", "ref: refs/heads/main\n");
    rig.write("AGENTS.md", "Use tabs.");
    rig.write("app/AGENTS.md", "Here, use spaces.");
    rig.write("other/AGENTS.md", "Not this one.");
    rig.server.script("go", [delegate(["child"]), say("waiting"), say("done")]);
    rig.server.script("child", [say("done")]);
    rig.run("go").await;
    for goal in ["go", "child"] {
        let prompt = system_prompt(&rig, goal);
        assert_in_order(&prompt, &["local backend", directory.to_str().unwrap(), "Use tabs.", "Here, use spaces."]);
        assert!(!prompt.contains("Not this one"));
    }
}

async fn the_instructions_are_read_however_they_were_saved(format: Format) {
    let rig = Rig::new(format, "").await;
    let utf16: Vec<u8> = "\u{feff}Café\r\nrules\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let huge = format!("{}the last line", "界界 a line\n".repeat(500_000));
    for (goal, content, ending) in [
        ("notepad", "\u{feff}Café\r\nrules\r\n".as_bytes(), ":\n\nCafé\nrules"),
        ("powershell", &utf16, ":\n\nCafé\nrules"),
        ("latin-1", b"Caf\xe9 rules", ":\n\nCaf\u{fffd} rules"),
        ("huge", huge.as_bytes(), "a line\n\n[The file goes on. Read the rest of it if you need it.]"),
    ] {
        rig.write("AGENTS.md", content);
        rig.server.script(goal, [say("done")]);
        rig.run(goal).await;
        let prompt = system_prompt(&rig, goal);
        assert!(prompt.ends_with(ending) && prompt.len() < 70_000, "{goal}: {prompt:.2000}");
    }
}

async fn instructions_that_lead_out_of_the_project_are_not_read(format: Format) {
    let rig = Rig::new(format, "").await;
    let private = rig.scratch.home().join("private");
    std::fs::write(&private, "nobody's business").unwrap();
    std::os::unix::fs::symlink(private, rig.scratch.work().join("AGENTS.md")).unwrap();
    rig.server.script("go", [say("done")]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert!(ended.stderr.contains("leads out of the project") && !system_prompt(&rig, "go").contains("business"));
}

/// The server refuses a request whose past, tools or system prompt differ, and reasoning that is bound to another past.
async fn a_conversation_is_continued_exactly_as_it_was(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.behave(Manners { reasons: true, ..Manners::default() });
    rig.write("AGENTS.md", "Old rule.");
    let plan = call("todo", json!({"todos": [{"id": "1", "content": "count", "status": "pending"}]}));
    rig.server.script(
        "go",
        [plan, shell("seq 3; false"), say("first"), call("todo", json!({})), say("second"), say("third")],
    );
    assert_eq!(answer_of(rig.spawn(&["run", "--results", "text", "go"])).await, "first");

    rig.write("AGENTS.md", "New rule.");
    assert_eq!(answer_of(rig.spawn(&["run", "--toolsets", "todo", "--continue", "and now?"])).await, "second");
    let last = rig.server.last("go");
    let [.., Part::User(notice), Part::User(goal), _, Part::Result { value, .. }] = &last.parts[..] else {
        panic!("{:?}", last.parts)
    };
    assert!(notice.contains("New rule.") && goal == "and now?" && value["todos"][0]["content"] == "count", "{value}");
    assert_eq!(answer_of(rig.spawn(&["run", "--continue"])).await, "third");
}

async fn only_this_projects_conversation_is_continued(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.write("a/file", "");
    rig.write("b/file", "");
    rig.server.script("in a", [say("one"), say("two")]);
    rig.server.script("in b", [say("other")]);
    rig.server.script("mistyped", [Step::Fail(401, "0")]);
    let run = |project: &str, goal: &str| rig.spawn(&["--project", project, "run", goal]);
    answer_of(run("a", "in a")).await;
    let none = finish(run("b", "--continue")).await;
    assert!(none.code == Some(2) && none.stderr.contains("no conversation to continue"), "{none:?}");
    answer_of(run("b", "in b")).await;
    assert_eq!(finish(run("a", "mistyped")).await.code, Some(1));
    assert_eq!(answer_of(run("a", "--continue")).await, "two");
}

async fn a_killed_run_can_be_continued(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.script("go", [shell("touch started; sleep 600"), say("done")]);
    let mut agent = rig.spawn(&["run", "go"]);
    until("the command", async || rig.file("started")).await;
    agent.kill().await.unwrap();
    assert_eq!(answer_of(rig.spawn(&["run", "--continue"])).await, "done");
    assert_error(&rig.server.last("go").results()[0], "Check whether it took effect");
}
