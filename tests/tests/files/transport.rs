//! What crosses to the environment, and what a fault on the way leaves behind.

use std::fs::File;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use toolyard::environments::{
    Backend, Capabilities, Error, Event, Pool, Process, Progress, Provider, Role, SandboxSpec, SpawnRequest, Stdin,
};
use toolyard_tests::{Scratch, binary, eventually, in_time, skip_or_fail};

use crate::{Desk, fails, ok};

#[derive(Default)]
struct Wire {
    scripts: AtomicUsize,
    bytes_received: AtomicUsize,
    /// A script that takes input has been started, and only a commit takes any.
    commit_has_started: AtomicBool,
    /// Only half of a script's input arrives.
    cuts_input: AtomicBool,
    /// A script that takes input runs, and its end is never reported.
    loses_answer: AtomicBool,
}

/// A provider, backend or process of the local backend, behind the wire.
struct Wired<T>(T, Arc<Wire>);

#[async_trait]
impl Provider for Wired<Arc<dyn Provider>> {
    fn place(&self) -> String {
        self.0.place()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        Ok(Arc::new(Wired(self.0.open(spec, progress).await?, Arc::clone(&self.1))))
    }
}

#[async_trait]
impl Backend for Wired<Arc<dyn Backend>> {
    async fn spawn(&self, mut request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        // The watchdog starts by itself, at a moment of its own choosing.
        if request.role != Role::Watchdog {
            self.1.scripts.fetch_add(1, SeqCst);
        }
        let mut doomed = false;
        if let Stdin::Bytes(bytes) = &mut request.stdin {
            bytes.truncate(bytes.len() / if self.1.cuts_input.load(SeqCst) { 2 } else { 1 });
            self.1.commit_has_started.store(true, SeqCst);
            doomed = self.1.loses_answer.load(SeqCst);
        }
        Ok(Box::new(Wired((self.0.spawn(request).await?, doomed), Arc::clone(&self.1))))
    }

    async fn close(&self) -> Result<(), Error> {
        self.0.close().await
    }
}

#[async_trait]
impl Process for Wired<(Box<dyn Process>, bool)> {
    async fn next(&mut self) -> Result<Event, Error> {
        let (process, doomed) = &mut self.0;
        let event = process.next().await?;
        match &event {
            Event::Stdout(bytes) => _ = self.1.bytes_received.fetch_add(bytes.len(), SeqCst),
            Event::Exit(_) if *doomed => return Err(Error::Lost("the line went dead.".into())),
            _ => {}
        }
        Ok(event)
    }
}

async fn wired() -> (Desk, Arc<Wire>) {
    let scratch = Scratch::new().unwrap();
    let wire = Arc::new(Wire::default());
    let plain = scratch.builder().build().await.unwrap();
    let local = Arc::clone(plain.host().service::<Pool>().unwrap().provider());
    let runtime = scratch.builder().provider(Arc::new(Wired(local, Arc::clone(&wire)))).build().await.unwrap();
    (Desk::of(runtime, scratch).await, wire)
}

#[tokio::test]
async fn a_read_or_a_miss_is_one_round_trip_and_an_edit_is_two() {
    let (desk, wire) = wired().await;
    let trips = || wire.scripts.swap(0, SeqCst);
    trips();
    ok(desk.write("a/f", "one\n").await);
    assert_eq!(trips(), 2);
    ok(desk.read("a/f").await);
    assert_eq!(trips(), 1);
    fails(desk.replace("a/f", "six", "ten").await, "not in the file");
    assert_eq!(trips(), 1);
    ok(desk.patch(&["*** Update File: a/f", "*** Move to: g", "-one", "+two", "*** Add File: h", "+x"]).await);
    assert_eq!(trips(), 2);
    desk.finish().await;
}

#[tokio::test]
async fn of_a_huge_log_only_the_page_is_fetched_and_an_edit_is_refused() {
    let (desk, wire) = wired().await;
    desk.shell("{ seq 2000000; head -c 8000000 /dev/zero | tr '\\0' x; printf '\\r\\ncafé'; } > log").await;
    let page =
        async |offset: usize| ok(desk.call("read_file", json!({"path": "log", "offset": offset, "limit": 2})).await);
    let middle = page(1_500_000).await;
    assert_eq!(middle["content"], "1500000|1500000\n1500001|1500001");
    assert_eq!([&middle["total_lines"], &middle["next_offset"]], [2_000_002, 1_500_002]);
    let end = page(2_000_001).await;
    assert_eq!(end["content"], format!("2000001|{}… [line truncated]\n2000002|café", "x".repeat(2000)));
    assert_eq!(end["truncated"], false);
    fails(desk.replace("log", "café", "tea").await, "limit of 16 MiB");
    fails(desk.write("log", "").await, "limit of 16 MiB");
    assert!(wire.bytes_received.load(SeqCst) < 1 << 20);
    desk.finish().await;
}

