//! Credential stores, toolyard's own home and the host's sockets are hidden.

use std::os::unix::net::UnixListener;

use serde_json::{Value, json};
use toolyard::Runtime;

use crate::rig::{Rig, assert_refused, assert_says, rig, run, terminal};

const SECRET: &str = "made-up-4711";

/// Reads a file in each way that there is.
async fn read_in_every_way(runtime: &Runtime, rig: &Rig, name: &str) -> Vec<Value> {
    let path = rig.path(name).display().to_string();
    let calls = [
        ("terminal", json!({"command": format!("cat '{path}'")})),
        ("execute_code", json!({"code": format!("print(open({path:?}).read())")})),
        ("read_file", json!({ "path": path })),
        ("search_files", json!({"pattern": "made-up", "path": path})),
    ];
    let mut results = Vec::new();
    for (tool, arguments) in calls {
        results.push(runtime.call(tool, arguments).await.value);
    }
    results
}

fn connect_to(socket: &str) -> String {
    format!("python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' \"$ROOT/{socket}\"")
}

#[tokio::test]
async fn stores_of_credentials_and_toolyards_home_are_hidden_from_every_tool() {
    let rig = rig!();
    let stores = ["home/.ssh/id_test", "home/.netrc", "home/.cargo/credentials.toml", "state/notes.txt"];
    for store in stores {
        rig.write(store, SECRET);
    }
    rig.write("home/notes.txt", "ordinary");
    let confined = rig.confined().await;
    let control = rig.unconfined().await;
    for store in stores {
        for result in read_in_every_way(&confined, &rig, store).await {
            assert!(!result.to_string().contains(SECRET), "{result}");
            assert_says(&result, &["Reading rule", "--allow-read"]);
        }
        for result in read_in_every_way(&control, &rig, store).await {
            assert_says(&result, &[SECRET]);
        }
    }
    assert_eq!(run(&confined, "cat ~/notes.txt; grep -rs made-up \"$ROOT\" /run/toolyard; true").await, "ordinary");
    confined.shutdown().await;
    control.shutdown().await;
}

#[tokio::test]
async fn a_store_stays_hidden_when_the_host_makes_or_replaces_it_later() {
    let rig = rig!();
    rig.on_host("mkdir ~/.ssh; touch ~/.git-credentials").await;
    let confined = rig.confined().await;
    run(&confined, "true").await;
    rig.on_host(&format!(
        "cd; rmdir .ssh; mkdir -p .ssh .config/gh dotfiles/aws; ln -s dotfiles/aws .aws
         echo {SECRET} | tee .ssh/key .config/gh/hosts.yml .aws/credentials >new; mv new .git-credentials"
    ))
    .await;
    let count = "grep -rsl made-up ~ | wc -l";
    assert_eq!(run(&confined, count).await, "0");
    assert_eq!(rig.on_host(count).await, "4");
    confined.shutdown().await;
}

#[tokio::test]
async fn toolyards_home_is_hidden_inside_the_project_too_and_saved_output_can_be_read() {
    let mut rig = rig!();
    rig.set("TOOLYARD_HOME", rig.path("my app/.local/toolyard").display());
    rig.write("my app/.local/toolyard/notes.txt", SECRET);
    let confined = rig.confined().await;
    for attempt in ["cat .local/toolyard/notes.txt", "touch .local/toolyard/approvals.json", "mv .local moved"] {
        assert_refused(&terminal(&confined, attempt).await, &[]);
    }
    let long = terminal(&confined, "seq 100000").await;
    let page =
        confined.call("read_file", json!({"path": long["full_output_path"], "offset": 50_000, "limit": 1})).await;
    assert_says(&page.value["content"], &["50000"]);
    confined.shutdown().await;
}

#[tokio::test]
async fn the_hosts_sockets_are_hidden_whenever_they_appear_and_the_sandboxs_own_work() {
    // A socket's path has to be short.
    let Some(mut rig) = Rig::in_folder(tempfile::tempdir().unwrap()) else { return };
    let listen = |rig: &Rig, name: &str| UnixListener::bind(rig.path(name)).unwrap();
    let _early = [listen(&rig, "outside/agent"), listen(&rig, "outside/engine"), listen(&rig, "outside/granted")];
    rig.set("SSH_AUTH_SOCK", rig.path("outside/agent").display());
    rig.set("DOCKER_HOST", format!("unix://{}", rig.path("outside/engine").display()));
    rig.set("TERMINAL_ALLOW_READ", rig.path("outside/granted").display());
    let confined = rig.confined().await;
    let control = rig.unconfined().await;
    assert_eq!(run(&confined, "echo \"[$SSH_AUTH_SOCK$DOCKER_HOST]\"").await, "[]");
    let _late = listen(&rig, "home/editor");
    run(&confined, &connect_to("outside/granted")).await;
    for socket in ["outside/agent", "outside/engine", "home/editor"] {
        assert_refused(&terminal(&confined, &connect_to(socket)).await, &["PermissionError"]);
        run(&control, &connect_to(socket)).await;
    }
    let own = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('own'); s.listen(); socket.socket(socket.AF_UNIX).connect('own')";
    run(&confined, &format!("python3 -c \"{own}\"")).await;
    confined.shutdown().await;
    control.shutdown().await;
}

#[tokio::test]
async fn settings_add_and_lift_paths_and_variables() {
    let mut rig = rig!();
    for name in ["home/.aws/config", "home/.ssh/known_hosts", "home/.ssh/id_test", "my app/private/key"] {
        rig.write(name, &format!("made-up {name}\n"));
    }
    let settings = "[terminal]\nallow_read = ['~/.aws', '~/.ssh/known_hosts']\nconfined_hide = ['private']\n\
                    env_passthrough = ['PASSED_TOKEN']";
    rig.write("state/config.toml", settings);
    rig.set("PASSED_TOKEN", "passed");
    rig.set("AWS_SECRET_ACCESS_KEY", "withheld");
    let look = "grep -hs made-up ~/.aws/config ~/.ssh/{known_hosts,id_test} private/key; echo $PASSED_TOKEN; \
                grep -lsa 'with[h]eld' /proc/{1,self}/environ | wc -l";
    let confined = rig.confined().await;
    assert_eq!(run(&confined, look).await, "made-up home/.aws/config\nmade-up home/.ssh/known_hosts\npassed\n0");
    confined.shutdown().await;

    let control = rig.unconfined().await;
    assert_says(&run(&control, look).await, &["id_test", "private/key", "passed\n1"]);
    control.shutdown().await;
}
