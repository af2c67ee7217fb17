//! Modal's snapshots and the sidecar.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use toolyard_tests::eventually;
use toolyard_tests::repository;

use crate::stand_in::{StandIn, assert_refused, limited, run, run_after_a_loss};

pub(crate) async fn transient_faults_repeat_nothing(service: StandIn) {
    service.lose_reply("SandboxCreateV2");
    service.fail("TaskExecStart", 503);
    service.lose_reply("TaskExecStdioRead");
    let pool = service.pool();
    run(&pool, "true").await.unwrap();
    service.control("expire", json!({}));
    service.control("fault", json!({"call": "TaskExecStdinWrite", "lost": true, "times": 2}));
    assert_eq!(run(&pool, "echo once >> runs; cat runs").await.unwrap(), "once");
    service.lose_reply("TaskSnapshotFilesystem");
    pool.shutdown().await;
    let sandboxes = service.sandboxes();
    assert_eq!(
        (sandboxes.len(), &sandboxes[0]["request"]["idle_timeout_secs"], service.running()),
        (1, &json!(600), 0)
    );
    service.assert_faults_spent();

    pool.provider().prune().await.unwrap();
    assert_eq!(service.control("state", json!({}))["images"], json!([]));
}

pub(crate) async fn settings_reserve_and_a_workspace_or_hard_limits_cap(mut service: StandIn) {
    let fields = ["milli_cpu", "milli_cpu_max", "memory_mb", "memory_mb_max"];
    assert_eq!(service.request_for(limited("a", None, None), &fields).await, json!([1000, 0, 5120, 0]));
    assert_eq!(service.request_for(limited("a", Some(250), Some(700)), &fields).await, json!([250, 250, 700, 700]));
    service.settings.cloud_hard_limits = true;
    assert_eq!(service.request_for(limited("b", None, None), &fields).await, json!([1000, 1000, 5120, 5120]));
}

pub(crate) async fn a_snapshot_gets_longer_than_the_sdks_default_of_55_seconds(service: StandIn) {
    let allowed = service.request_for(limited("a", None, None), &["snapshot_seconds"]).await;
    assert!(allowed[0].as_f64().unwrap() > 55.0, "{allowed}");
}

pub(crate) async fn a_failed_snapshot_keeps_the_sandbox_and_its_loss_is_reported(service: StandIn) {
    service.fail("TaskSnapshotFilesystem", 400);
    service.once("echo first > note").await.unwrap();
    assert_eq!(service.running(), 1);
    assert_eq!(service.once("cat note").await.unwrap(), "first");

    service.fail("TaskSnapshotFilesystem", 400);
    service.once("echo second > note").await.unwrap();
    service.advance(86_401);
    assert_refused(service.once("cat note").await, "starts from the last snapshot");
    assert_eq!(service.once("cat note").await.unwrap(), "first");
}

pub(crate) async fn a_sidecar_that_dies_is_replaced_and_the_sandbox_kept(mut service: StandIn) {
    let wrapper = service.home.path().join("packages");
    let pid_file = service.home.path().join("pid");
    // The same packages, but for a `modal` that first notes which process imports it.
    std::fs::create_dir(&wrapper).unwrap();
    let packages = service.variables.insert("TOOLYARD_MODAL_PACKAGES".into(), wrapper.display().to_string()).unwrap();
    for entry in std::fs::read_dir(&packages).unwrap().flatten().filter(|entry| entry.file_name() != "modal") {
        std::os::unix::fs::symlink(entry.path(), wrapper.join(entry.file_name())).unwrap();
    }
    let noting = format!(
        "import os, pathlib, sys\npathlib.Path({pid_file:?}).write_text(str(os.getpid()))\n\
         sys.path[-1] = {packages:?}\ndel sys.modules['modal']\nimport modal\n"
    );
    std::fs::write(wrapper.join("modal.py"), noting).unwrap();
    let signal = |name: &str| {
        let command = format!("kill -s {name} {}", std::fs::read_to_string(&pid_file).unwrap());
        Command::new("bash").args(["-c", &command]).output().unwrap().status.success()
    };

    let pool = service.pool();
    run(&pool, "echo kept > note").await.unwrap();
    let status = format!("/proc/{}/status", std::fs::read_to_string(&pid_file).unwrap());
    assert!(signal("KILL"));
    // A request that reaches it while it is still dying rightly fails.
    let is_dead = |status: String| status.contains("State:\tZ") && status.contains("Threads:\t1\n");
    eventually("the sidecar is dead", async || std::fs::read_to_string(&status).ok().is_none_or(is_dead)).await;
    let outcome = run_after_a_loss(&pool, "cat note").await;
    assert_eq!((outcome.unwrap().as_str(), service.sandboxes().len()), ("kept", 1));
    pool.shutdown().await;
    eventually("the sidecar ends with the pool", async || !signal("0")).await;
}

