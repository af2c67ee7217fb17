//! The managed gateway's faults and token.

use std::time::Duration;

use serde_json::json;
use toolyard_tests::eventually;

use crate::stand_in::{StandIn, assert_refused, run};

pub(crate) async fn transient_faults_repeat_nothing(service: StandIn) {
    service.fail("create", 429);
    service.lose_reply("create");
    let pool = service.pool();
    run(&pool, "true").await.unwrap();
    service.control("fault", json!({"call": "execute", "lost": true, "times": 3}));
    service.fail("execute", 502);
    service.fail("poll", 500);
    service.lose_reply("poll");
    for expected in ["1", "2", "3"] {
        assert_eq!(run(&pool, "echo once >> runs; wc -l < runs").await.unwrap(), expected);
    }
    service.fail("terminate", 503);
    pool.shutdown().await;
    let sandboxes = service.sandboxes();
    assert_eq!(
        (sandboxes.len(), &sandboxes[0]["request"]["idleTimeoutMs"], service.running()),
        (1, &json!(600_000), 0)
    );
    service.assert_faults_spent();
}

pub(crate) async fn a_token_renewed_in_the_file_is_picked_up_and_an_expired_one_is_named(mut service: StandIn) {
    let file = service.home.path().join("auth.json");
    let sign_in =
        |token: &str| std::fs::write(&file, json!({"providers": {"nous": {"access_token": token}}}).to_string());
    let first = service.variables.remove("TOOL_GATEWAY_USER_TOKEN").unwrap();
    sign_in(&first).unwrap();
    let pool = service.pool();
    run(&pool, "true").await.unwrap();
    sign_in("renewed-token").unwrap();
    service.control("expire", json!({}));
    assert_eq!(run(&pool, "echo still here").await.unwrap(), "still here");
    pool.shutdown().await;
    sign_in(&first).unwrap();
    assert_refused(service.once("true").await, "Sign in again");
}

pub(crate) async fn a_session_that_outlasts_the_hour_keeps_its_files_and_state(mut service: StandIn) {
    service.settings.lifetime_seconds = 86_400;
    let first = service.pool();
    let second = service.pool();
    run(&first, "echo kept > note; export SHADE=teal").await.unwrap();
    run(&second, "true").await.unwrap();
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(3_300)).await;
    tokio::time::resume();
    eventually("the sandbox is saved and ended", async || service.running() == 0).await;
    assert_eq!(run(&first, "cat note; echo $SHADE").await.unwrap(), "kept\nteal");
    assert_eq!(run(&second, "cat note").await.unwrap(), "kept");
    tokio::join!(first.shutdown(), second.shutdown());
    assert_eq!((service.sandboxes().len(), service.running()), (2, 0));
}

pub(crate) async fn a_failed_snapshot_keeps_the_sandbox_and_its_loss_is_reported(service: StandIn) {
    service.fail("terminate", 500);
    service.once("touch note").await.unwrap();
    assert_eq!(service.running(), 1);
    service.advance(3_601);
    assert_refused(service.once("ls").await, "starts from an empty disk");
    assert_eq!(service.once("ls").await.unwrap(), "");
}
