//! The record, written by a real dispatcher and read back.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json};
use toolyard_dispatch::Dispatcher;
use toolyard_protocol::tool_result;
use toolyard_registry::{CallContext, Entry, Host, Schema};

use super::folder::Folder;
use super::line::Line;
use super::*;

const SAMPLE: &str = include_str!("../../samples/record-v1.jsonl");

/// A runtime with the tools `echo`, `relay`, which calls `echo`, and `hang`.
fn runtime(home: &Path, record: Record) -> CallContext {
    let host = Arc::new(Host::new(home, Default::default()));
    number_calls(&host, 0);
    let schema = || Schema::new("A test tool.", json!({"type": "object", "additionalProperties": true}));
    let echo = Entry::untyped("echo", "demo", schema(), |arguments, _| async { Ok(tool_result(arguments)) });
    let relay = Entry::untyped("relay", "demo", schema(), |arguments, context: CallContext| async move {
        Ok(context.invoke("echo", arguments).await)
    });
    let hang = Entry::untyped("hang", "demo", schema(), |_, _| std::future::pending());
    for entry in [echo, relay, hang] {
        host.registry().register(entry).unwrap();
    }
    let dispatcher = Dispatcher::for_registry(Arc::clone(host.registry())).with_observer(Arc::new(record));
    CallContext::new(host, Arc::new(dispatcher))
}

fn recorded_runtime(home: &Path) -> CallContext {
    runtime(home, Record::new(home, Some(Path::new("/srv/app"))))
}

fn calls_in(home: &Path) -> Vec<LoggedCall> {
    let mut reader = Reader::new(home);
    reader.read_on().unwrap();
    reader.calls().values().cloned().collect()
}

fn append_raw(home: &Path, text: &str) {
    let folder = Folder::in_home(home);
    fs::create_dir_all(folder.current().parent().unwrap()).unwrap();
    let mut file = fs::File::options().create(true).append(true).open(folder.current()).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

#[tokio::test]
async fn arguments_that_came_as_json_text_are_recorded_as_an_object() {
    let home = tempfile::tempdir().unwrap();
    recorded_runtime(home.path()).invoke("echo", json!(r#"{"path": "a.txt"}"#)).await;

    let call = &calls_in(home.path())[0];
    assert_eq!((call.subject.as_str(), &call.arguments, &call.ran_with), ("a.txt", &json!({"path": "a.txt"}), &None));
}

#[tokio::test]
async fn nested_and_refused_calls_are_recorded_privately_without_secrets() {
    let home = tempfile::tempdir().unwrap();
    let context = recorded_runtime(home.path());
    context.host().add_secret("KEY", "made-up-key");
    context.invoke("relay", json!({"path": "made-up-key.txt"})).await;
    context.invoke("no_such_tool", json!({})).await;

    let calls = calls_in(home.path());
    let summaries: Vec<_> = calls.iter().map(|call| (call.id, call.parent, call.tool.as_str(), call.outcome)).collect();
    let wanted = [
        (1, None, "relay", Status::Succeeded),
        (2, Some(1), "echo", Status::Succeeded),
        (3, None, "no_such_tool", Status::Refused),
    ];
    assert_eq!(summaries, wanted);
    assert_eq!(calls[1].subject, "[masked KEY].txt");
    let file = Folder::in_home(home.path()).current();
    assert!(!fs::read_to_string(&file).unwrap().contains("made-up-key"));
    for path in [file.as_path(), file.parent().unwrap()] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn runtimes_that_call_at_once_share_no_id_and_lose_no_call() {
    let home = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                let context = recorded_runtime(home.path());
                for _ in 0..50 {
                    executor.block_on(context.invoke("echo", json!({})));
                }
            });
        }
    });
    let calls = calls_in(home.path());
    assert_eq!(calls.iter().map(|call| call.id).collect::<Vec<_>>(), (1..=200).collect::<Vec<_>>());
    assert!(calls.iter().all(|call| call.outcome == Status::Succeeded));
}

