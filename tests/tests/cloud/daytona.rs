//! Daytona's retries, tokens, paging and lease.

use serde_json::json;
use toolyard::environments::{Error, ErrorKind, SandboxSpec};
use toolyard_tests::eventually;

use crate::stand_in::{StandIn, assert_refused, limited, run, run_after_a_loss};

pub(crate) async fn only_what_the_official_client_retries_is_retried_and_a_lost_create_makes_no_second_sandbox(
    service: StandIn,
) {
    service.fail("create", 500);
    assert_refused(service.once("true").await, "HTTP 500");
    service.control("fault", json!({"call": "create", "status": 429, "code": "LIMIT_EXCEEDED"}));
    assert_refused(service.once("true").await, "env prune");
    service.lose_reply("create");
    assert_refused(service.once("true").await, "no answer");
    assert_eq!(service.calls("create"), 3);

    service.fail("create", 429);
    assert_eq!(service.once("echo made | tee note").await.unwrap(), "made");
    service.fail("get", 502);
    assert_refused(service.once("true").await, "HTTP 502");
    // After the first, the reads are those of a wait.
    service.control("fault", json!({"call": "get", "status": 502, "after": 1}));
    service.fail("start", 503);
    assert_eq!(service.once("cat note").await.unwrap(), "made");
    assert_eq!((service.sandboxes().len(), service.calls("create_image")), (1, 1));
    service.assert_faults_spent();
}

pub(crate) async fn an_expired_token_is_renewed_and_a_cut_log_resumes(service: StandIn) {
    service.control("fault", json!({"call": "logs", "lost": true, "times": 12}));
    let pool = service.pool();
    let output = run(&pool, "for n in 1 2 3 4 5 6 7 8; do printf $n; sleep 0.02; done").await;
    assert_eq!((output.unwrap().as_str(), service.calls("access_token")), ("12345678", 0));
    service.control("expire", json!({}));
    assert_eq!(run(&pool, "echo again").await.unwrap(), "again");
    assert_eq!(service.calls("access_token"), 1);
    pool.shutdown().await;
    service.assert_faults_spent();
}

pub(crate) async fn a_command_whose_delivery_is_in_doubt_is_not_sent_again(service: StandIn) {
    let pool = service.pool();
    run(&pool, "touch runs").await.unwrap();
    service.control("fault", json!({"call": "stdin", "lost": true, "containing": "in-doubt"}));
    let outcome = run(&pool, "echo in-doubt >> runs; sleep 600").await;
    assert!(matches!(outcome, Err(Error::Lost(_))), "{outcome:?}");
    assert!(["0", "1"].contains(&run(&pool, "wc -l < runs").await.unwrap().as_str()));
    pool.shutdown().await;
}

pub(crate) async fn the_lease_stops_an_abandoned_sandbox_although_its_command_runs(service: StandIn) {
    service.crash_after("echo kept > note").await;
    service.advance(service.settings.cloud_idle_seconds + 1);
    assert_eq!(service.running(), 0);

    let pool = service.pool();
    assert_eq!(run(&pool, "cat note").await.unwrap(), "kept");
    let renewals = service.calls("set_policy");
    service.advance(500);
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(16)).await;
    tokio::time::resume();
    eventually("the lease is renewed", async || service.calls("set_policy") > renewals).await;
    run(&pool, "true").await.unwrap();
    service.advance(500);
    assert_eq!(service.running(), 1);

    service.advance(601);
    let outcome = run_after_a_loss(&pool, "cat note").await;
    assert_eq!(outcome.unwrap(), "kept");
    pool.shutdown().await;
}

pub(crate) async fn listing_pages_and_prune_takes_strays_but_not_another_homes_sandboxes(mut service: StandIn) {
    let pool = service.pool();
    for task in ["a", "b/../c", "d"] {
        pool.open_workspace(SandboxSpec::new(task)).await.unwrap();
        pool.shell(task, "main").await.unwrap();
    }
    pool.shutdown().await;
    let _first_home = std::mem::replace(&mut service.home, tempfile::tempdir().unwrap());
    service.lose_reply("create");
    assert_refused(service.once("true").await, "no answer");

    let provider = service.pool().provider().clone();
    service.fail("search", 503);
    let listed = provider.list().await.unwrap();
    let states: Vec<_> = listed.iter().map(|info| info.state.as_str()).collect();
    assert_eq!(states, [&["running"][..], &["stopped, made elsewhere"; 3], &["image"]].concat());
    service.fail("search", 501);
    assert_eq!(provider.prune().await.unwrap(), listed[..1]);
    assert_eq!(provider.list().await.unwrap(), listed[1..]);
    service.assert_faults_spent();
}

