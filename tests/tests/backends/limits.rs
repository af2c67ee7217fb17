//! What a workspace can ask for: limits, a user, variables and a time to live.

use std::time::Duration;

use toolyard::environments::Shell;
use toolyard::environments::exec::{Command, Outcome};
use toolyard::environments::transfer::FileFault;
use toolyard::protocol::ErrorKind;
use toolyard::registry::{SandboxState, WorkspaceSpec};
use toolyard_tests::eventually;

use crate::exact::stdout_of;
use crate::rig::{Rig, assert_error, backend, pool, sandboxes, terminal_in};

/// Prints the share of a core that the sandbox may use, under either version of cgroups.
const CPU_QUOTA: &str =
    "cd /sys/fs/cgroup; echo $(cat cpu.max 2>/dev/null || cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us)";
/// Holds 300 MB, unless that is over the limit.
const FILL_MEMORY: &str = "head -c 300M /dev/zero | tail -c 300M >/dev/null && echo fits || echo killed";
const OTHER_INTERFACES: &str = "grep : /proc/net/dev | grep -cE '^ *(eth|en)' || true";

fn throwaway_rig() -> Rig {
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    rig
}

pub(crate) async fn a_limit_is_enforced_or_refused() {
    let rig = throwaway_rig();
    let runtime = rig.start().await;
    let spec = WorkspaceSpec::default;
    for (task, spec, probe, expected) in [
        ("cpus", spec().with_cpus(0.5), CPU_QUOTA, "50000 100000"),
        ("memory", spec().with_memory_mb(100), FILL_MEMORY, "killed"),
        ("network", spec().without_network(), OTHER_INTERFACES, "0"),
        ("user", spec().with_user("nobody"), "id -un", "nobody"),
    ] {
        match runtime.host().open_workspace(task, &spec).await {
            // A cloud's caps do not show inside its sandbox. The suite `cloud` checks that they are asked for.
            Ok(()) if matches!(backend().as_str(), "modal" | "daytona") && matches!(task, "cpus" | "memory") => {}
            Ok(()) => {
                let far = pool(&runtime).shell(task, task).await.unwrap();
                assert_eq!(stdout_of(&far, Command::script(probe)).await, expected, "{task}");
            }
            Err(refusal) => {
                assert_ne!(backend(), "docker", "{refusal}");
                assert!(backend() != "kubernetes" || task == "network", "{refusal}");
                assert_eq!(refusal.kind(), ErrorKind::Unsupported, "{refusal}");
                assert_error(&terminal_in(&runtime, task, "true").await, "Nothing was run");
            }
        }
        runtime.host().close_workspace(task).await;
    }
    runtime.shutdown().await;
}

pub(crate) async fn a_workspace_has_its_variables_until_its_time_is_up() {
    let rig = throwaway_rig();
    let runtime = rig.start().await;
    let host = runtime.host();
    let unusable = WorkspaceSpec::default().with_env("a;b", "c");
    assert_eq!(host.open_workspace("task", &unusable).await.unwrap_err().kind(), ErrorKind::InvalidArguments);

    let spec = WorkspaceSpec::default().with_env("SEED", "it's $7");
    host.open_workspace("task", &spec).await.unwrap();
    assert_eq!(host.workspaces()[0].sandbox, SandboxState::Stopped);
    assert_eq!(terminal_in(&runtime, "task", "echo $SEED").await["output"], "it's $7");
    let far = pool(&runtime).shell("task", "task").await.unwrap();
    assert_eq!(stdout_of(&far, Command::argv(["printenv", "SEED"])).await, "it's $7");
    assert_eq!(host.workspaces()[0].sandbox, SandboxState::Running);

    host.open_workspace("task", &spec.with_ttl(Duration::from_secs(1))).await.unwrap();
    let endless = far.exec(Command::argv(["sleep", "1000"])).await;
    assert!(endless.is_err() || endless.is_ok_and(|finished| finished.outcome == Outcome::Cancelled));
    assert_eq!(host.workspaces(), []);
    assert_error(&terminal_in(&runtime, "task", "true").await, "was closed");
    runtime.shutdown().await;
}

pub(crate) async fn commands_and_files_act_as_any_user() {
    let rig = throwaway_rig();
    let runtime = rig.start().await;
    let refusal = runtime.host().open_workspace("task", &WorkspaceSpec::default().with_user("no-such")).await;
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(sandboxes(&runtime).await, []);

    let spec = WorkspaceSpec::default().with_user("nobody").with_directory("/srv/task");
    let workspace = runtime.open_workspace("task", &spec).await.unwrap();
    assert_eq!(terminal_in(&runtime, "task", "touch own && echo $(id -un) $PWD").await["output"], "nobody /srv/task");
    let far = workspace.shell().await.unwrap();
    for (user, expected) in [("root", "0 /srv/task"), ("65534", "65534 /srv/task"), ("4321", "4321 /srv/task")] {
        assert_eq!(stdout_of(&far, Command::script("echo $(id -u) $PWD").user(user)).await, expected);
    }

    let as_root = far.transfer().user("root");
    as_root.clone().mode(0o600).write(&b"secret"[..], "answers").await.unwrap();
    as_root.write(&b"kept"[..], "own").await.unwrap();
    assert_eq!(stdout_of(&far, Command::script("echo $(stat -c %U answers own)")).await, "root nobody");
    assert_eq!(as_root.read("answers").await.unwrap().into_bytes().await.unwrap(), b"secret");
    for denied in [
        far.transfer().read("answers").await.unwrap_err(),
        far.transfer().write(&b"x"[..], "answers").await.unwrap_err(),
        far.transfer().write(&b"x"[..], "/etc/new/file").await.unwrap_err(),
    ] {
        assert_eq!(denied.fault(), Some(FileFault::PermissionDenied), "{denied}");
    }

    // The tar of BusyBox seals a read-only folder before it fills it, which only root gets past.
    if stdout_of(&far, Command::script("tar --version")).await.contains("GNU") {
        assert_read_only_folders_arrive(&far).await;
    }

    // The container's root may not signal another user's processes, and `nobody` may not signal root's.
    for user in ["root", "4321"] {
        let endless = Command::script("sleep 171 & wait").user(user).timeout(Duration::from_secs(1));
        let finished = far.exec(endless).await.unwrap();
        assert_eq!((finished.outcome, finished.kill_failure), (Outcome::TimedOut, None));
    }
    let count = Command::script("ps -eo args | grep -c '^sleep 171' || true");
    eventually("no sleep is left", async || stdout_of(&far, count.clone()).await == "0").await;
    runtime.shutdown().await;
}

/// Unlike root, `nobody` can neither move nor empty a folder that is read-only.
async fn assert_read_only_folders_arrive(far: &Shell) {
    stdout_of(far, Command::script("mkdir -p sent/sealed merged && touch sent/sealed/in && chmod -R a-w sent")).await;
    let archive = far.transfer().read_archive("sent").await.unwrap().into_bytes().await.unwrap();
    for target in ["new", "merged"] {
        far.transfer().write_archive(&archive[..], target).await.unwrap();
    }
    let modes = Command::script("echo $(stat -c %a new new/sealed merged merged/sealed) $(find . -name '.*.part')");
    assert_eq!(stdout_of(far, modes).await, "555 555 755 555");
}
