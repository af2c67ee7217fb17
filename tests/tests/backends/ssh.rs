//! SSH's own settings and faults.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use futures_util::future::join_all;
use serde_json::json;
use toolyard_tests::{eventually, find_program, shell};

use crate::relay::{Fault, Relay};
use crate::rig::{Rig, assert_error, fixture, output, survives, terminal};

/// Gives the rig client settings and a `known_hosts` of its own.
fn configure(rig: &mut Rig, settings: &str) {
    let known = rig.path("known_hosts");
    let usual = format!("UserKnownHostsFile {}\nGlobalKnownHostsFile /dev/null\nIdentityFile none\n", known.display());
    rig.set("TERMINAL_SSH_CONFIG", rig.write("config", &(usual + settings)).display());
    rig.variables.remove("SSH_AUTH_SOCK");
}

fn new_key(rig: &Rig, kind: &str, name: &str) -> PathBuf {
    output(Command::new("ssh-keygen").args(["-q", "-t", kind, "-N", "", "-f"]).arg(rig.path(name)));
    rig.path(name)
}

fn public(key: &Path) -> String {
    fs::read_to_string(key.with_extension("pub")).unwrap()
}

fn authorise(options: &str, key: &Path) {
    let mut list = fs::File::options().append(true).open(fixture().unwrap().join("ssh/authorized_keys")).unwrap();
    list.write_all(format!("{options} {}", public(key)).as_bytes()).unwrap();
}

/// Starts an agent that holds these keys and their certificates. It ends when the result is dropped.
async fn start_agent(rig: &mut Rig, keys: &[&Path]) -> tokio::process::Child {
    let socket = rig.path("agent");
    let mut command = tokio::process::Command::new("ssh-agent");
    let agent = command.arg("-Da").arg(&socket).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    eventually("the agent listens", async || std::os::unix::net::UnixStream::connect(&socket).is_ok()).await;
    output(Command::new("ssh-add").args(keys).env("SSH_AUTH_SOCK", &socket));
    rig.set("SSH_AUTH_SOCK", socket.display());
    agent
}

/// Makes a key that the server accepts only with its certificate, which lies beside it.
fn certified_key(rig: &Rig, kind: &str) -> PathBuf {
    let authority = new_key(rig, "ed25519", "authority");
    authorise("cert-authority", &authority);
    let key = new_key(rig, kind, "key");
    let user = &rig.variables["TERMINAL_SSH_USER"];
    output(Command::new("ssh-keygen").args(["-q", "-I", "test", "-n", user, "-s"]).arg(authority).arg(&key));
    key
}

pub(crate) async fn a_cut_connection_fails_one_call_and_comes_back() {
    let mut rig = Rig::new();
    configure(&mut rig, "");
    let relay = Relay::start(&mut rig).await;
    let runtime = rig.start().await;
    survives(&runtime, async || {
        assert_eq!(relay.connections(), 1);
        relay.cause(Fault::Cut);
    })
    .await;
    let still_there = "for pid in $(pgrep -fx 'sleep 171'); do [ /proc/$pid/cwd -ef . ] && echo alive; done";
    eventually("the command ends", async || terminal(&runtime, still_there).await["output"] == "").await;
    runtime.shutdown().await;
}

pub(crate) async fn a_kill_that_is_cut_off_is_made_again() {
    let mut rig = Rig::new();
    configure(&mut rig, "");
    rig.set("TERMINAL_DAEMON_TERM_GRACE_SECONDS", 60);
    let relay = Relay::start(&mut rig).await;
    let runtime = rig.start().await;
    let stubborn = "trap 'trap - TERM; : >warned' TERM; echo $$ >pid; while :; do sleep 0.2; done";
    let command = format!("bash {} &>/dev/null", rig.write("stubborn", stubborn).display());
    let context = runtime.context();
    let meddle = async {
        eventually("the command begins", async || rig.path("pid").exists()).await;
        context.cancellation().cancel();
        eventually("SIGTERM arrives", async || rig.path("warned").exists()).await;
        relay.cause(Fault::Cut);
    };
    let (result, ()) =
        tokio::join!(context.invoke("terminal", json!({"command": command, "workdir": rig.path("")})), meddle);
    assert_eq!(result.value["exit_code"], 130);
    let state = format!("ps -o stat= -p $(cat {}) | grep -v Z; echo gone", rig.path("pid").display());
    assert_eq!(shell(&runtime, &state).await.unwrap(), "gone");
    runtime.shutdown().await;
}

