//! A copy that is lost, old or cut off never costs the host a file.

use std::fs;

use serde_json::json;

use super::elsewhere::{Agent, contents, person};
use crate::rig::Rig;

#[test]
fn a_lost_copy_is_made_anew_and_deletes_nothing() {
    let rig = Rig::local();
    rig.write("sub/f", "kept");
    let agent = Agent::start(&rig);
    let copy = agent.folder();
    fs::remove_dir_all(&copy).unwrap();
    let result = agent.call("terminal", json!({"command": "true"}));
    assert!(result["project_note"].as_str().unwrap().contains("made anew"), "{result}");
    assert_eq!(contents(&copy), contents(&rig.project()));
    drop(agent);

    // An empty sandbox, in which the starting folder has been made.
    fs::remove_dir_all(rig.beside("far home")).unwrap();
    fs::create_dir_all(&copy).unwrap();
    assert_eq!(Agent::start(&rig).shell("cat sub/f"), "kept");
    assert_eq!(rig.read("sub/f").as_deref(), Some("kept"));
}

#[test]
fn a_current_snapshot_is_used_and_an_older_one_is_set_aside() {
    let rig = Rig::local();
    rig.write(".gitignore", "cache\n");
    let restore = |name: &str| person(&rig.beside(""), &format!("rm -r 'far home'; cp -a {name} 'far home'"));
    Agent::start(&rig).shell("echo 1 >f; echo warm >cache");
    person(&rig.beside(""), "cp -a 'far home' snapshot");
    restore("snapshot");
    assert_eq!(Agent::start(&rig).shell("cat cache; echo 2 >f; echo new >g"), "warm");

    restore("snapshot");
    assert_eq!(Agent::start(&rig).shell("cat f g ../*.before-*/f"), "2\nnew\n1");
    assert_eq!(person(&rig.project(), "cat f g"), "2\nnew");
}

#[test]
fn a_copy_that_the_host_has_forgotten_is_set_aside() {
    let rig = Rig::local();
    let copy = Agent::start(&rig).folder();
    fs::write(copy.join("work"), "unsaved").unwrap();
    fs::remove_dir_all(rig.beside("home/mirror")).unwrap();
    assert_eq!(Agent::start(&rig).shell("ls; cat ../*.before-*/work"), "unsaved");
}

#[test]
fn changes_on_both_sides_while_toolyard_is_away_are_all_kept() {
    let rig = Rig::local();
    person(&rig.project(), "seq 9 >both; touch old1 old2");
    let copy = Agent::start(&rig).folder();
    person(&copy, "sed -i s/1/far/ both; rm old1; touch new1");
    person(&rig.project(), "sed -i s/9/near/ both; rm old2; touch new2");
    assert_eq!(Agent::start(&rig).shell("ls; sed -n '1p;9p' both"), "both\nnew1\nnew2\nfar\nnear");
    assert_eq!(contents(&copy), contents(&rig.project()));
}

#[test]
fn a_connection_that_is_cut_at_any_step_loses_nothing() {
    // Each of these programs runs in another step of an exchange. Its stand-in ends the channel once, and only that.
    for step in ["find", "cat", "tar", "mv"] {
        let rig = Rig::local();
        rig.write("near", "old");
        let trap = rig.beside("trap");
        let cut = format!(
            "BASH_FUNC_{step}%%=() {{ if [[ -n $own ]] && command rm '{}' 2>/dev/null; then kill -KILL $PPID $$; fi; command {step} \"$@\"; }}",
            trap.display()
        );
        let agent = Agent::start_through(&rig, vec!["env".into(), cut]);
        let copy = agent.folder();
        fs::write(copy.join("far"), "far").unwrap();
        rig.write("near", "near");
        fs::write(&trap, "").unwrap();
        agent.call("terminal", json!({"command": "true"}));
        assert!(!trap.exists(), "the channel was not cut at {step}");
        assert_eq!(agent.shell("cat far near"), "farnear", "cut at {step}");
        assert_eq!(contents(&copy), contents(&rig.project()), "cut at {step}");
    }
}
