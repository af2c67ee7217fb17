//! The commit and repair scripts under faults, run by bash itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use tempfile::TempDir;

use super::records::parse_records;
use super::scripts::{CommitScript, LOCK_PATIENCE, StdinCost, repair_script};
use super::step::Step;
use crate::remote::snapshot::folder_of;

const ID: &str = "0123456789abcdef";
const OLD: &[u8] = b"old\n";
/// More than a pipe holds, and more than bash stores by itself.
const LONG: &[u8] = &[b'n'; 300_000];
/// Stands in for BusyBox's `flock`, which has no `-w`.
const FLOCK_WITHOUT_WAIT: &str = r#"flock() { [[ $1 != -w ]] && command flock "$@"; }"#;
const NO_FLOCK: &str = "flock() { return 127; }";

/// A folder that commits are made in.
struct Project {
    folder: TempDir,
    /// Bash that runs before each script, to put a fault in the way.
    prelude: String,
    lock_patience: Duration,
}

impl Project {
    fn new(prelude: &str) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), prelude: prelude.into(), lock_patience: LOCK_PATIENCE }
    }

    fn root(&self) -> &str {
        self.folder.path().to_str().unwrap()
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root())
    }

    /// Makes a file with the old content, and returns its path.
    fn old_file(&self, name: &str) -> String {
        let path = self.path(name);
        fs::create_dir_all(folder_of(&path)).unwrap();
        fs::write(&path, OLD).unwrap();
        path
    }

    /// Makes a file, and the step that replaces it. A file that is said to have two links is rewritten in place.
    fn replacement(&self, name: &str, links: u64) -> Step {
        let path = self.old_file(name);
        Step::Replace { scratch_folder: folder_of(&path).into(), path, old: OLD.into(), new: LONG.into(), links }
    }

    /// Makes files in two folders, and steps of every kind that depend on each other.
    fn steps_of_every_kind(&self) -> Vec<Step> {
        vec![
            self.replacement("a", 1),
            self.replacement("sub/b", 2),
            Step::Remove { path: self.old_file("c"), old: Some(OLD.into()) },
            Step::Rename { from: self.path("a"), to: self.path("c") },
            Step::Create { path: self.path("a"), new: Bytes::new() },
            Step::Rename { from: self.path("sub/b"), to: self.path("d") },
        ]
    }

    /// Starts a commit, and returns it with the input that it waits for.
    fn start(&self, steps: &[Step]) -> (Child, Bytes) {
        let lock_patience = self.lock_patience;
        let script = CommitScript { id: ID, steps, temp_dir: self.root(), lock_patience, stdin_cost: StdinCost::Free };
        let (source, stdin) = script.build();
        (bash(&format!("{}\n{source}", self.prelude)), stdin.unwrap_or_default())
    }

    /// Runs a commit, and returns its verdict.
    fn commit(&self, steps: &[Step]) -> String {
        let (child, input) = self.start(steps);
        words(child, &input).pop().unwrap_or_default()
    }

    /// Repairs from one folder as a new toolyard would, knowing nothing of the commit.
    fn repair(&self, prelude: &str, folder: &str) -> Vec<String> {
        let script = repair_script(&BTreeSet::from([folder.to_owned()]), self.root(), self.lock_patience);
        words(bash(&format!("{prelude}\n{script}")), b"")
    }

    /// Returns every file with its content, and every empty folder with a slash after its name.
    fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        add_to_tree(&mut tree, self.folder.path(), "");
        tree
    }
}

type Tree = BTreeMap<String, Vec<u8>>;

fn add_to_tree(tree: &mut Tree, folder: &Path, prefix: &str) {
    let entries: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
    if entries.is_empty() {
        tree.insert(prefix.to_owned(), Vec::new());
    }
    for entry in entries {
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            add_to_tree(tree, &entry.path(), &format!("{name}/"));
        } else {
            tree.insert(name, fs::read(entry.path()).unwrap());
        }
    }
}

fn tree_of(files: &[(&str, &[u8])]) -> Tree {
    files.iter().map(|(name, content)| (name.to_string(), content.to_vec())).collect()
}

