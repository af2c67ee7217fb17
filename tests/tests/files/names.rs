//! Names that only look the same.

use crate::{Desk, fails, ok};

const COMPOSED: &str = "r\u{e9}sum\u{e9}";
const DECOMPOSED: &str = "re\u{301}sume\u{301}";

#[tokio::test]
async fn every_tool_reaches_the_one_file_whose_name_looks_the_same() {
    let desk = Desk::new().await;
    for (stored, typed) in [(DECOMPOSED, COMPOSED), (COMPOSED, DECOMPOSED), ("9.15\u{202f}PM", "9.15 PM")] {
        desk.put(stored, "a\n").await;
        let page = ok(desk.read(typed).await);
        assert_eq!(page["content"], "1|a");
        assert!(page["_warning"].as_str().unwrap().contains(stored), "{page}");
        ok(desk.write(typed, "b\n").await);
        ok(desk.replace(typed, "b", "c").await);
        fails(desk.patch(&[&format!("*** Add File: {typed}"), "+d"]).await, "already exists");
        assert_eq!(desk.files_and_lines().await, format!("{stored}:c"));
        ok(desk.patch(&[&format!("*** Delete File: {typed}")]).await);
        assert_eq!(desk.shell("ls -A").await, "");
    }
    desk.finish().await;
}

#[tokio::test]
async fn a_write_makes_no_twin_folder() {
    let desk = Desk::new().await;
    desk.shell(&format!("mkdir -p '{DECOMPOSED}/my\u{a0}notes'")).await;
    ok(desk.write(&format!("{COMPOSED}/my notes/new/f"), "x\n").await);
    assert_eq!(desk.files_and_lines().await, format!("{DECOMPOSED}/my\u{a0}notes/new/f:x"));
    assert_eq!(desk.shell("find . -type d | wc -l").await, "4");

    let twins = [&format!("*** Add File: x/{COMPOSED}/a"), "+a", &format!("*** Add File: x/{DECOMPOSED}/b"), "+b"];
    fails(desk.patch(&twins).await, "look the same");
    desk.finish().await;
}

#[tokio::test]
async fn an_exact_name_wins_and_several_look_alikes_are_a_refusal() {
    let desk = Desk::new().await;
    desk.put("a\u{a0}b", "one").await;
    desk.put("a\u{202f}b", "two").await;
    assert_eq!(desk.read("a\u{202f}b").await["content"], "1|two");
    for result in [desk.read("a b").await, desk.write("a b", "x").await] {
        assert_eq!(fails(result, "look the same")["similar_files"].as_array().unwrap().len(), 2);
    }
    assert_eq!(desk.shell("ls | wc -l").await, "2");
    desk.finish().await;
}

#[tokio::test]
async fn a_file_can_be_moved_to_another_spelling_of_its_name() {
    let desk = Desk::new().await;
    desk.put("a\u{a0}b", "x\n").await;
    ok(desk.patch(&["*** Move File: a\u{a0}b -> a b"]).await);
    assert_eq!(desk.files_and_lines().await, "a b:x");
    desk.finish().await;
}

impl Desk {
    /// The name and the lines of each file. Unlike `tree`, it allows spaces in names.
    async fn files_and_lines(&self) -> String {
        self.shell("find . -type f -exec grep -H '' {} + | cut -c 3-").await
    }
}
