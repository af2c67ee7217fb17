//! Files and folders, into the sandbox and back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tokio::io::AsyncReadExt;
use toolyard::environments::CancellationToken;
use toolyard::environments::exec::Command;
use toolyard::environments::transfer::{FileError, FileFault};
use toolyard_tests::eventually;

use crate::exact::{new_folder, noise, remove_folder, stdout_of};
use crate::rig::{Rig, pool};

/// More than one piece of an upload.
const LARGE: u32 = 4_500_000;

/// Lists everything under a folder with its mode, and with its bytes or its link.
fn contents(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let metadata = entry.metadata().unwrap();
        let name = PathBuf::from(entry.file_name());
        let mut bytes = Vec::new();
        if metadata.is_dir() {
            found.extend(contents(&entry.path()).into_iter().map(|(inner, about)| (name.join(inner), about)));
        } else if metadata.is_symlink() {
            bytes = fs::read_link(entry.path()).unwrap().as_os_str().as_bytes().to_vec();
        } else {
            bytes = fs::read(entry.path()).unwrap();
        }
        found.insert(name, (metadata.permissions().mode(), bytes));
    }
    found
}

fn make_awkward_folder(folder: &Path) {
    let set_mode = |name: &str, mode| fs::set_permissions(folder.join(name), PermissionsExt::from_mode(mode)).unwrap();
    for inner in ["empty", "sealed", "-n/it's \"a\"\nfolder"] {
        fs::create_dir_all(folder.join(inner)).unwrap();
    }
    fs::write(folder.join("large"), noise(LARGE)).unwrap();
    fs::write(folder.join(OsStr::from_bytes(b"caf\xe9")), b"\0\r\n").unwrap();
    for name in [".hidden", "run.sh", "sealed/inside", &"long".repeat(50)] {
        fs::write(folder.join(name), name).unwrap();
    }
    symlink("./run.sh", folder.join("near")).unwrap();
    symlink(format!("/nowhere//{}", "far/".repeat(40)), folder.join("dangling")).unwrap();
    set_mode("run.sh", 0o751);
    set_mode(".hidden", 0o400);
    set_mode("empty", 0o710);
    set_mode("sealed", 0o555);
}

pub(crate) async fn a_folder_makes_the_round_trip() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let folder = new_folder(&far).await;
    let copy = format!("{folder}/new parent/copy");
    let transfer = far.transfer();
    make_awkward_folder(&rig.path("sent"));
    transfer.upload(rig.path("sent"), &copy).await.unwrap();
    transfer.download(&copy, rig.path("back")).await.unwrap();
    assert!(contents(&rig.path("sent")) == contents(&rig.path("back")), "{:?}", contents(&rig.path("back")).keys());

    // A second transfer either way merges into what is there.
    rig.write("more/empty/added", "added");
    rig.write("more/run.sh", "replaced");
    transfer.upload(rig.path("more"), &copy).await.unwrap();
    rig.write("merged/empty/own", "own");
    transfer.download(&copy, rig.path("merged")).await.unwrap();
    let merged = contents(&rig.path("merged"));
    for (name, text) in [("empty/added", "added"), ("empty/own", "own"), ("run.sh", "replaced"), (".hidden", ".hidden")]
    {
        assert_eq!(merged[Path::new(name)].1, text.as_bytes());
    }
    assert_eq!(merged.len(), contents(&rig.path("sent")).len() + 2);

    transfer.upload(rig.path("sent/run.sh"), &format!("{folder}/single")).await.unwrap();
    transfer.write(&noise(LARGE)[..], &format!("{folder}/single")).await.unwrap();
    transfer.download(&format!("{folder}/single"), rig.path("files/single")).await.unwrap();
    assert!(contents(&rig.path("files")) == [("single".into(), (0o100_751, noise(LARGE)))].into());

    transfer.write(&b"through"[..], &format!("{copy}/near")).await.unwrap();
    assert_eq!(stdout_of(&far, Command::script("readlink near; cat run.sh").cwd(&copy)).await, "./run.sh\nthrough");
    remove_folder(&far, &folder).await;
    runtime.shutdown().await;
}

