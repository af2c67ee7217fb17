//! The far end cannot write outside the project, through a link, or without limit.

use std::fs;

use super::elsewhere::{Agent, contents, person};
use crate::rig::Rig;

#[test]
fn nothing_is_written_or_deleted_through_a_link() {
    let rig = Rig::local();
    person(&rig.beside(""), "mkdir outside; echo mine >outside/f");
    person(&rig.project(), "ln -s ../outside folder; ln -s ../outside/f file; mkdir real; touch real/f");
    let before = contents(&rig.beside("outside"));
    let agent = Agent::start(&rig);
    agent.shell("rm folder file; mkdir folder; echo 1 >folder/f; echo 2 >file; chmod 4755 file");
    assert_eq!(person(&rig.project(), "cat folder/f file; stat -c %a file"), "1\n2\n755");

    // The person puts a link in a folder's place while the agent works in that folder.
    let swap = format!("cd '{}'; rm -r real; ln -s ../outside real", rig.project().display());
    agent.shell(&format!("rm real/f; echo 3 >real/g; ({swap})"));
    assert_eq!(rig.read("real.agent/g").as_deref(), Some("3\n"));
    assert_eq!(contents(&rig.beside("outside")), before);
}

#[test]
fn toolyards_own_folder_inside_the_project_is_neither_sent_nor_written() {
    let mut rig = Rig::local();
    rig.set("TOOLYARD_HOME", rig.project().join("state").display());
    rig.write("state/config.toml", "");
    Agent::start(&rig).shell("mkdir state && echo 'wrong = 1' >state/config.toml");
    assert_eq!(rig.read("state/config.toml").as_deref(), Some(""));
}

#[test]
fn too_much_stays_in_the_sandbox_until_it_is_removed_and_edits_still_come_back() {
    let rig = Rig::local();
    person(&rig.project(), "touch edited moved");
    let agent = Agent::start(&rig);
    let note = agent.note_after("truncate -s 2G huge; echo 1 >edited; mv moved new");
    assert!(note.contains("NOT reaching") && note.contains("\"huge\""), "{note}");
    assert_eq!(person(&rig.project(), "ls; cat edited"), "edited\nmoved\n1");
    assert!(agent.note_after("true").contains("NOT reaching"));

    assert_eq!(agent.note_after("rm huge"), "");
    assert_eq!(fs::read_dir(rig.project()).unwrap().count(), 2);
    assert_eq!(person(&rig.project(), "ls"), "edited\nnew");
}