#[tokio::test]
async fn a_call_runs_while_its_writer_lives_and_is_cancelled_if_dropped() {
    let home = tempfile::tempdir().unwrap();
    let context = recorded_runtime(home.path());
    let mut call = context.invoke("hang", json!({})).boxed();
    assert!((&mut call).now_or_never().is_none());
    assert_eq!(calls_in(home.path())[0].outcome, Status::Running);
    drop(call);
    assert_eq!(calls_in(home.path())[0].outcome, Status::Cancelled);
}

#[tokio::test]
async fn a_line_that_is_cut_anywhere_costs_only_itself() {
    let lines: Vec<&str> = SAMPLE.lines().collect();
    for length in (0..lines[2].len()).step_by(7) {
        let home = tempfile::tempdir().unwrap();
        append_raw(home.path(), &format!("{}\n{}", lines[0], &lines[2][..length]));
        recorded_runtime(home.path()).invoke("echo", json!({})).await;
        let outcomes: Vec<_> = calls_in(home.path()).iter().map(|call| (call.id, call.outcome)).collect();
        assert_eq!(outcomes, [(1, Status::Succeeded), (7, Status::Interrupted)]);
    }
}

#[tokio::test]
async fn the_oldest_calls_make_way_and_a_follower_misses_none() {
    const CAP: u64 = 8_000;
    let home = tempfile::tempdir().unwrap();
    let mut record = Record::new(home.path(), None);
    record.folder.max_bytes = CAP;
    let folder = record.folder.clone();
    let context = runtime(home.path(), record);
    let mut follower = Reader::new(home.path());
    let mut followed = BTreeSet::new();
    for round in 1..=100 {
        context.invoke("echo", json!({})).await;
        if round % 10 == 0 {
            followed.extend(follower.read_on().unwrap());
        }
    }
    assert_eq!(followed, (1..=100).collect());
    assert!(follower.calls().values().all(|call| call.outcome == Status::Succeeded));
    let size: u64 = [folder.current(), folder.previous()].iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(size <= CAP);
    let kept = calls_in(home.path());
    assert!(kept[0].id > 1 && kept.last().unwrap().id == 100);
}

#[tokio::test]
async fn huge_or_deep_arguments_cannot_hide_a_call() {
    let home = tempfile::tempdir().unwrap();
    let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
    let arguments = json!({"deep": deep, "long": "界".repeat(500_000), "wide": vec![0; 50_000], "command": "make"});
    recorded_runtime(home.path()).invoke("echo", arguments).await;
    let call = &calls_in(home.path())[0];
    assert_eq!((call.subject.as_str(), call.outcome), ("make", Status::Succeeded));
    assert!(call.arguments["long"].as_str().unwrap().contains("[436000 characters left out of the record]"));
    assert!(Folder::in_home(home.path()).current().metadata().unwrap().len() < 400_000);
}

#[tokio::test]
async fn a_record_that_cannot_be_written_fails_no_call() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let output = recorded_runtime(not_a_folder.path()).invoke("echo", json!({"n": 1})).await;
    assert_eq!(output.value, json!({"n": 1}));
}

#[tokio::test]
async fn the_stored_samples_of_version_1_open_whole_and_are_written_alike() {
    let home = tempfile::tempdir().unwrap();
    append_raw(home.path(), SAMPLE);
    fs::write(home.path().join("last-call"), include_str!("../../samples/last-call-v1")).unwrap();
    recorded_runtime(home.path()).invoke("echo", json!({})).await;

    let mut reader = Reader::new(home.path()).keeping_result_of(7);
    assert_eq!(reader.read_on().unwrap(), BTreeSet::from([7, 8]));
    let call = &reader.calls()[&7];
    assert_eq!((call.tool.as_str(), call.exit_code, call.undone), ("terminal", Some(0), true));
    assert_eq!((&call.files, &call.shared_with), (&BTreeSet::from(["old/a.txt".into()]), &BTreeSet::from([5])));
    assert_eq!(call.result, Some(json!({"output": "", "exit_code": 0})));
    for text in SAMPLE.lines() {
        let written = serde_json::to_value(serde_json::from_str::<Line>(text).unwrap()).unwrap();
        assert_eq!(written, serde_json::from_str::<Value>(text).unwrap());
    }

    append_raw(home.path(), "{\"version\": 2}\n");
    assert!(reader.read_on().unwrap_err().to_string().contains("upgrade toolyard"));
}