pub(crate) async fn each_fault_of_a_path_has_its_kind() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let folder = new_folder(&far).await;
    stdout_of(&far, Command::script("echo text >file; mkdir -p tree/clash; mkfifo pipe").cwd(&folder)).await;
    let at = |name: &str| format!("{folder}/{name}");
    let on_host = rig.write("tree/clash", "a file");
    let transfer = far.transfer();
    let write = async |name| transfer.write(&b"x"[..], &at(name)).await.unwrap_err();
    for (error, expected) in [
        (transfer.read(&at("missing")).await.unwrap_err(), FileFault::NotFound),
        (transfer.read(&at("tree")).await.unwrap_err(), FileFault::IsDirectory),
        (transfer.read(&at("file/inner")).await.unwrap_err(), FileFault::NotDirectory),
        (transfer.read(&at("pipe")).await.unwrap_err(), FileFault::Other),
        (transfer.read_archive(&at("file")).await.unwrap_err(), FileFault::NotDirectory),
        (transfer.clone().max_bytes(4).read(&at("file")).await.unwrap_err(), FileFault::TooLarge),
        (write("tree").await, FileFault::IsDirectory),
        (write("file/inner").await, FileFault::NotDirectory),
        (write("file/inner/deeper").await, FileFault::NotDirectory),
        (transfer.write_archive(&noise(2_000)[..], &at("new")).await.unwrap_err(), FileFault::BadArchive),
        (transfer.upload(rig.path("missing"), &at("new")).await.unwrap_err(), FileFault::NotFound),
        (transfer.upload(rig.path("tree"), &at("tree")).await.unwrap_err(), FileFault::IsDirectory),
        (transfer.upload(rig.path("tree"), &at("file")).await.unwrap_err(), FileFault::NotDirectory),
        (transfer.download(&at("file"), rig.path("tree")).await.unwrap_err(), FileFault::IsDirectory),
        (transfer.download(&at("tree"), &on_host).await.unwrap_err(), FileFault::NotDirectory),
        (transfer.download(&at("tree"), rig.path("tree")).await.unwrap_err(), FileFault::NotDirectory),
    ] {
        assert_eq!(error.fault(), Some(expected), "{error}");
    }
    assert_eq!(
        stdout_of(&far, Command::script("echo $(ls -A . tree)").cwd(&folder)).await,
        ".: file pipe tree tree: clash"
    );
    assert_eq!(contents(&rig.path("tree")).len(), 1);
    remove_folder(&far, &folder).await;
    runtime.shutdown().await;
}

pub(crate) async fn a_failed_upload_leaves_the_old_file_and_nothing_else() {
    let rig = Rig::new();
    let runtime = rig.start().await;
    let far = pool(&runtime).shell("default", "main").await.unwrap();
    let folder = new_folder(&far).await;
    let path = format!("{folder}/file");
    far.transfer().write(&b"old"[..], &path).await.unwrap();
    let listing = async || stdout_of(&far, Command::script("cat file; ls -A | wc -l").cwd(&folder)).await;
    let staged = || eventually("a piece is staged", async || listing().await == "old2");
    let bytes = noise(LARGE);
    let (_silent_writer, mut never_ends) = tokio::io::duplex(1);

    let token = CancellationToken::new();
    let transfer = far.transfer().cancellation(&token);
    let cancel = async {
        staged().await;
        token.cancel();
    };
    let (cancelled, ()) = tokio::join!(transfer.write(bytes.chain(&mut never_ends), &path), cancel);
    assert_eq!(cancelled, Err(FileError::Cancelled));
    assert_eq!(listing().await, "old1");

    let transfer = far.transfer();
    tokio::select! {
        ended = transfer.write(bytes.chain(&mut never_ends), &path) => panic!("{ended:?}"),
        () = staged() => {}
    }
    eventually("a dropped upload is removed", async || listing().await == "old1").await;
    remove_folder(&far, &folder).await;
    runtime.shutdown().await;
}