pub(crate) async fn bad_settings_are_named(mut service: StandIn) {
    service.settings.modal_image = "missing:latest".into();
    let outcome = service.once("true").await;
    assert_refused(outcome.clone(), "manifest unknown");
    assert_refused(outcome, "Check TERMINAL_MODAL_IMAGE");
    service.variables.insert("MODAL_TOKEN_SECRET".into(), "wrong".into());
    assert_refused(service.once("true").await, "Check MODAL_TOKEN_ID");
}

pub(crate) async fn a_sandbox_found_near_its_time_limit_is_saved_and_replaced(service: StandIn) {
    service.crash_after("echo unsaved > note").await;
    let only_child = |folder: PathBuf| std::fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let path = only_child(only_child(service.home.path().join("sandboxes/modal"))).join("sandbox.json");
    let mut record: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    record["ends_at"] = json!(record["ends_at"].as_u64().unwrap() - 86_200);
    std::fs::write(path, record.to_string()).unwrap();
    assert_eq!(service.once("cat note").await.unwrap(), "unsaved");
    assert_eq!((service.sandboxes().len(), service.running()), (2, 0));
}

/// Packs the distributions of the running Python back into wheels, so that pip needs no package index.
const REPACK: &str = r#"
import importlib.metadata, sys, zipfile
for name in sys.argv[1:]:
    found = importlib.metadata.distribution(name.split("==")[0])
    with zipfile.ZipFile(f"{found.name.replace('-', '_')}-{found.version}-py3-none-any.whl", "w") as wheel:
        for file in found.files:
            if file.suffix != ".pyc" and file.parts[0] != "..":
                wheel.write(file.locate(), str(file))
"#;

pub(crate) async fn the_sdk_is_installed_on_first_use_and_needs_nothing_beyond_its_list(mut service: StandIn) {
    service.variables.remove("TOOLYARD_MODAL_PACKAGES");
    service.settings.allow_lazy_installs = false;
    assert_refused(service.once("true").await, "modal==");

    let wheels = tempfile::tempdir().unwrap();
    let pins = std::fs::read_to_string(repository().join("environments/src/backends/modal/requirements.txt")).unwrap();
    let mut repack = Command::new(&service.variables["TOOLYARD_PYTHON"]);
    assert!(repack.args(["-c", REPACK]).args(pins.lines()).current_dir(&wheels).status().unwrap().success());
    let offline =
        [("PIP_NO_INDEX", "1"), ("PIP_CONFIG_FILE", "/dev/null"), ("PIP_FIND_LINKS", wheels.path().to_str().unwrap())];
    service.variables.extend(offline.map(|(name, value)| (name.into(), value.into())));
    service.settings.allow_lazy_installs = true;
    assert_eq!(service.once("echo ${PYTHONPATH-unset}").await.unwrap(), "unset");
    assert_eq!(std::fs::read_dir(service.home.path().join("packages")).unwrap().count(), 1);
}