pub(crate) async fn a_silent_connection_is_given_up_and_an_idle_one_is_kept() {
    let mut rig = Rig::new();
    configure(&mut rig, "ServerAliveInterval 2\n");
    let relay = Relay::start(&mut rig).await;
    let runtime = rig.start().await;
    shell(&runtime, "true").await.unwrap();
    // Four keepalives take longer than a silent connection is given.
    let earlier = relay.answers_after_silence();
    eventually("four keepalives are answered", async || relay.answers_after_silence() >= earlier + 4).await;
    survives(&runtime, async || {
        assert_eq!(relay.connections(), 1);
        relay.cause(Fault::Silence);
    })
    .await;
    runtime.shutdown().await;
}

pub(crate) async fn a_new_host_key_is_recorded_and_a_changed_one_refused() {
    let mut rig = Rig::new();
    configure(&mut rig, "StrictHostKeyChecking yes\n");
    assert_error(&rig.once("true").await, "StrictHostKeyChecking is on");
    configure(&mut rig, "");
    assert_eq!(rig.once("true").await["exit_code"], 0);
    let host = format!("[127.0.0.1]:{}", rig.variables["TERMINAL_SSH_PORT"]);
    let known = rig.path("known_hosts");
    let recorded = output(Command::new("ssh-keygen").args(["-F", &host, "-f"]).arg(&known));
    assert!(recorded.ends_with(public(&fixture().unwrap().join("ssh/host_key")).split(' ').nth(1).unwrap()));

    rig.write("known_hosts", &format!("{host} {}", public(&new_key(&rig, "ed25519", "former"))));
    output(Command::new("ssh-keygen").arg("-Hf").arg(&known));
    let before = fs::read(&known).unwrap();
    assert_error(&rig.once("true").await, "the host key has changed");
    assert_eq!(fs::read(&known).unwrap(), before);
}

pub(crate) async fn an_alias_is_reached_through_its_jump_host() {
    let mut rig = Rig::new();
    let port = rig.variables["TERMINAL_SSH_PORT"].clone();
    let relay = Relay::start(&mut rig).await;
    let [jump, user, key] =
        ["PORT", "USER", "KEY"].map(|name| rig.variables.remove(&format!("TERMINAL_SSH_{name}")).unwrap());
    let common = format!("HostName 127.0.0.1\nUser {user}\nIdentityFile {key}\n");
    configure(&mut rig, &format!("{common}Host gpu\nPort {port}\nProxyJump bastion\nHost bastion\nPort {jump}\n"));
    rig.set("TERMINAL_SSH_HOST", "gpu");
    assert_eq!(rig.once("echo ${SSH_CONNECTION##* }").await["output"], port);
    assert_eq!(relay.connections(), 1);
}

pub(crate) async fn a_server_that_is_crowded_or_grants_one_session_will_do() {
    let mut rig = Rig::new();
    let sshd = find_program("sshd").unwrap_or("/usr/sbin/sshd".into());
    let settings = fixture().unwrap().join("ssh");
    // The first two connections get what sshd gives to those past its MaxStartups.
    let server = format!(
        "echo >>\"$0.visits\"\n\
         [ $(wc -l <\"$0.visits\") -gt 2 ] || exec printf 'Exceeded MaxStartups\\r\\n'\n\
         exec {} -i -f {}/sshd_config -o MaxSessions=1\n",
        sshd.display(),
        settings.display()
    );
    let server = rig.write("server", &server);
    configure(&mut rig, &format!("ProxyCommand sh {}\n", server.display()));
    let runtime = rig.start().await;
    let meet = |number| {
        let folder = rig.path("met");
        format!("mkdir -p {0}/{number}; until set -- {0}/*; (($# == 3)); do sleep 0.1; done", folder.display())
    };
    join_all((0..3).map(async |number| shell(&runtime, &meet(number)).await.unwrap())).await;
    assert!(fs::read(rig.path("server.visits")).unwrap().len() >= 5);
    runtime.shutdown().await;
}

