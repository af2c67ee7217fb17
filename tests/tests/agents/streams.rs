//! Replies that are streamed, and streams that go wrong.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::Notify;
use toolyard_tests::in_time;

use crate::manners::Manners;
use crate::rig::{Rig, finish};
use crate::server::{Midway, Step, call, disturbed, say, shell};
use crate::wire::{Format, Reply};

const LONG_TEXT: &str = "Grüße, 世界 😀. This reply is long enough to come in a good many pieces.";

in_every_format!(
    text_is_shown_before_the_reply_is_whole,
    arguments_survive_being_split_anywhere,
    a_plain_answer_to_a_request_for_a_stream_is_read,
    half_a_stream_is_asked_for_again_and_none_of_it_runs,
    only_silence_counts_against_the_deadline,
    a_secret_that_is_split_between_pieces_is_masked,
);

async fn text_is_shown_before_the_reply_is_whole(format: Format) {
    let rig = Rig::new(format, "").await;
    let gate = Arc::new(Notify::new());
    rig.server.script("go", [disturbed(LONG_TEXT, Midway::Waits(Arc::clone(&gate)))]);
    let mut agent = rig.spawn(&["run", "--json", "go"]);
    let mut lines = BufReader::new(agent.stdout.take().unwrap()).lines();
    let mut shown = String::new();
    while let Some(line) = in_time("an event", lines.next_line()).await.unwrap() {
        let event: Value = serde_json::from_str(&line).unwrap();
        if event["type"] == "text" {
            shown.push_str(event["text"].as_str().unwrap());
            gate.notify_one();
        }
    }
    assert_eq!((shown.as_str(), finish(agent).await.code), (LONG_TEXT, Some(0)));
}

async fn arguments_survive_being_split_anywhere(format: Format) {
    let rig = Rig::new(format, "").await;
    let content = "\"quoted\" \\ \n\t界 😀 {[,]} ".repeat(7);
    rig.server.script("go", [call("write_file", json!({"path": "out", "content": content})), say("done")]);
    rig.run("go").await;
    assert_eq!((rig.file("out"), &rig.server.last("go").body["stream"]), (Some(content), &json!(true)));
}

async fn a_plain_answer_to_a_request_for_a_stream_is_read(format: Format) {
    let rig = Rig::new(format, "").await;
    rig.server.behave(Manners { never_streams: true, reasons: true, ..Manners::default() });
    rig.server.script("go", [shell("echo hi"), say("done")]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert!(ended.stdout == "done\n" && ended.stderr.contains("20 tokens in, 4 out"), "{ended:?}");
    assert_eq!(rig.server.last("go").results()[0]["output"], "hi");
}

async fn half_a_stream_is_asked_for_again_and_none_of_it_runs(format: Format) {
    let rig = Rig::new(format, "").await;
    let touch = ("terminal".into(), json!({"command": "touch early"}));
    let long_call = ("terminal".into(), json!({"command": format!("echo {LONG_TEXT}{LONG_TEXT}")}));
    let two_calls = Reply { calls: vec![touch, long_call], ..Reply::default() };
    let steps = [Step::Disturbed(two_calls, Midway::Ends), disturbed(LONG_TEXT, Midway::Fails), say("whole")];
    rig.server.script("go", steps);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert_eq!((ended.stdout.as_str(), rig.file("early")), ("whole\n", None), "{ended:?}");
    crate::rig::assert_in_order(&ended.stderr, &["broke off its reply", "Grüße", "(that reply broke off)", "Busy"]);
    let requests = rig.server.requests("go");
    assert_eq!(requests[0].body, requests[2].body);
}

async fn only_silence_counts_against_the_deadline(format: Format) {
    let rig = Rig::new(format, "request_timeout_seconds = 4").await;
    let stalls = disturbed(LONG_TEXT, Midway::Waits(Arc::default()));
    rig.server.script("go", [stalls, disturbed("slow but steady", Midway::Idles(10))]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    assert!(ended.stdout == "slow but steady\n" && ended.stderr.contains("was silent for 4 s"), "{ended:?}");
}

async fn a_secret_that_is_split_between_pieces_is_masked(format: Format) {
    let rig = Rig::new(format, "api_key = 'made-up-key-0123456789'").await;
    rig.server.script("go", [say("It is made-up-key-0123456789, I think.")]);
    let ended = finish(rig.spawn(&["run", "go"])).await;
    for shown in [&ended.stdout, &ended.stderr] {
        assert!(shown.contains("It is [masked") && !shown.contains("made-up"), "{ended:?}");
    }
}
