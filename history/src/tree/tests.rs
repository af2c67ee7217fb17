use std::os::unix::fs::symlink;

use super::*;

fn project(files: &[(&str, &str)]) -> (tempfile::TempDir, Tree) {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let root = folder.path().canonicalize().unwrap();
    let mut tree = Tree::new(root.clone(), root.join("state"));
    assert_eq!(tree.changes(), Changes::Everything);
    tree.list(Path::new("")).unwrap();
    (folder, tree)
}

fn paths(names: &[&str]) -> Changes {
    Changes::Paths(names.iter().map(PathBuf::from).collect())
}

#[test]
fn a_write_that_has_returned_is_among_the_changes() {
    let (folder, mut tree) = project(&[("a", "")]);
    for round in 0..200 {
        fs::write(folder.path().join("a"), round.to_string()).unwrap();
        assert_eq!(tree.changes(), paths(&["a"]));
        assert_eq!(tree.changes(), Changes::none());
    }
}

#[test]
fn an_overflow_of_the_kernels_queue_asks_for_a_scan() {
    let (folder, mut tree) = project(&[]);
    let capacity: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    // The kernel merges equal reports that follow each other, so two files take turns.
    let mut files = ["a", "b"].map(|name| File::create(folder.path().join(name)).unwrap());
    for number in 0..=capacity {
        io::Write::write_all(&mut files[number % 2], b"x").unwrap();
    }
    assert_eq!(tree.changes(), Changes::Everything);
}

#[test]
fn the_nearest_rule_decides_and_a_changed_rule_is_read_again() {
    let (folder, mut tree) = project(&[(".gitignore", "*.log\r\nbuild/\r\n"), ("sub/.gitignore", "!kept.log\n")]);
    tree.list(Path::new("sub")).unwrap();
    let asked = ["a.log", "sub/a.log", "sub/kept.log", "build/a", "build", "sub/.git/config", "state/a"];
    assert_eq!(asked.map(|path| tree.is_ignored(Path::new(path), false)), [true, true, false, true, false, true, true]);

    fs::write(folder.path().join("sub/.gitignore"), "").unwrap();
    assert_eq!(tree.changes(), paths(&["sub", "sub/.gitignore"]));
    assert!(tree.is_ignored(Path::new("sub/kept.log"), false));
}

#[test]
fn nothing_is_read_through_a_link_or_above_the_project() {
    let (folder, mut tree) = project(&[("real/a", "text")]);
    symlink("real", folder.path().join("link")).unwrap();
    symlink("real/a", folder.path().join("file-link")).unwrap();
    assert!(tree.open(Path::new("real/a")).is_ok());
    assert_eq!(tree.look(Path::new("link/a")).unwrap(), None);
    for path in ["link/a", "file-link", "../a"] {
        assert!(tree.open(Path::new(path)).is_err(), "{path}");
    }
}