pub(crate) async fn images_are_listed_renewed_each_week_and_pruned_unless_they_are_the_users(mut service: StandIn) {
    service.settings.container_persistent = false;
    let provider = service.pool().provider().clone();
    let names = async || provider.list().await.unwrap().into_iter().map(|info| info.id).collect::<Vec<_>>();
    let ids = || service.control("state", json!({}))["images"].as_array().unwrap().clone();
    let rename_newest = |name: &str| service.control("rename_image", json!({"id": ids().last(), "name": name}));

    service.once("true").await.unwrap();
    let image = provider.list().await.unwrap().remove(0);
    assert_eq!((&*image.state, &image.image), ("image", &service.settings.daytona_image));
    let stem = image.id.rsplit_once('-').unwrap().0;
    rename_newest("toolyard-by-the-user");
    assert_eq!(names().await, [""; 0]);

    // The first name is that of an earlier week, and the second is the one that version 0.1 gave.
    service.once("true").await.unwrap();
    for earlier in [format!("{stem}-2000"), stem.to_owned()] {
        rename_newest(&earlier);
        service.control("fault", json!({"call": "create_image", "status": 400, "code": "REGISTRY_REFUSED"}));
        service.once("true").await.unwrap();
        assert_eq!(names().await, [earlier.as_str()]);
        service.once("true").await.unwrap();
        assert!(!names().await.contains(&earlier));
        assert_eq!(ids().len(), 2);
    }

    let transition = json!({"call": "delete_image", "status": 409, "code": "SANDBOX_TRANSITION_IN_PROGRESS"});
    service.control("fault", transition);
    assert_eq!((provider.prune().await.unwrap().len(), names().await.len(), ids().len()), (1, 0, 1));
    service.control("fault", json!({"call": "create", "status": 404, "code": "IMAGE_NOT_FOUND"}));
    service.once("true").await.unwrap();
    service.assert_faults_spent();
}

pub(crate) async fn settings_reserve_and_a_workspace_or_hard_limits_cap(mut service: StandIn) {
    let fields = ["cpu", "cores_max", "memory_mib", "memory_max_mib", "disk_max_mib"];
    assert_eq!(service.request_for(limited("a", None, None), &fields).await, json!([1.0, null, 5120, null, null]));
    // The task's stopped sandbox has no caps, so it is not used again.
    assert_eq!(
        service.request_for(limited("a", Some(500), Some(700)), &fields).await,
        json!([0.5, 0.5, 700, 700, null])
    );
    let refusal = service.pool().open_workspace(limited("b", Some(700), None)).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unsupported);

    service.settings.cloud_hard_limits = true;
    service.settings.container_cpu = 1.2;
    assert_eq!(service.request_for(limited("c", None, None), &fields).await, json!([1.2, 1.5, 5120, 5120, 51200]));
}

pub(crate) async fn a_list_without_the_key_does_not_claim_that_there_is_nothing(mut service: StandIn) {
    let key = service.variables.remove("DAYTONA_API_KEY").unwrap();
    let keyless = service.pool().provider().clone();
    assert_eq!(keyless.list().await.unwrap(), []);
    service.variables.insert("DAYTONA_API_KEY".into(), format!("{key}\r\n"));
    service.once("true").await.unwrap();
    for outcome in [keyless.list().await, keyless.prune().await] {
        assert_refused(outcome.map(|found| format!("{found:?}")), "needs DAYTONA_API_KEY");
    }
}

pub(crate) async fn bad_settings_are_named(mut service: StandIn) {
    service.settings.daytona_image = "missing:latest".into();
    for attempt in 1..=2 {
        assert_refused(service.once("true").await, "manifest unknown");
        assert_eq!(service.calls("create_image"), attempt);
    }
    service.variables.insert("DAYTONA_API_KEY".into(), "wrong".into());
    assert_refused(service.once("true").await, "Check DAYTONA_API_KEY");
    service.variables.remove("DAYTONA_API_KEY");
    assert_refused(service.once("true").await, "needs DAYTONA_API_KEY");
}
