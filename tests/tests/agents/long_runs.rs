//! Runs that outgrow the model's context, and one that meets everything at once.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use toolyard_tests::venv;

use crate::manners::Manners;
use crate::rig::{Rig, column, finish};
use crate::server::{Step, call, delegate, say, shell};
use crate::wire::{Format, Part};

const CONTEXT_TOKENS: usize = 16_000;
const ONE_PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

in_every_format!(
    sub_agents_an_image_a_late_server_and_an_overflow,
    a_known_context_is_never_overrun,
    one_result_that_is_larger_than_the_context_is_cut,
    a_goal_that_cannot_fit_ends_the_run_with_advice,
);

fn plan() -> Step {
    call("todo", json!({"todos": [{"id": "1", "content": "find the needle", "status": "in_progress"}]}))
}

/// Commands that each print about 2,500 tokens, and then `end of` with their number.
fn noisy_steps(count: usize) -> impl Iterator<Item = Step> {
    (1..=count).map(|step| shell(&format!("seq -s ' ' {step}0000 {step}1600; echo end of $(({step}))")))
}

fn small_context() -> Manners {
    Manners { context_tokens: Some(CONTEXT_TOKENS), lets_the_past_change: true, ..Manners::default() }
}

async fn sub_agents_an_image_a_late_server_and_an_overflow(format: Format) {
    let Some(bin) = venv("mcp") else { return };
    let start = format!("until [ -e gate ]; do sleep 0.1; done; exec '{}'", bin.join("mcp-server-time").display());
    let server =
        format!("[mcp_servers.time]\ncommand = 'bash'\nargs = {}\nconnect_timeout = 120", json!(["-c", start]));
    let rig = Rig::new(format, &server).await;
    rig.write("dot.png", BASE64_STANDARD.decode(ONE_PIXEL).unwrap());
    rig.server.behave(Manners { reasons: true, ..small_context() });
    let late_tool = "mcp__time__convert_time";
    let zones = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let steps = [
        plan(),
        delegate(["left", "right"]),
        say("waiting"),
        call("read_file", json!({"path": "dot.png"})),
        shell("touch gate"),
        call("tool_describe", json!({"name": late_tool})),
        call("tool_search", json!({"query": "convert time"})),
        call("tool_call", json!({"name": late_tool, "arguments": zones})),
    ];
    rig.server.script("the goal", steps.into_iter().chain(noisy_steps(7)).chain([say("all done")]));
    for side in ["left", "right"] {
        rig.server.script(side, [shell(&format!("echo {side}")), say(&format!("{side} is done"))]);
    }
    let ended = finish(rig.spawn(&["run", "the goal"])).await;
    let requests = rig.server.requests("the goal");
    assert_eq!((ended.code, ended.stdout.as_str()), (Some(0), "all done\n"), "{ended:?}");

    let before_the_noise = &requests[8];
    assert_eq!(column(&before_the_noise.notices()[0]["results"], "summary"), json!(["left is done", "right is done"]));
    assert!(before_the_noise.parts.contains(&Part::Picture) && !before_the_noise.tools.contains(&late_tool.into()));
    let results = before_the_noise.results();
    assert_eq!(results[5]["matches"][0]["name"], late_tool);
    assert!(results[6].to_string().contains("21:00"), "{}", results[6]);

    let last = requests.last().unwrap();
    let Part::User(notice) = &last.parts[1] else { panic!("{:?}", last.parts) };
    assert!(rig.server.refusals() > 0 && notice.contains("[in_progress] 1: find the needle"), "{notice}");
    assert!(last.body.to_string().contains("end of 7"));
}

async fn a_known_context_is_never_overrun(format: Format) {
    let rig = Rig::new(format, &format!("context_tokens = {CONTEXT_TOKENS}")).await;
    rig.server.behave(small_context());
    rig.server.script("go", [plan()].into_iter().chain(noisy_steps(9)).chain([say("done")]));
    assert_eq!((rig.run("go").await.as_str(), rig.server.refusals()), ("done", 0));
    let sent = rig.server.last("go").body.to_string();
    assert!(
        ["[Shortened conversation]", "find the needle", "end of 9"].iter().all(|text| sent.contains(text)),
        "{sent}"
    );
}

async fn one_result_that_is_larger_than_the_context_is_cut(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.behave(Manners { context_tokens: Some(8_000), ..small_context() });
    rig.server.script("go", [shell("seq 100000 107000; echo the end $((6 * 7))"), say("done")]);
    assert_eq!(rig.run("go").await, "done");
    assert!(rig.server.refusals() > 0 && rig.server.last("go").body.to_string().contains("the end 42"));
}

async fn a_goal_that_cannot_fit_ends_the_run_with_advice(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.behave(Manners { context_tokens: Some(100), ..small_context() });
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert!(ended.code == Some(1) && ended.stderr.contains("cannot be shortened any further"), "{ended:?}");
}
