//! Protected paths, in a made-up home. System paths are tested as text, in the policy's own tests.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use toolyard_tests::Scratch;

use crate::{Desk, fails, ok};

async fn at_home() -> Desk {
    let scratch = Scratch::new().unwrap();
    let home = scratch.work();
    let desk = Desk::local(scratch.with_variable("HOME", home.display())).await;
    assert_eq!(desk.shell("echo ~").await, home.to_str().unwrap());
    desk
}

#[tokio::test]
async fn credential_paths_are_denied_however_they_are_reached() {
    let desk = at_home().await;
    let home = desk.scratch.work();
    let here = Path::new(&desk.folder);
    [home.join(".ssh"), here.join("vault")].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    for file in [home.join(".ssh/id"), home.join(".netrc"), here.join("vault/credentials"), here.join("plain")] {
        fs::write(file, "key\n").unwrap();
    }
    symlink(home.join(".ssh"), here.join("keys")).unwrap();
    symlink(home.join(".ssh/new"), here.join("dangling")).unwrap();
    symlink(here.join("vault"), home.join(".aws")).unwrap();
    fs::hard_link(home.join(".netrc"), here.join("hard")).unwrap();
    let state = "cat ~/.ssh/* ~/.netrc vault/* plain; ls -A ~ ~/.ssh";
    let before = desk.shell(state).await;
    let own = ["config.toml", "approvals.json", "mcp-tokens/a"]
        .map(|name| format!("{}/{name}", desk.scratch.home().display()));
    let paths = ["~/.ssh/id", "~/.npmrc", "~/absent/../.ssh/id", "keys/id", "dangling", "vault/credentials", "hard"];
    for path in paths.into_iter().chain(own.iter().map(String::as_str)) {
        fails(desk.write(path, "x").await, "Write denied");
        fails(desk.replace(path, "key", "x").await, "Write denied");
    }
    for operation in ["*** Delete File: keys/id", "*** Move File: plain -> keys/new", "*** Move File: keys/id -> out"] {
        fails(desk.patch(&[operation]).await, "Write denied");
    }
    assert_eq!(desk.shell(state).await, before);
    ok(desk.write("~/.sshfs/notes", "x").await);
    desk.finish().await;
}

#[tokio::test]
async fn secrets_can_be_edited_but_reach_no_result() {
    let desk = at_home().await;
    desk.shell("printf 'A=1\\nB=hidden\\n' | tee .env.local > .env.example; ln -s .env.local link").await;
    fs::write(desk.scratch.home().join("auth.json"), "{}").unwrap();
    for path in [".env.local", "link", desk.scratch.home().join("auth.json").to_str().unwrap()] {
        fails(desk.read(path).await, "Read denied");
    }
    ok(desk.read(".env.example").await);
    let results = [
        ok(desk.replace("link", "A=1", "A=2").await),
        fails(desk.replace(".env.local", "B=hiding", "B=").await, "not in the file"),
        fails(desk.patch(&["*** Move File: .env.local -> open"]).await, "secrets"),
        ok(desk.patch(&["*** Delete File: .env.local"]).await),
    ];
    assert!(results.iter().all(|result| !result.to_string().contains("hidden")), "{results:?}");
    desk.finish().await;
}

#[tokio::test]
async fn a_safe_root_confines_writes() {
    let scratch = Scratch::new().unwrap();
    let root = format!("{}/safe", scratch.work().display());
    let desk = Desk::local(scratch.with_variable("TOOLYARD_WRITE_SAFE_ROOT", &root)).await;
    ok(desk.write(&format!("{root}/a/f"), "x").await);
    desk.shell(&format!("ln -s \"$PWD\" {root}/out")).await;
    for path in ["f".into(), format!("{root}-not/f"), format!("{root}/../f"), format!("{root}/out/f")] {
        fails(desk.write(&path, "x").await, "outside TOOLYARD_WRITE_SAFE_ROOT");
    }
    desk.finish().await;
}
