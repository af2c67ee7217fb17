//! `SUDO_PASSWORD` with the real sudo of an image.

use libtest_mimic::Completion;
use serde_json::json;
use toolyard::environments::exec::Command;
use toolyard::registry::WorkspaceSpec;

use crate::exact::stdout_of;
use crate::rig::{Rig, terminal_in};

const PASSWORD: &str = "it's a m$de-up one";

pub(crate) async fn the_images_sudo_gets_the_password_and_its_command_does_not() -> Completion {
    let mut rig = Rig::new();
    rig.set("TERMINAL_CONTAINER_PERSISTENT", false);
    if rig.once("command -v sudo").await["exit_code"] != 0 {
        return Completion::ignored_with("this image has no sudo; that of the row docker-uutils has sudo-rs");
    }
    let mut flags: Vec<String> = serde_json::from_str(&rig.variables["TERMINAL_DOCKER_EXTRA_ARGS"]).unwrap();
    flags.push("--security-opt=no-new-privileges=false".into());
    rig.set("TERMINAL_DOCKER_EXTRA_ARGS", json!(flags));
    rig.set("SUDO_PASSWORD", PASSWORD);
    let runtime = rig.start().await;
    let workspace = runtime.open_workspace("task", &WorkspaceSpec::default().with_user("nobody")).await.unwrap();
    let far = workspace.shell().await.unwrap();
    let set_password = async |password: &str| {
        let script = r#"echo "nobody:$0" | chpasswd && echo 'nobody ALL=(ALL) ALL' >/etc/sudoers"#;
        stdout_of(&far, Command::argv(["bash", "-c", script, password]).user("root")).await
    };

    set_password(PASSWORD).await;
    let command = "sudo id -u; echo piped | sudo cat | sudo cat; (sudo -u daemon id -un); sudo -S wc -c; sudo false";
    let result = terminal_in(&runtime, "task", command).await;
    assert_eq!((&result["output"], &result["exit_code"]), (&json!("0\npiped\ndaemon\n0"), &json!(1)), "{result}");

    set_password("another").await;
    let refused = terminal_in(&runtime, "task", "sudo true").await;
    assert_eq!(refused["sudo_auth_failed"], true, "{refused}");
    runtime.shutdown().await;
    Completion::Completed
}
