//! The commit script under faults, run by bash itself.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::*;

const OLD: &[u8] = b"the old content\n";

fn replacement(folder: &Path, name: &str, links: u64) -> Step {
    std::fs::write(folder.join(name), OLD).unwrap();
    let path = folder.join(name).to_str().unwrap().to_owned();
    Step::Replace { path, old: OLD.into(), new: vec![b'n'; 300_000].into(), links }
}

fn start(prelude: &str, steps: &[Step], folder: &Path) -> Child {
    bash(&format!("{prelude}\n{}", run(steps, folder).script()))
}

fn run<'a>(steps: &'a [Step], folder: &'a Path) -> Run<'a> {
    Run { steps, id: "test".into(), spare: folder.to_str().unwrap() }
}

fn bash(source: &str) -> Child {
    let mut bash = Command::new("bash");
    bash.args(["-c", source]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn verdict(mut child: Child, input: &[u8]) -> String {
    _ = child.stdin.take().unwrap().write_all(input);
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

fn listing(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut files: Vec<_> =
        entries.map(|x| (x.file_name().into_string().unwrap(), std::fs::read(x.path()).unwrap())).collect();
    files.sort();
    files
}

#[test]
fn input_cut_short_by_a_dropped_connection_changes_nothing() {
    for links in [1, 2] {
        let folder = tempfile::tempdir().unwrap();
        let child = start("", &[replacement(folder.path(), "f", links)], folder.path());
        assert_eq!(verdict(child, &[b'n'; 100_000]), "incomplete 0\n");
        assert_eq!(listing(folder.path()), [("f".into(), OLD.into())]);
    }
}

#[test]
fn a_kill_in_mid_write_leaves_the_old_content() {
    for links in [1, 2] {
        let folder = tempfile::tempdir().unwrap();
        let steps = [replacement(folder.path(), "f", links)];
        let mut child = start("", &steps, folder.path());
        // This is more than a pipe holds, so writing has begun when it returns.
        child.stdin.as_mut().unwrap().write_all(&[b'n'; 200_000]).unwrap();
        child.kill().unwrap();
        assert_eq!(verdict(child, &[b'n'; 100_000]), "");
        assert_eq!(std::fs::read(folder.path().join("f")).unwrap(), OLD);
        assert_eq!(verdict(bash(&run(&steps, folder.path()).recovery_script()), b""), "");
        assert_eq!(listing(folder.path()), [("f".into(), OLD.into())]);
    }
}

#[test]
fn a_write_that_finds_no_room_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let child = start("ulimit -c 0 -f 64", &[replacement(folder.path(), "f", 1)], folder.path());
    assert_eq!(verdict(child, &[b'n'; 300_000]), "failed 0\n");
    assert_eq!(listing(folder.path()), [("f".into(), OLD.into())]);
}

#[test]
fn a_file_that_changed_since_it_was_read_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let step = replacement(folder.path(), "f", 1);
    std::fs::write(folder.path().join("f"), b"the odd content\n").unwrap();
    assert_eq!(verdict(start("", &[step], folder.path()), &[b'n'; 300_000]), "changed 0\n");
    assert_eq!(listing(folder.path()), [("f".into(), b"the odd content\n".into())]);
}

#[test]
fn a_failure_in_the_last_step_undoes_every_kind_of_step() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let mut steps = vec![replacement(folder.path(), "renamed-over", 1), replacement(folder.path(), "in-place", 2)];
    ["removed", "moved"].iter().for_each(|name| std::fs::write(at(name), OLD).unwrap());
    steps.push(Step::Remove { path: at("removed"), old: Some(OLD.into()) });
    steps.push(Step::Rename { from: at("moved"), to: at("a/b/moved") });
    steps.push(Step::Create { path: at("c/empty"), new: Bytes::new() });
    steps.push(Step::Rename { from: at("absent"), to: at("d") });
    let before = listing(folder.path());
    assert!(verdict(start("", &steps, folder.path()), &[b'n'; 600_000]).ends_with("failed 5\n"));
    assert_eq!(listing(folder.path()), before);
}

#[test]
fn without_gnu_cp_the_mode_survives_all_the_same() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let (step, file) = (replacement(folder.path(), "f", 1), folder.path().join("f"));
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o751)).unwrap();
    let plain_cp = r#"cp() { [[ $1 != --* ]] && command cp "$@"; }"#;
    assert_eq!(verdict(start(plain_cp, &[step], folder.path()), &[b'n'; 300_000]), "done\n");
    assert_eq!(listing(folder.path()), [("f".into(), vec![b'n'; 300_000])]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o751);
}

/// The script kills itself just before or just after each of its commands that changes a file.
#[test]
fn a_kill_at_any_point_is_undone_unless_every_step_was_made() {
    let prelude = |point: usize| {
        let wrap = |name| format!("{name}() {{ tick; command {name} \"$@\" || return; tick; }}\n");
        format!("tick() {{ ((++ticks != {point})) || kill -9 $$; }}\n{}", ["mv", "ln", "dd", "rm"].map(wrap).concat())
    };
    // Six steps take seven such commands, and the eighth removes the journal.
    for point in 1..=16 {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
        let mut steps = vec![replacement(folder.path(), "a", 1), replacement(folder.path(), "b", 2)];
        std::fs::write(at("c"), "removed").unwrap();
        steps.push(Step::Remove { path: at("c"), old: None });
        steps.push(Step::Rename { from: at("a"), to: at("c") });
        steps.push(Step::Create { path: at("a"), new: Bytes::new() });
        steps.push(Step::Rename { from: at("b"), to: at("d") });
        let before = listing(folder.path());
        assert_eq!(verdict(start(&prelude(point), &steps, folder.path()), &[b'n'; 600_000]), "", "{point}");
        let answer = verdict(bash(&run(&steps, folder.path()).recovery_script()), b"");
        let new = || vec![b'n'; 300_000];
        let after = vec![("a".into(), Vec::new()), ("c".into(), new()), ("d".into(), new())];
        let wanted = if point < 16 { ("undone\n", before) } else { ("", after) };
        assert!((answer.as_str(), listing(folder.path())) == wanted, "{point}: {answer}");
    }
}

#[test]
fn a_linked_file_torn_by_a_kill_is_restored() {
    let folder = tempfile::tempdir().unwrap();
    let steps = [replacement(folder.path(), "f", 2)];
    assert_eq!(verdict(start("dd() { kill -9 $$; }", &steps, folder.path()), &[b'n'; 300_000]), "");
    assert_eq!(verdict(bash(&run(&steps, folder.path()).recovery_script()), b""), "undone\n");
    assert_eq!(listing(folder.path()), [("f".into(), OLD.into())]);
}

#[test]
fn a_file_that_cannot_be_renamed_over_is_rewritten_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let steps = [replacement(folder.path(), "f", 1)];
    assert_eq!(verdict(start("mv() { false; }", &steps, folder.path()), &[b'n'; 300_000]), "done\n");
    assert_eq!(listing(folder.path()), [("f".into(), vec![b'n'; 300_000])]);
}

#[test]
fn a_signal_before_the_rename_changes_nothing_and_leaves_nothing() {
    for links in [1, 2] {
        let folder = tempfile::tempdir().unwrap();
        let child = start("flock() { kill $$; }", &[replacement(folder.path(), "f", links)], folder.path());
        assert_eq!(verdict(child, &[b'n'; 300_000]), "interrupted 0\n");
        assert_eq!(listing(folder.path()), [("f".into(), OLD.into())]);
    }
}
