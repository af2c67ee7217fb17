//! What holds on Daytona, on Modal and on the managed gateway alike.

use serde_json::json;
use toolyard::environments::{Error, Script};
use toolyard_tests::eventually;

use crate::stand_in::{StandIn, assert_refused, run, run_after_a_loss, without_images};

pub(crate) async fn files_survive_cleanup_and_resume(service: StandIn) {
    assert_eq!(service.once("echo one > kept; cat kept").await.unwrap(), "one");
    assert_eq!(service.running(), 0);
    assert_eq!(service.once("echo two >> kept; cat kept").await.unwrap(), "one\ntwo");
    let provider = service.pool().provider().clone();
    let listed = provider.list().await.unwrap();
    let sandboxes = without_images(listed.clone());
    assert_eq!(sandboxes.iter().map(|info| (&*info.task, info.in_use)).collect::<Vec<_>>(), [("default", false)]);
    assert_eq!((provider.prune().await.unwrap(), provider.list().await.unwrap()), (listed, Vec::new()));
    assert_eq!(service.once("ls").await.unwrap(), "");
}

pub(crate) async fn bytes_and_state_pass_through(mut service: StandIn) {
    service.settings.container_persistent = false;
    let pool = service.pool();
    let shell = pool.shell("default", "main").await.unwrap();
    let bytes: Vec<u8> = (0..3_000_000u32).map(|number| (number % 251 + number % 6) as u8).collect();
    let echoed = shell.raw(Script::new(r"cat; printf '\377\0' >&2; exit 9").stdin(bytes.clone())).await.unwrap();
    assert!(echoed.stdout == bytes);
    assert_eq!((&echoed.stderr[..], echoed.ending.code()), (&b"\xff\0"[..], 9));
    run(&pool, "cd /tmp; export SHADE=teal").await.unwrap();
    assert_eq!(run(&pool, "echo $SHADE $PWD; trap -p INT").await.unwrap(), "teal /tmp");
    if shell.capabilities().pty {
        assert_eq!(shell.execute(Script::new("stty size").pty()).await.unwrap().output.trim(), "40 120");
    }
    pool.shutdown().await;
    assert_eq!((service.running(), without_images(pool.provider().list().await.unwrap())), (0, Vec::new()));
}

pub(crate) async fn a_held_sandbox_is_shared_and_spared_by_prune(service: StandIn) {
    let holder = service.pool();
    run(&holder, "echo shared > note").await.unwrap();
    assert_eq!(service.once("cat note").await.unwrap(), "shared");
    let provider = service.pool().provider().clone();
    assert_eq!(provider.prune().await.unwrap(), []);
    assert_eq!(
        without_images(provider.list().await.unwrap()).iter().map(|info| info.in_use).collect::<Vec<_>>(),
        [true]
    );
    assert_eq!(run(&holder, "cat note").await.unwrap(), "shared");
    holder.shutdown().await;
    assert_eq!((service.sandboxes().len(), service.running()), (1, 0));
}

pub(crate) async fn synced_folders_arrive(service: StandIn) {
    let skills = service.home.path().join("skills");
    std::fs::create_dir(&skills).unwrap();
    for text in ["first", "and second"] {
        std::fs::write(skills.join("it's here.md"), text).unwrap();
        assert_eq!(service.once("cat ~/.toolyard/skills/*").await.unwrap(), text);
    }
}

pub(crate) async fn settings_out_of_range_reach_no_service(mut service: StandIn) {
    service.settings.modal_image = "debian\nRUN true".into();
    service.settings.daytona_image = String::new();
    assert_refused(service.once("true").await, "is not an image reference");
    service.settings.container_cpu = -1.0;
    assert_refused(service.once("true").await, "container_cpu is -1");
    service.settings.cloud_idle_seconds = 0;
    assert_refused(service.once("true").await, "between 60 and 86400");
    assert_eq!(service.control("state", json!({}))["calls"], json!([]));
}

pub(crate) async fn a_crash_leaves_the_files_to_the_next_process(service: StandIn) {
    service.crash_after("echo unsaved > note").await;
    assert_eq!(service.once("cat note").await.unwrap(), "unsaved");
    assert_eq!((service.sandboxes().len(), service.running()), (1, 0));
}

pub(crate) async fn files_that_are_gone_are_reported_until_the_record_is_deleted(service: StandIn) {
    service.once("touch kept").await.unwrap();
    service.control("expire", json!({"saved": true}));
    assert_refused(service.once("ls").await, "cannot be restored");
    let Err(Error::Unavailable(message)) = service.once("ls").await else { panic!("an empty disk was handed out") };
    assert_eq!(service.running(), 0);
    std::fs::remove_file(message.split_once("or delete ").unwrap().1.split_once(" to start").unwrap().0).unwrap();
    assert_eq!(service.once("ls").await.unwrap(), "");
}

pub(crate) async fn a_sandbox_that_ends_under_a_session_is_reported(mut service: StandIn) {
    service.settings.container_persistent = false;
    let pool = service.pool();
    run(&pool, "touch kept").await.unwrap();
    service.advance(86_401);
    let outcome = run_after_a_loss(&pool, "ls").await;
    assert_refused(outcome, "are lost");
    assert_eq!(run(&pool, "ls").await.unwrap(), "");

    // This time a chore finds out first.
    let shell = pool.shell("default", "main").await.unwrap();
    service.advance(86_401);
    let meets_the_loss = async || matches!(shell.raw(Script::new("true")).await, Err(Error::Unavailable(_)));
    eventually("a chore meets the loss", meets_the_loss).await;
    drop(shell);
    assert_refused(run(&pool, "ls").await, "are lost");
    assert_eq!(run(&pool, "ls").await.unwrap(), "");
    pool.shutdown().await;
    assert_eq!((service.sandboxes().len(), service.running()), (3, 0));
}
