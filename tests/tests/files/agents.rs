//! Several agents at one file.

use futures_util::future::join_all;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use toolyard::registry::Agent;
use toolyard_tests::Scratch;

use crate::{Desk, fails, ok};

impl Desk {
    pub(crate) async fn replace_as(&self, agent: &str, name: &str, old: &str, new: &str) -> Value {
        let arguments = json!({"path": format!("{}/{name}", self.folder), "old_string": old, "new_string": new});
        self.runtime.context().with_agent(Agent::default().child(agent)).invoke("patch", arguments).await.value
    }
}

#[tokio::test]
async fn another_agents_write_must_be_read_first_even_after_a_partial_read() {
    let desk = Desk::new().await;
    desk.shell("printf 'a\\nb\\n' > f; ln -s f link").await;
    ok(desk.call("read_file", json!({"path": "f", "limit": 1})).await);
    ok(desk.replace_as("second", "link", "b", "B").await);
    for result in [
        desk.write("f", "x").await,
        desk.replace("f", "a", "A").await,
        desk.patch(&["*** Update File: f", "-a", "+A"]).await,
        desk.patch(&["*** Delete File: f"]).await,
    ] {
        fails(fails(result, "written by agent second"), "Read it again");
    }
    ok(desk.read("f").await);
    ok(desk.replace("f", "a", "A").await);
    assert_eq!(desk.bytes("f").await, b"A\nB\n");
    desk.finish().await;
}

#[tokio::test]
async fn write_file_compares_content_and_not_times() {
    let desk = Desk::new().await;
    desk.shell("echo one > f").await;
    ok(desk.read("f").await);
    desk.shell("touch -t 200101010000 f").await;
    ok(desk.write("f", "two\n").await);
    ok(desk.replace("f", "two", "six").await);
    ok(desk.write("f", "ten\n").await);
    desk.shell("touch -r f time; echo tan > f; touch -r time f").await;
    fails(desk.write("f", "x").await, "has changed since you last read it");
    // A patch proves its own place, but shows nothing of the other change.
    ok(desk.replace("f", "t", "m").await);
    fails(desk.write("f", "x").await, "has changed since you last read it");
    assert_eq!(desk.bytes("f").await, b"man\n");
    desk.finish().await;
}

#[tokio::test]
async fn replacing_a_file_seen_only_in_part_brings_a_warning() {
    let desk = Desk::new().await;
    desk.shell("seq 600 > f").await;
    ok(desk.read("f").await);
    assert!(ok(desk.write("f", "x").await)["_warning"].is_string());
    assert!(ok(desk.write("f", "y").await)["_warning"].is_null());
    desk.finish().await;
}

#[tokio::test]
async fn the_guard_can_be_turned_off() {
    let desk = Desk::local(Scratch::new().unwrap().with_variable("TOOLYARD_DISABLE_FILE_STATE_GUARD", 1)).await;
    ok(desk.write("f", "a").await);
    ok(desk.replace_as("second", "f", "a", "b").await);
    ok(desk.write("f", "c").await);
    desk.finish().await;
}

#[tokio::test]
async fn two_runtimes_lose_no_update() {
    let first = Desk::local(Scratch::new().unwrap()).await;
    let mut second = Desk::local(Scratch::new().unwrap()).await;
    first.shell("seq -f '<%g>' 0 7 > f").await;
    let own_folder = std::mem::replace(&mut second.folder, first.folder.clone());
    let edit = async |n: usize| [&first, &second][n % 2].replace_as("a", "f", &format!("<{n}>"), &format!("{n}")).await;
    join_all((0..8).map(edit)).await.into_iter().for_each(|result| _ = ok(result));
    assert_eq!(first.bytes("f").await, b"0\n1\n2\n3\n4\n5\n6\n7\n");
    second.folder = own_folder;
    first.finish().await;
    second.finish().await;
}

/// Each editor changes a line of its own, through one of the file's names.
async fn edit_at_once(editors: &[(u8, usize)], hard_link: bool) {
    let desk = Desk::new().await;
    let third = if hard_link { "ln f third" } else { "ln -s link third" };
    desk.shell(&format!("printf '<%d>\\n' $(seq {}) > f; ln -s f link; {third}", editors.len())).await;
    let edit = async |(line, (agent, name)): (usize, &(u8, usize))| {
        let name = ["f", "link", "third"][*name];
        ok(desk.replace_as(&format!("agent-{agent}"), name, &format!("<{line}>"), &line.to_string()).await)
    };
    join_all((1..).zip(editors).map(edit)).await;
    assert_eq!(desk.shell("cat third").await, desk.shell(&format!("seq {}", editors.len())).await);
    assert_eq!(desk.shell("ls -A").await, "f\nlink\nthird");
    desk.finish().await;
}

proptest! {
    #![proptest_config(Config { cases: 6, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 8, ..Config::default() })]

    #[test]
    fn concurrent_editors_lose_no_update(editors in prop::collection::vec((0..4_u8, 0..3_usize), 2..12), hard_link: bool) {
        tokio::runtime::Runtime::new().unwrap().block_on(edit_at_once(&editors, hard_link));
    }
}
