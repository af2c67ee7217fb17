//! `toolyard cp`. The local backend's sandbox is this machine, so both sides can be looked at.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use toolyard_tests::{binary, eventually_blocking};

use crate::{run, scratch};

#[test]
fn a_copy_is_named_as_docker_cp_would_name_it() {
    for (arguments, expected) in [
        (&["file", ":renamed"][..], "renamed"),
        (&["file", "sandbox:there"], "there/file"),
        (&["file", ":new/"], "new/file"),
        (&["folder", ":new"], "new/inner"),
        (&["-r", "folder", "local:there"], "there/folder/inner"),
        (&["folder/.", ":there"], "there/inner"),
        (&["file", "folder", ":new"], "new/folder/inner"),
        (&["./a:b", ":there"], "there/a:b"),
        (&[":file", "renamed"], "renamed"),
        (&[":file", "new/"], "new/file"),
        (&[":folder", "new/"], "new/inner"),
        (&["-rp", ":folder", "there"], "there/folder/inner"),
        (&[":folder/.", "there"], "there/inner"),
    ] {
        let scratch = scratch();
        let work = scratch.work();
        for folder in ["folder", "there"] {
            fs::create_dir(work.join(folder)).unwrap();
        }
        for file in ["file", "folder/inner", "a:b"] {
            fs::write(work.join(file), b"\xff\0").unwrap();
        }
        let ran = run(&scratch, &[&["cp"], arguments].concat());
        assert!(ran.code == Some(0) && ran.stderr.starts_with("Copied "), "{arguments:?}: {}", ran.stderr);
        assert_eq!(fs::read(work.join(expected)).ok().as_deref(), Some(&b"\xff\0"[..]), "{arguments:?}");
    }
}

#[test]
fn a_mistake_is_named_and_copies_nothing() {
    let scratch = scratch();
    for (arguments, code, part) in [
        (["a", "b"], 2, "one side"),
        ([":a", ":b"], 2, "one side"),
        (["a", "elsewhere:b"], 2, "`elsewhere:`"),
        (["a", ":b"], 1, "No such file"),
        ([":a", "b"], 1, "No such file"),
    ] {
        let ran = run(&scratch, &[&["cp"][..], &arguments].concat());
        assert!(ran.code == Some(code) && ran.stderr.contains(part), "{arguments:?}: {:?} {}", ran.code, ran.stderr);
    }
    assert!(!scratch.work().join("b").exists());
}

#[test]
fn an_upload_that_is_killed_leaves_nothing() {
    let scratch = scratch();
    let target = scratch.work().join("there");
    fs::create_dir(&target).unwrap();
    let mut copying =
        scratch.command(binary!()).args(["cp", "-q", "-", ":there"]).stdin(Stdio::piped()).spawn().unwrap();
    // The pipe holds far less than the excess over one piece, so that piece has been sent when this write returns.
    copying.stdin.as_mut().unwrap().write_all(&vec![0; 6_000_000]).unwrap();
    let entries = || fs::read_dir(&target).unwrap().count();
    assert_eq!(entries(), 1);
    copying.kill().unwrap();
    copying.wait().unwrap();
    eventually_blocking("the staged piece to be removed", || (entries() == 0).then_some(()));
}

#[test]
fn a_download_that_is_killed_leaves_nothing_beyond_the_next_one() {
    let scratch = scratch();
    let work = scratch.work().canonicalize().unwrap();
    for folder in ["large", "small", "there"] {
        fs::create_dir(work.join(folder)).unwrap();
    }
    // The file is sparse, and so long that its download is still under way when it is killed.
    fs::File::create(work.join("large/file")).unwrap().set_len(20 << 30).unwrap();
    for source in [":large/file", ":large"] {
        let mut copying = scratch.command(binary!()).args(["cp", "-q", source, "there"]).spawn().unwrap();
        eventually_blocking("the download to begin", || {
            let mut descriptors = fs::read_dir(format!("/proc/{}/fd", copying.id())).ok()?.flatten();
            descriptors
                .find(|open| fs::read_link(open.path()).is_ok_and(|path| path.parent() == Some(&work.join("there"))))
        });
        copying.kill().unwrap();
        copying.wait().unwrap();
    }
    assert_eq!(run(&scratch, &["cp", ":small", "there"]).code, Some(0));
    let left: Vec<_> = fs::read_dir(work.join("there")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["small"]);
}
