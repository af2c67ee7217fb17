//! No picture ends a run.

use serde_json::{Value, json};
use toolyard::delegate::{AgentLoop, AgentRunner, Assignment, model};
use toolyard::protocol::{Attachment, ToolOutput, tool_result};
use toolyard::registry::{Entry, Schema};

use crate::manners::Manners;
use crate::rig::Rig;
use crate::server::{Midway, Seen, Step, call, disturbed, say};
use crate::wire::{Format, Part};

in_every_format!(
    a_picture_is_sent_as_what_it_is_or_else_named,
    a_text_only_model_is_refused_only_once,
    a_refused_picture_becomes_a_note_and_others_stay,
    a_picture_is_withdrawn_after_a_failure_that_names_no_cause,
    claude_is_not_sent_a_picture_that_is_too_wide,
    old_pictures_make_room_without_spoiling_signed_thinking,
    the_picture_of_an_error_is_sent_beside_it,
);

/// A call of `draw` that returns the header of a GIF for each width.
fn draw(widths: &[u16]) -> Step {
    call("draw", json!({ "widths": widths }))
}

/// Runs an agent that has `draw` through the steps, and returns its last request.
async fn run_drawing(rig: &Rig, steps: impl IntoIterator<Item = Step>) -> Seen {
    let tool =
        Entry::untyped("draw", "test", Schema::new("", json!({"type": "object"})), async |arguments: Value, _| {
            let widths: Vec<u16> = serde_json::from_value(arguments["widths"].clone()).unwrap();
            let content = |width: u16| match width {
                0 => b"<svg/>".to_vec(),
                _ => [&b"GIF89a"[..], &width.to_le_bytes(), &[1, 0, 0, 0]].concat(),
            };
            let picture = |width| Attachment::Image { media_type: "image/jpeg".into(), data: content(width) };
            let output = tool_result(json!({"error": arguments["error"]}));
            Ok(widths.into_iter().map(picture).fold(output, ToolOutput::attach))
        });
    let runtime = rig.scratch.builder().tool(tool).build().await.unwrap();
    rig.server.script("go", steps.into_iter().chain([say("done")]));
    let agent = AgentLoop::new(model::configured(runtime.host()).unwrap());
    let outcome = agent.run(&Assignment::new("go"), &runtime.context()).await;
    runtime.shutdown().await;
    let last = rig.server.last("go");
    assert_eq!(outcome.summary, "done", "{outcome:?}");
    last
}

/// How many pictures a request has, and how often it has the note.
fn pictures_and_notes(request: &Seen, note: &str) -> (usize, usize) {
    let pictures = request.parts.iter().filter(|part| **part == Part::Picture).count();
    (pictures, request.body.to_string().matches(note).count())
}

async fn a_picture_is_sent_as_what_it_is_or_else_named(format: Format) {
    let last = run_drawing(&Rig::new(format, "").await, [draw(&[1, 0])]).await;
    assert_eq!(pictures_and_notes(&last, "(image/jpeg, 6 bytes) is not shown"), (1, 1));
    assert!(last.body.to_string().contains("image/gif"));
}

async fn a_text_only_model_is_refused_only_once(format: Format) {
    for (config, refusals) in [("", 1), ("images = false", 0)] {
        let rig = Rig::new(format, config).await;
        let refuses = vec![("R0lGOD", "unknown variant `image_url`, expected `text`")];
        rig.server.behave(Manners { refuses, ..Manners::default() });
        let last = run_drawing(&rig, [draw(&[1]), draw(&[2])]).await;
        assert_eq!((pictures_and_notes(&last, "reads only text"), rig.server.refusals()), ((0, 2), refusals));
    }
}

async fn a_refused_picture_becomes_a_note_and_others_stay(format: Format) {
    let rig = Rig::new(format, "").await;
    // This is how the GIF of width 2 starts in base64.
    let refuses = vec![("R0lGODlhAg", "Something is wrong.")];
    rig.server.behave(Manners { reasons: true, refuses, ..Manners::default() });
    let last = run_drawing(&rig, [draw(&[1]), draw(&[2]), draw(&[3])]).await;
    assert_eq!((pictures_and_notes(&last, "server refused"), rig.server.refusals()), ((2, 1), 1));
}

async fn a_picture_is_withdrawn_after_a_failure_that_names_no_cause(format: Format) {
    for failure in [Step::Fail(502, "0"), disturbed("half a reply", Midway::Ends)] {
        let rig = Rig::new(format, "max_retries = 0").await;
        rig.server.behave(Manners { lets_the_past_change: true, ..Manners::default() });
        let last = run_drawing(&rig, [draw(&[1]), failure]).await;
        assert_eq!(pictures_and_notes(&last, "server refused"), (0, 1));
    }
}

async fn claude_is_not_sent_a_picture_that_is_too_wide(format: Format) {
    let rig = Rig::new(format, "").await.with_model("claude-opus-5");
    let last = run_drawing(&rig, [draw(&[8_000, 8_001])]).await;
    assert_eq!(pictures_and_notes(&last, "8001 by 1 pixels"), (1, 1));
}

async fn old_pictures_make_room_without_spoiling_signed_thinking(format: Format) {
    let rig = Rig::new(format, "").await;
    // OpenAI drops reasoning whose past has changed, where Claude refuses it.
    let reasons = format != Format::Responses;
    rig.server.behave(Manners { reasons, lets_the_past_change: true, ..Manners::default() });
    let last = run_drawing(&rig, [draw(&[1; 8]), draw(&[1; 8]), draw(&[1; 8]), draw(&[1])]).await;
    assert_eq!(pictures_and_notes(&last, "had too many"), (11, 2));
}

async fn the_picture_of_an_error_is_sent_beside_it(format: Format) {
    let failure = call("draw", json!({"widths": [1], "error": "the page did not load"}));
    let last = run_drawing(&Rig::new(format, "").await, [failure]).await;
    assert_eq!(pictures_and_notes(&last, "Attached to the result of"), (1, 1));
}