#[tokio::test]
async fn a_connection_that_drops_in_mid_write_changes_nothing() {
    let (desk, wire) = wired().await;
    desk.shell("echo old | tee f > linked; ln linked twin").await;
    let before = desk.tree().await;
    wire.cuts_input.store(true, SeqCst);
    for path in ["f", "linked", "new/f"] {
        fails(desk.write(path, "new content\n").await, "did not arrive whole");
    }
    fails(desk.patch(&["*** Update File: f", "-old", "+a", "*** Add File: g", "+longer"]).await, "nothing was changed");
    assert_eq!(desk.tree().await, before);
    desk.finish().await;
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_not_repeated_and_others_must_read_again() {
    let (desk, wire) = wired().await;
    ok(desk.write("f", "a\n").await);
    wire.loses_answer.store(true, SeqCst);
    fails(desk.replace_as("second", "f", "a", "aa").await, "Read the files to see what they hold");
    wire.loses_answer.store(false, SeqCst);
    fails(desk.replace("f", "aa", "b").await, "agent second");
    assert_eq!(desk.bytes("f").await, b"aa\n");
    desk.finish().await;
}

/// The disk is 256 KiB of tmpfs, in a mount namespace that ends with the test.
#[test]
fn a_full_disk_leaves_the_old_content_whole() {
    let scratch = Scratch::new().unwrap();
    let on_small_disk = |script: &str| {
        let script = format!("mount -t tmpfs -o size=256k none \"$PWD\" && cd \"$PWD\" && {{ {script}; }}");
        scratch.command("unshare").args(["-rm", "sh", "-c", &script, binary!()]).output()
    };
    if !on_small_disk("true").is_ok_and(|output| output.status.success()) {
        return skip_or_fail("`unshare -rm` cannot mount a tmpfs here");
    }
    // The last size fits beside the file, so the disk fills only while a linked file is rewritten in place.
    for (link, size) in [("true", 300_000), ("head -c 200000 /dev/zero > twin", 90_000), ("ln f twin", 200_000)] {
        let arguments = json!({"path": "f", "content": "x".repeat(size)});
        std::fs::write(scratch.home().join("arguments"), arguments.to_string()).unwrap();
        let call = r#""$0" call write_file - < "$TOOLYARD_HOME/arguments""#;
        let output = on_small_disk(&format!("echo old > f; {link}; {call}; rm -f twin; ls -A >&2; cat f >&2")).unwrap();
        fails(fails(serde_json::from_slice(&output.stdout).unwrap(), "nothing was changed"), "No space left");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "f\nold\n");
    }
}

const PATCH_OF_TWO_FILES: &str = "*** Update File: a\n-old\n+new\n*** Update File: b\n-old\n+new";

/// Starts a patch whose commit has begun, and waits for the returned lock on its folder.
async fn commit_kept_waiting(desk: &Desk, wire: &Wire) -> (JoinHandle<Value>, File) {
    desk.shell("echo old | tee a > b").await;
    let lock = File::open(&desk.folder).unwrap();
    lock.lock().unwrap();
    let context = desk.runtime.context();
    let call = tokio::spawn(async move { context.invoke("patch", json!({"patch": PATCH_OF_TWO_FILES})).await.value });
    eventually("the commit starts", async || wire.commit_has_started.load(SeqCst)).await;
    (call, lock)
}

/// Returns the content of every file in a local folder, hidden ones too.
fn contents(folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    entries.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap_or_default()).collect()
}

#[tokio::test]
async fn a_shutdown_waits_for_a_commit_that_has_begun() {
    let (desk, wire) = wired().await;
    let (call, lock) = commit_kept_waiting(&desk, &wire).await;
    // The runtime would first give the call some time to answer, and so hide a pool that does not wait.
    let pool: Pool = desk.runtime.host().require().unwrap();
    let mut shutdown = pin!(pool.shutdown());
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut shutdown).await.is_err());
    drop(lock);
    in_time("the shutdown", shutdown).await;
    assert_eq!(contents(&desk.folder), ["new\n"; 2]);
    ok(in_time("the call", call).await.unwrap());
    std::fs::remove_dir_all(&desk.folder).unwrap();
}

#[tokio::test]
async fn a_commit_finishes_when_its_caller_has_gone() {
    let (desk, wire) = wired().await;
    let (call, lock) = commit_kept_waiting(&desk, &wire).await;
    call.abort();
    assert!(call.await.is_err());
    drop(lock);
    eventually("both files change", async || contents(&desk.folder) == ["new\n"; 2]).await;
    desk.finish().await;
}
