//! Processes and devices outside are out of reach, and everything inside ends with toolyard.

use std::fs;
use std::process::Stdio;

use serde_json::json;
use toolyard_tests::{binary, eventually, is_running, skip_or_fail};

use crate::rig::{Rig, assert_refused, rig, run, terminal};

/// The ids of the processes that have this rig's home among their variables, and these words in their command line.
fn processes_of(rig: &Rig, words: &str) -> Vec<String> {
    let home = format!("HOME={}", rig.path("home").display());
    let is_wanted = |id: &String| {
        let read = |file: &str| {
            String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{file}")).unwrap_or_default()).into_owned()
        };
        read("environ").split('\0').any(|variable| variable == home) && read("cmdline").contains(words)
    };
    let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(is_wanted).collect()
}

#[tokio::test]
async fn a_process_outside_can_be_neither_seen_nor_signalled() {
    let rig = rig!();
    // The id must not be that of a process inside, where they are counted from 1.
    let mut outsider = rig.command("sleep").arg("600").spawn().unwrap();
    while outsider.id().unwrap() < 1_000 {
        outsider = rig.command("sleep").arg("600").spawn().unwrap();
    }
    let id = outsider.id().unwrap();
    let attempts = [format!("cat /proc/{id}/environ"), format!("kill {id}")];
    let confined = rig.confined().await;
    for attempt in &attempts {
        assert_refused(&terminal(&confined, attempt).await, &["Process rule", "--backend local"]);
    }
    assert!(is_running(id));
    let own = run(&confined, "sleep 600 >/dev/null 2>&1 & echo $!").await;
    run(&confined, &format!("cat /proc/{own}/environ >/dev/null && kill {own}")).await;
    confined.shutdown().await;

    let control = rig.unconfined().await;
    run(&control, &attempts.join(" >/dev/null && ")).await;
    assert!(!outsider.wait().await.unwrap().success());
    control.shutdown().await;
}

#[tokio::test]
async fn nothing_is_left_after_kill_9() {
    let rig = rig!();
    rig.on_host("git init -q; mkdir ~/.cache").await;
    // The command also leaves a folder that cannot be entered, and a process that ignores every polite signal.
    let command = "mkdir -p /tmp/locked/in; chmod 0 /tmp/locked; (trap '' TERM HUP; setsid sleep 600 &); sleep 600; :";
    let mut toolyard = rig.command(binary!());
    toolyard.args(["--backend", "confined", "call", "terminal", &json!({ "command": command }).to_string()]);
    let mut toolyard = toolyard.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    eventually("both processes to start", async || processes_of(&rig, "sleep\x00600").len() == 2).await;
    let leftovers = "find ../state .git -name 'run-*' -prune -print -o -name commondir -print | wc -l";
    assert_eq!(rig.on_host(leftovers).await, "2");

    toolyard.kill().await.unwrap();
    eventually("every process to end", async || processes_of(&rig, "").is_empty()).await;
    eventually("the temporary files to go", async || rig.try_on_host(leftovers).await.stdout == b"0\n").await;
}

#[tokio::test]
async fn a_sandbox_that_is_killed_comes_back_with_its_files() {
    let rig = rig!();
    let confined = rig.confined().await;
    run(&confined, "export KEPT=yes; echo kept >/tmp/file").await;
    let inside = processes_of(&rig, "toolyard-init");
    rig.try_on_host(&format!("kill -KILL {}", inside.join(" "))).await;
    let look = "echo $KEPT; cat /tmp/file; touch ../outside/file 2>/dev/null || echo confined";
    eventually("a new sandbox", async || terminal(&confined, look).await["output"] == "yes\nkept\nconfined").await;
    confined.shutdown().await;
    assert_eq!(processes_of(&rig, ""), [""; 0]);
}

#[tokio::test]
async fn a_device_is_there_only_if_it_is_granted() {
    let mut rig = rig!();
    // The test only looks at the device, and never opens it.
    let Some(device) = ["/dev/fuse", "/dev/kmsg", "/dev/net/tun"].into_iter().find(|path| fs::exists(path).unwrap())
    else {
        return skip_or_fail("this machine has none of the devices that the test knows");
    };
    let look = format!("stat -c %F {device}");
    let without = rig.confined().await;
    assert_refused(&terminal(&without, &look).await, &["Device rule", "confined_devices"]);
    without.shutdown().await;

    rig.set("TERMINAL_CONFINED_DEVICES", format!("{}*", &device[..device.len() - 1]));
    let granted = rig.confined().await;
    assert_eq!(run(&granted, &look).await, rig.on_host(&look).await);
    granted.shutdown().await;
}

#[tokio::test]
async fn a_descriptor_that_toolyard_inherited_does_not_reach_the_sandbox() {
    let mut rig = rig!();
    rig.set("TOOLYARD", binary!());
    let call = |backend: &str| {
        format!(
            r#""$TOOLYARD" --backend {backend} call terminal '{{"command": "echo {backend} >&77"}}' 77>>../outside/file"#
        )
    };
    rig.try_on_host(&call("confined")).await;
    rig.on_host(&call("local")).await;
    assert_eq!(rig.on_host("cat ../outside/file").await, "local");
}