pub(crate) async fn any_key_of_the_agent_will_do() {
    let mut rig = Rig::new();
    configure(&mut rig, "");
    let wrong = new_key(&rig, "ed25519", "wrong");
    let right = new_key(&rig, "rsa", "right");
    authorise("", &right);
    rig.set("TERMINAL_SSH_KEY", wrong.display());
    assert_error(&rig.once("true").await, "authentication failed");

    let _agent = start_agent(&mut rig, &[&wrong, &right]).await;
    assert_eq!(rig.once("true").await["exit_code"], 0);
}

pub(crate) async fn the_login_shell_may_be_another_and_print_a_banner() {
    let mut rig = Rig::new();
    configure(&mut rig, "");
    let key = new_key(&rig, "ecdsa", "key");
    let login = r#"echo Welcome; printf 'no newline'; echo quota >&2; exec dash -c \"$SSH_ORIGINAL_COMMAND\""#;
    authorise(&format!("command=\"{login}\""), &key);
    rig.set("TERMINAL_SSH_KEY", key.display());
    assert_eq!(rig.once("[[ $BASH ]] && echo only this").await["output"], "only this");
}

pub(crate) async fn a_certificate_is_offered_from_its_file_or_from_the_agent() {
    for kind in ["ed25519", "rsa"] {
        let mut rig = Rig::new();
        let key = certified_key(&rig, kind);
        fs::rename(rig.path("key-cert.pub"), rig.path("elsewhere")).unwrap();
        rig.set("TERMINAL_SSH_KEY", key.display());
        configure(&mut rig, "");
        assert_error(&rig.once("true").await, "authentication failed");
        rig.set("CERTIFICATES", rig.path("").display());
        configure(&mut rig, "CertificateFile ${CERTIFICATES}/%i/../elsewhere\n");
        fs::create_dir(rig.path(&output(Command::new("id").arg("-u")))).unwrap();
        assert_eq!(rig.once("true").await["exit_code"], 0, "with a key of the type {kind}");
    }

    for kind in ["ed25519", "rsa"] {
        let mut rig = Rig::new();
        let key = certified_key(&rig, kind);
        configure(&mut rig, &format!("IdentitiesOnly yes\nIdentityFile {}.pub\n", key.display()));
        rig.variables.remove("TERMINAL_SSH_KEY");
        let _agent = start_agent(&mut rig, &[&key]).await;
        let result = rig.once("true").await;
        if kind == "rsa" {
            assert_error(&result, "an RSA certificate only from a file");
        } else {
            assert_eq!(result["exit_code"], 0, "{result}");
        }
    }
}

pub(crate) async fn a_revoked_host_key_is_refused() {
    let mut rig = Rig::new();
    let list = rig.path("revoked");
    let host_key = fixture().unwrap().join("ssh/host_key");
    let other_key = new_key(&rig, "ed25519", "other");
    let make_list =
        |key: &Path| output(Command::new("ssh-keygen").arg("-kf").arg(&list).arg(key.with_extension("pub")));
    configure(&mut rig, &format!("RevokedHostKeys {}\n", list.display()));
    assert_error(&rig.once("true").await, "cannot check the RevokedHostKeys");
    make_list(&other_key);
    assert_eq!(rig.once("true").await["exit_code"], 0);
    make_list(&host_key);
    assert_error(&rig.once("true").await, "is revoked in");
    fs::write(&list, public(&host_key)).unwrap();
    assert_error(&rig.once("true").await, "is revoked in");
}

pub(crate) async fn host_keys_may_come_from_a_command_and_be_recorded_hashed() {
    let mut rig = Rig::new();
    let command = |key: &Path| format!("StrictHostKeyChecking yes\nKnownHostsCommand /bin/echo %H {}", public(key));
    configure(&mut rig, &command(&fixture().unwrap().join("ssh/host_key")));
    assert_eq!(rig.once("true").await["exit_code"], 0);
    let other_key = new_key(&rig, "ed25519", "other");
    configure(&mut rig, &command(&other_key));
    assert_error(&rig.once("true").await, "the host key has changed");

    configure(&mut rig, "HashKnownHosts yes\n");
    assert_eq!(rig.once("true").await["exit_code"], 0);
    let recorded = fs::read_to_string(rig.path("known_hosts")).unwrap();
    assert!(recorded.starts_with("|1|") && !recorded.contains("127.0.0.1"), "{recorded}");
    configure(&mut rig, "StrictHostKeyChecking yes\n");
    assert_eq!(rig.once("true").await["exit_code"], 0);
}
