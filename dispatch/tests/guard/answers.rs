//! What an answer covers, for whom, and how one arrives from another terminal.

use toolyard_dispatch::guard::Questions;

use super::*;

/// A run in which nobody can be asked, and whose refusals are left for `toolyard approve`.
fn unattended(home: &Path) -> Run {
    let run = Run::new(home, json!({}), Some(Decision::Unanswered));
    Run { guard: run.guard.leaving_questions(), ..run }
}

async fn answer(home: &Path, refusal: &Value, decision: Decision) {
    let id = refusal["approval_id"].as_str().unwrap();
    assert!(says(refusal, "error", &format!("toolyard approve {id} ")));
    assert!(Questions::in_home(home).answer(id, decision).await.unwrap().is_some());
}

#[tokio::test]
async fn a_yes_to_a_deletion_covers_its_paths_and_not_the_class() {
    for decision in [Decision::Session, Decision::Always] {
        let home = tempfile::tempdir().unwrap();
        let mut run = Run::new(home.path(), json!({}), Some(decision));
        assert!(run.passes("rm -rf build .git").await && run.passes("rm -rf cache $unknown").await);
        if decision == Decision::Always {
            run = Run::new(home.path(), json!({}), None);
        }
        run.context = run.context.clone().with_approver(None);
        for covered in ["rm -rf cache", "rm -r /srv/app/cache/old", "cd cache && rm -rf ./x"] {
            assert!(run.passes(covered).await, "{covered}");
        }
        let uncovered = ["rm -rf src", "rm -rf .git", "rm -rf cache2", "rm -rf cache/../src", "rm -rf $unknown"];
        for command in uncovered.into_iter().chain(["rm -rf cache/.git", "mv src cache; rm -rf cache"]) {
            assert!(!run.passes(command).await, "{command}");
        }
    }
}

#[tokio::test]
async fn a_stored_class_of_deletion_still_covers_every_path_but_a_git_folder() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("approvals.json"), SAMPLE.replace("git_loss", "recursive_delete")).unwrap();
    let run = Run::new(home.path(), json!({"mode": "deny"}), None);
    assert!(run.passes("rm -rf src $unknown").await);
    assert_eq!(run.check("rm -rf .git").await["pattern_key"], "git_delete");
}

#[tokio::test]
async fn the_stored_sample_of_grants_opens_and_each_holds_for_its_owner() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("grants.json"), include_str!("grants-v1.json")).unwrap();
    let mut run = Run::new(home.path(), json!({"mode": "deny"}), None);
    assert!(run.passes("rm -rf data").await && !run.passes(RISKY).await);
    assert!(run.guard.check_host("example.org:443", &run.context).await.is_ok());
    run.context = run.context.clone().for_client("7c1e90ab33d2");
    assert!(!run.passes("rm -rf data").await && run.passes(RISKY).await);
}

#[tokio::test]
async fn of_many_retries_in_many_runs_exactly_one_passes() {
    let home = tempfile::tempdir().unwrap();
    let run = unattended(home.path());
    let refusal = run.check(RISKY).await;
    assert_eq!(run.check(RISKY).await["approval_id"], refusal["approval_id"]);
    answer(home.path(), &refusal, Decision::Once).await;

    assert!(!run.passes("git reset --hard HEAD~1").await);
    let elsewhere = CommandCheck::new(RISKY).in_directory("/srv/other");
    assert!(run.guard.check(&elsewhere, &run.context).await.is_err());
    let retries = (0..8).map(async |_| unattended(home.path()).passes(RISKY).await);
    let passed = futures_util::future::join_all(retries).await;
    assert_eq!(passed.iter().filter(|passed| **passed).count(), 1);
    assert_ne!(run.check(RISKY).await["approval_id"], refusal["approval_id"]);
}

#[tokio::test]
async fn a_yes_can_be_taken_back_and_an_outright_refusal_has_no_id() {
    let home = tempfile::tempdir().unwrap();
    let run = unattended(home.path());
    let refusal = run.check(RISKY).await;
    answer(home.path(), &refusal, Decision::Once).await;
    answer(home.path(), &refusal, Decision::Deny).await;
    assert!(says(&run.check(RISKY).await, "error", "declined"));
    assert!(run.check("reboot").await.get("approval_id").is_none());
}

#[tokio::test]
async fn an_unlisted_host_is_asked_about_once_in_a_call() {
    let home = tempfile::tempdir().unwrap();
    let Run { guard, context, person, .. } = unattended(home.path());
    context.host().provide::<Arc<dyn CommandGuard>>(Arc::new(guard));
    let refused_call = context.clone().for_new_call();
    let refusal = ToolOutput::from(refused_call.ask_to_reach("example.org:443").await.unwrap_err()).value;
    assert!(refused_call.ask_to_reach("example.org:443").await.is_err());
    assert_eq!(person.asked.lock().unwrap().len(), 1);
    answer(home.path(), &refusal, Decision::Once).await;

    let retry = context.clone().for_new_call();
    assert!(retry.ask_to_reach("example.org:80").await.is_err());
    for _ in 0..2 {
        assert!(retry.ask_to_reach("example.org:443").await.is_ok());
    }
    assert!(context.for_new_call().ask_to_reach("example.org:443").await.is_err());
}

#[tokio::test]
async fn turning_approvals_off_opens_no_host() {
    let run = run(json!({"mode": "off"}), Some(Decision::Once));
    assert!(run.guard.check_host("example.org:443", &run.context).await.is_err());
    assert_eq!(run.questions(), 0);
}
