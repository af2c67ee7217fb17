use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use toolyard_tests::{Scratch, TestRuntime, shell};

use crate::{act, start, text_of};

const PASSWORD: &str = "it's a m$de-up one";

/// Stands in for sudo, which asks nothing of root. Like sudo, it runs the helper only if it needs the password.
const SUDO: &str = r#"#!/bin/sh
[ "$1" = -V ] && exec echo Sudo version 1.9.13
[ "$1" = -A ] && shift
if [ -e needs-password ]; then
  for attempt in 1 2 3; do
    "$SUDO_ASKPASS" >typed || break
    echo >>attempts
    cmp -s typed needs-password && exec "$@"
  done
  echo 'sudo: 1 incorrect password attempt' >&2
  exit 1
fi
exec "$@"
"#;

async fn with_sudo() -> TestRuntime {
    let scratch = Scratch::new().unwrap().with_variable("SUDO_PASSWORD", PASSWORD);
    let sudo = scratch.work().join("sudo");
    std::fs::write(&sudo, SUDO).unwrap();
    std::fs::set_permissions(sudo, PermissionsExt::from_mode(0o755)).unwrap();
    let runtime = scratch.start().await.unwrap();
    shell(&runtime, "export PATH=$PWD:$PATH").await.unwrap();
    runtime
}

#[tokio::test]
async fn sudo_gets_the_password_once_each_time_it_asks() {
    let runtime = with_sudo().await;
    let wanted = runtime.scratch.work().join("needs-password");
    std::fs::write(&wanted, format!("{PASSWORD}\n")).unwrap();
    assert_eq!(shell(&runtime, "echo one | sudo cat | sudo cat; sudo echo two").await.unwrap(), "one\ntwo");
    let job = start(&runtime.context(), "sudo echo three", json!({})).await;
    assert_eq!(act(&runtime.context(), "wait", &job).await["output"], "three");
    std::fs::write(&wanted, "another\n").unwrap();
    assert_eq!(runtime.call("terminal", json!({"command": "sudo true"})).await.value["sudo_auth_failed"], true);
    assert_eq!(shell(&runtime, "wc -l <attempts; declare -F su''do || true").await.unwrap(), "5");
    runtime.shutdown().await;
    assert_eq!(runtime.scratch.home().join("sudo").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn sudo_reads_its_stdin_only_if_something_is_piped_in() {
    let runtime = with_sudo().await;
    std::fs::write(runtime.scratch.work().join("sudo"), "#!/bin/sh\necho \"$@\"").unwrap();
    for (command, arguments) in [
        ("sudo -S ls -S", "-A ls -S"),
        ("set -u; sudo -u root -kS -- ls", "-A -u root -k -- ls"),
        ("echo own | sudo -u root -S ls", "-u root -S ls"),
        ("echo data | sudo -uSam tee -S", "-A -uSam tee -S"),
    ] {
        assert_eq!(shell(&runtime, command).await.unwrap(), arguments, "{command}");
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn the_password_reaches_nothing_else() {
    let runtime = with_sudo().await;
    let everywhere =
        "{ sudo cat; sudo env; set; cat /proc/[0-9]*/cmdline; grep -r . $TOOLYARD_HOME; } >seen 2>&1; true";
    shell(&runtime, everywhere).await.unwrap();
    let seen = String::from_utf8_lossy(&std::fs::read(runtime.scratch.work().join("seen")).unwrap()).into_owned();
    assert!(seen.contains("SUDO_ASKPASS") && !seen.contains("de-up one"));
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_credential_is_withheld_and_its_value_masked() {
    let runtime = Scratch::new().unwrap().with_variable("DAYTONA_API_KEY", "made-up-key").start().await.unwrap();
    assert_eq!(
        shell(&runtime, "echo ${DAYTONA_API_KEY-unset} made-up-key").await.unwrap(),
        "unset [masked DAYTONA_API_KEY]"
    );
    runtime.shutdown().await;
}

#[tokio::test]
async fn no_cut_shows_a_part_of_a_secret() {
    let secret = "QQ-made-up-0123456789-ZZ";
    let runtime = Scratch::new().unwrap().with_variable("OPENAI_API_KEY", secret).start().await.unwrap();
    let context = runtime.context();
    let dots = |count: usize| ".".repeat(count);
    let print = |text: String| std::fs::write(runtime.scratch.work().join("printed"), text).unwrap();
    let assert_masked = |text: &str| assert!(!text.contains("QQ") && !text.contains("ZZ"), "{}", text.replace('.', ""));

    print([dots(19_990), dots(60_000), dots(29_990)].join(secret));
    let cut = runtime.call("terminal", json!({"command": "cat printed"})).await;
    assert_masked(&cut.to_json());
    let saved = std::fs::read_to_string(text_of(&cut.value, "full_output_path")).unwrap();
    assert_eq!(saved.matches("[masked OPENAI_API_KEY]").count(), 2);

    for (action, shown_chars) in [("wait", 2_000), ("poll", 1_000), ("list", 200)] {
        print([dots(5_000), dots(shown_chars - 10)].join(secret));
        let job = start(&context, "cat printed", json!({})).await;
        assert_eq!(act(&context, "wait", &job).await["output_truncated"], true);
        assert_masked(&act(&context, action, &job).await.to_string());
    }
    runtime.shutdown().await;
}