fn after_steps_of_every_kind() -> Tree {
    tree_of(&[("a", b""), ("c", LONG), ("d", LONG), ("sub/", b"")])
}

/// Compares two trees, without printing long contents if they differ.
#[track_caller]
fn assert_tree(project: &Project, wanted: &Tree) {
    let tree = project.tree();
    let sizes: Vec<_> = tree.iter().map(|(name, content)| (name, content.len())).collect();
    assert!(tree == *wanted, "found {sizes:?} after {}", project.prelude);
}

fn bash(source: &str) -> Child {
    let mut bash = Command::new("bash");
    bash.args(["-c", source]).env("LC_ALL", "C");
    bash.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

/// Gives a script its input, and returns the word of each record that it prints.
fn words(mut child: Child, input: &[u8]) -> Vec<String> {
    _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    parse_records(&output.stdout).into_iter().map(|record| record.word).collect()
}

/// Returns a prelude with which a script kills itself just before the `point`th of its commands that change a file.
/// A repair works in a subshell, so `level` says which shell is meant.
fn kill_at(point: usize, level: usize) -> String {
    let tick = format!("tick() {{ ((BASH_SUBSHELL != {level} || ++ticks != {point})) || kill -9 $BASHPID; }}\n");
    let wrap = |name| format!("{name}() {{ tick; command {name} \"$@\"; }}\n");
    tick + &["mv", "ln", "dd", "rm", "cat", "printf"].map(wrap).concat()
}

#[test]
fn input_cut_short_by_a_dropped_connection_changes_nothing() {
    for links in [1, 2] {
        let project = Project::new("");
        let (child, input) = project.start(&[project.replacement("f", links)]);
        assert_eq!(words(child, &input[..100_000]), ["incomplete"]);
        assert_tree(&project, &tree_of(&[("f", OLD)]));
    }
}

#[test]
fn a_kill_in_mid_write_leaves_the_old_content() {
    for links in [1, 2] {
        let project = Project::new("");
        let (mut child, input) = project.start(&[project.replacement("f", links)]);
        // This is more than a pipe holds, so writing has begun when it returns.
        child.stdin.as_mut().unwrap().write_all(&input[..200_000]).unwrap();
        child.kill().unwrap();
        assert!(words(child, &input[200_000..]).is_empty());
        assert_eq!(fs::read(project.path("f")).unwrap(), OLD);
        assert!(project.repair("", project.root()).is_empty());
        assert_tree(&project, &tree_of(&[("f", OLD)]));
    }
}

#[test]
fn a_write_that_finds_no_room_changes_nothing() {
    let project = Project::new("ulimit -c 0 -f 64");
    assert_eq!(project.commit(&[project.replacement("f", 1)]), "failed");
    assert_tree(&project, &tree_of(&[("f", OLD)]));
}

#[test]
fn a_file_that_changed_since_it_was_read_is_left_alone() {
    let project = Project::new("");
    let step = project.replacement("f", 1);
    fs::write(project.path("f"), "odd\n").unwrap();
    assert_eq!(project.commit(&[step]), "changed");
    assert_tree(&project, &tree_of(&[("f", b"odd\n")]));
}

#[test]
fn a_failure_in_the_last_step_undoes_every_kind_of_step() {
    let project = Project::new("");
    let mut steps = project.steps_of_every_kind();
    steps.push(Step::Create { path: project.path("new/deep/e"), new: OLD.into() });
    steps.push(Step::Rename { from: project.path("absent"), to: project.path("f") });
    let before = project.tree();
    assert_eq!(project.commit(&steps), "failed");
    assert_tree(&project, &before);
}

#[test]
fn without_gnu_cp_the_mode_survives_all_the_same() {
    let project = Project::new(r#"cp() { [[ $1 != --* ]] && command cp "$@"; }"#);
    let step = project.replacement("f", 1);
    fs::set_permissions(project.path("f"), fs::Permissions::from_mode(0o751)).unwrap();
    assert_eq!(project.commit(&[step]), "done");
    assert_tree(&project, &tree_of(&[("f", LONG)]));
    assert_eq!(fs::metadata(project.path("f")).unwrap().permissions().mode() & 0o777, 0o751);
}

#[test]
fn a_kill_at_any_point_is_undone_unless_every_step_was_made() {
    let mut findings = BTreeSet::new();
    for point in 1.. {
        let project = Project::new(&kill_at(point, 0));
        let steps = project.steps_of_every_kind();
        let before = project.tree();
        if project.commit(&steps) == "done" {
            break;
        }
        // The commit is found from either of its folders.
        let mut found = project.repair("", &project.path("sub"));
        found.extend(project.repair("", project.root()));
        let had_happened = found == ["finished"] || findings.contains("finished");
        assert_tree(&project, &if had_happened { after_steps_of_every_kind() } else { before });
        findings.extend(found);
    }
    assert_eq!(Vec::from_iter(findings), ["finished", "undone"]);
}

/// Makes a commit that is killed when it has made every step, just before it would have become final.
fn killed_before_final() -> (Project, Tree) {
    let project = Project::new(r#"printf() { [[ $2 != final ]] || kill -9 $$; command printf "$@"; }"#);
    let steps = project.steps_of_every_kind();
    let before = project.tree();
    assert_eq!(project.commit(&steps), "");
    (project, before)
}

#[test]
fn a_repair_that_is_killed_at_any_point_is_finished_by_the_next() {
    for point in 1.. {
        let (project, before) = killed_before_final();
        let was_spared = project.repair(&kill_at(point, 1), project.root()) == ["undone"];
        project.repair("", project.root());
        assert_tree(&project, &before);
        if was_spared {
            assert!(point > 10, "only {point} points were tried");
            break;
        }
    }
}

#[test]
fn a_repair_spares_what_somebody_has_written_since() {
    let (project, _) = killed_before_final();
    fs::write(project.path("d"), "somebody's work").unwrap();
    assert_eq!(project.repair("", project.root()), ["left", "undone"]);
    let kept = format!("sub/.toolyard-{ID}-1.kept");
    assert_tree(&project, &tree_of(&[("a", OLD), ("c", OLD), ("sub/b", b"somebody's work"), (&kept, OLD)]));
}

#[test]
fn no_commit_starts_beside_the_journal_of_a_dead_one() {
    let (mut project, _) = killed_before_final();
    project.prelude.clear();
    let step = Step::Create { path: project.path("sub/new"), new: OLD.into() };
    assert_eq!(project.commit(&[step]), "abandoned");
    assert!(!Path::new(&project.path("sub/new")).exists());
}

/// Lays out the files that the sample's commit left: it had replaced `a` and removed `b`, and not yet made `c`.
fn project_with_journal(journal: impl FnOnce(&str) -> String) -> Project {
    let project = Project::new("");
    fs::write(project.path(&format!(".toolyard-{ID}.journal")), journal(project.root())).unwrap();
    project.old_file(&format!(".toolyard-{ID}-0.old"));
    project.old_file(&format!(".toolyard-{ID}-1.old"));
    fs::write(project.path(&format!(".toolyard-{ID}-2.new")), "new\n").unwrap();
    fs::write(project.path("a"), "new\n").unwrap();
    project
}

const SAMPLE: &str = include_str!("journal-v1.sample");

#[test]
fn a_journal_of_version_1_is_undone() {
    let project = project_with_journal(|root| SAMPLE.replace("/project", root));
    assert_eq!(project.repair("", project.root()), ["undone"]);
    assert_tree(&project, &tree_of(&[("a", OLD), ("b", OLD)]));
}

#[test]
fn a_journal_of_another_version_or_from_another_folder_is_not_acted_on() {
    let newer = project_with_journal(|root| SAMPLE.replace("/project", root).replacen('1', "2", 1));
    let copied = project_with_journal(|root| SAMPLE.replace("/project", &format!("{root}/elsewhere")));
    for project in [newer, copied] {
        let before = project.tree();
        assert_eq!(project.repair("", project.root()), ["stuck"]);
        assert_tree(&project, &before);
    }
}

#[test]
fn a_linked_file_torn_by_a_kill_is_restored() {
    // The first `cat` into the file itself writes two bytes, and then the script dies.
    let project = Project::new(r#"cat() { [ /dev/stdout -ef "$path" ] || exec cat; head -c 2; kill -9 $$; }"#);
    assert_eq!(project.commit(&[project.replacement("f", 2)]), "");
    assert_eq!(fs::read(project.path("f")).unwrap(), b"nnd\n");
    assert_eq!(project.repair("", project.root()), ["undone"]);
    assert_tree(&project, &tree_of(&[("f", OLD)]));
}

#[test]
fn a_file_that_cannot_be_renamed_over_is_rewritten_in_place() {
    let project = Project::new("mv() { false; }");
    assert_eq!(project.commit(&[project.replacement("f", 1)]), "done");
    assert_tree(&project, &tree_of(&[("f", LONG)]));
}

#[test]
fn a_signal_before_the_rename_changes_nothing_and_leaves_nothing() {
    for links in [1, 2] {
        let project = Project::new("flock() { kill $$; }");
        assert_eq!(project.commit(&[project.replacement("f", links)]), "interrupted");
        assert_tree(&project, &tree_of(&[("f", OLD)]));
    }
}

#[test]
fn a_lock_that_cannot_be_had_is_a_refusal() {
    for prelude in ["", FLOCK_WITHOUT_WAIT] {
        let project = Project { lock_patience: Duration::ZERO, ..Project::new(prelude) };
        let steps = [project.replacement("f", 1)];
        let holder = File::open(project.root()).unwrap();
        holder.lock().unwrap();
        assert_eq!(project.commit(&steps), "busy");
        assert_eq!(project.repair(prelude, project.root()), ["busy"]);
        assert_tree(&project, &tree_of(&[("f", OLD)]));
        holder.unlock().unwrap();
        assert_eq!(project.commit(&steps), "done");
    }
}

#[test]
fn without_flock_a_lock_file_keeps_others_out_until_its_holder_is_dead() {
    let project = Project { lock_patience: Duration::ZERO, ..Project::new(NO_FLOCK) };
    let steps = [project.replacement("f", 1)];
    let mut holder = bash(&format!(r#"echo "$$ $HOSTNAME" > '{}'; echo; read -r"#, project.path(".toolyard-lock")));
    std::io::Read::read_exact(holder.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    assert_eq!(project.commit(&steps), "busy");
    words(holder, b"\n");
    assert_eq!(project.commit(&steps), "done");
    assert_tree(&project, &tree_of(&[("f", LONG)]));
}

#[test]
fn a_commit_and_its_repair_need_no_more_than_busybox() {
    let found = bash("command -v busybox").wait_with_output().unwrap();
    if !found.status.success() {
        assert!(std::env::var_os("TOOLYARD_TEST_STRICT").is_none(), "busybox is not installed");
        // The test harness would hide what `eprintln!` prints.
        writeln!(std::io::stderr(), "skipped: busybox is not installed").unwrap();
        return;
    }
    let busybox = String::from_utf8(found.stdout).unwrap();
    let programs = tempfile::tempdir().unwrap();
    assert!(Command::new(busybox.trim()).args(["--install", "-s"]).arg(programs.path()).status().unwrap().success());
    // Debian builds BusyBox without cksum, so that one program is the system's.
    let borrow_cksum = format!(r#"ln -s "$(command -v cksum)" '{}'"#, programs.path().display());
    words(bash(&borrow_cksum), b"");
    let only_busybox = format!("PATH='{}'", programs.path().display());

    let project = Project::new(&only_busybox);
    assert_eq!(project.commit(&project.steps_of_every_kind()), "done");
    assert_tree(&project, &after_steps_of_every_kind());
    assert_eq!(project.commit(&[project.replacement("a", 1)]), "done");
    assert_eq!(fs::read(project.path("a")).unwrap(), LONG);

    let (project, before) = killed_before_final();
    assert_eq!(project.repair(&only_busybox, project.root()), ["undone"]);
    assert_tree(&project, &before);
}
