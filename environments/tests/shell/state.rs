use toolyard_environments::*;

use crate::support::{Kind, Rig, on_both};

on_both! {
    async fn everything_persists_and_can_be_removed(rig) {
        let define = "mkdir é; cd é; umask 027; export A=$'x\\n\\xff\\'\"'; unset INHERITED; _PRIVATE=1; alias hi='echo hi'
            shopt -s extglob
            f() { cat <<E\n}\ng () \nE\n}; g() { case $1 in +(a)) echo many;; esac; }; h() { :; }; export -f h";
        assert_eq!(rig.run(define).await, "");
        let show = "hi; f; g aa; bash -c 'declare -F'; printf '%q\\n' \"$A\"; echo ${PWD##*/} ${INHERITED-gone} $_PRIVATE $(umask)";
        assert_eq!(rig.run(show).await, "hi\n}\ng () \nmany\ndeclare -fx h\n$'x\\n\\377\\'\"'\né gone 1 0027");
        assert_eq!(rig.run("unalias hi; unset -f f; unset A; cd -").await, rig.folder);
        assert_eq!(rig.run("type -t hi f; echo ${A-gone}").await, "gone");
    }

    async fn state_is_kept_however_the_shell_ends(rig) {
        for (number, (ending, output)) in [
            ("exit 3", "3: "),
            ("set -eu; false; echo no", "1: "),
            ("trap 'echo bye $?' EXIT; set -e; (exit 4)", "4: bye 4"),
            ("trap 'echo no' EXIT; trap - EXIT; exit 5", "5: "),
            ("builtin trap '' EXIT", ""),
            ("set -x; true", "++ true"),
            ("exec >/dev/null 2>&1 3>&-; cd() { :; }; printf() { :; }; declare() { :; }", ""),
        ].into_iter().enumerate() {
            assert_eq!(rig.run(&format!("export N={number}; {ending}")).await.replace("+++", "++"), output, "{ending}");
            assert_eq!(rig.run("echo $N").await, number.to_string(), "{ending}");
        }
    }

    async fn traps_fire_when_they_would_in_plain_bash(rig) {
        for (command, output) in [
            ("f() { trap 'echo tidy' RETURN; echo work; }; f | cat; echo after", "work\ntidy\nafter"),
            ("f() { trap 'echo $?; trap - RETURN' RETURN; false; }; g() { f; echo g; }; g", "1\ng"),
            ("trap 'echo failed $?' ERR; false; trap - ERR; false; echo on", "failed 1\non"),
            ("set -e; trap 'echo \"$BASH_COMMAND\"' ERR; test -e none", "1: test -e none"),
        ] {
            assert_eq!(rig.run(command).await, output, "{command}");
        }
    }

    async fn variables_that_bash_treats_specially_can_be_exported(rig) {
        let uid = rig.run("export UID HOSTNAME=0.0.0.0; a-b() { echo kept; }; echo $UID").await;
        rig.run("export POSIXLY_CORRECT=1").await;
        assert_eq!(rig.run("printenv UID HOSTNAME POSIXLY_CORRECT").await, format!("{uid}\n0.0.0.0\n1"));
        assert_eq!(rig.run("unset POSIXLY_CORRECT HOSTNAME; a-b").await, "kept");
        assert_eq!(rig.run("printenv HOSTNAME POSIXLY_CORRECT").await, "1: ");
    }

    async fn a_large_state_is_kept_and_changed_like_a_small_one(rig) {
        rig.run("for n in {1..600}; do export V$n=$n; eval \"f$n() { echo $n; }\"; done; _PRIVATE=kept").await;
        let change = "trap 'echo $V9 $(f9)' EXIT; export V1=one NEW=new; unset V2; export -n V3
            f1() { echo one; }; unset -f f2; export -f f3; added() { echo added; }";
        assert_eq!(rig.run(change).await, "9 9");
        let show = "echo $V1 ${V2-gone} ${V3-gone} $V600 $NEW $_PRIVATE; f1; type -t f2; bash -c f3; f600; added";
        assert_eq!(rig.run(show).await, "one gone gone 600 new kept\none\n3\n600\nadded");
        assert_eq!(rig.run("compgen -e V | wc -l; compgen -A function f | wc -l").await, "598\n599");
    }

    async fn errors_count_lines_from_the_commands_first(rig) {
        assert_eq!(rig.run("true\nno_such_program").await, "127: bash: line 2: no_such_program: command not found");
        assert!(rig.run("echo 'open").await.starts_with("2: "));
    }

    async fn parallel_calls_merge_name_by_name(rig) {
        let slow = rig.run("echo >started; export SLOW=1; until [ -e done ]; do sleep 0.01; done");
        let quick = async {
            rig.line_in("started").await;
            rig.run("mkdir sub; cd sub; export QUICK=2; unset INHERITED").await;
            rig.run("touch ../done").await
        };
        tokio::join!(slow, quick);
        assert_eq!(rig.run("echo $SLOW $QUICK ${INHERITED-gone} ${PWD##*/}").await, "1 2 gone sub");
    }

    async fn an_unusable_directory_runs_nothing(rig) {
        let outcome = rig.execute(Script::new("touch ~/ran").workdir("no where")).await;
        assert_eq!(outcome.ending.code(), 126);
        assert!(outcome.output.contains("no where"), "{}", outcome.output);
        rig.run("export KEPT=1; mkdir -p a/b/c; cd a/b/c; rmdir ../c ../../b").await;
        assert!(rig.run("touch ~/ran").await.starts_with("126: "));
        assert_eq!(rig.run("echo $KEPT ${PWD##*/}; ls ~").await, "1 a\na");
    }

    async fn raw_scripts_see_nothing_of_the_users(rig) {
        rig.run("cat() { echo fake; }; export -f cat; alias printf=false; export PATH=/nowhere").await;
        let shell = rig.shell().await;
        assert_eq!(shell.raw(Script::new("cat").stdin("real")).await.unwrap().stdout, b"real");
        assert_eq!(shell.variable("PATH").unwrap(), "/nowhere");
        assert!(shell.login_path().contains("/usr/bin"));
    }

    async fn state_is_in_no_process_arguments(rig) {
        rig.run("export PRIVATE=mad''e-up-value").await;
        assert_eq!(rig.run("cat /proc/[0-9]*/cmdline 2>/dev/null | grep -c 'made-up-valu[e]'").await, "1: 0");
    }
}

#[tokio::test]
async fn the_login_files_are_read_once_and_their_credentials_withheld() {
    let rig = Rig::new(Kind::Local, |setup| {
        setup.variables.insert("PATH".into(), "/venv/bin:/usr/bin:/bin".into());
        setup.variables.extend(["GH_TOKEN", "MODAL_TOKEN_ID"].map(|name| (name.into(), "made-up".into())));
        setup.settings.env_passthrough = vec!["GH_TOKEN".into()];
    });
    std::fs::write(format!("{}/.profile", rig.folder), "echo hello; PATH=/usr/bin:/bin; . ~/.bashrc").unwrap();
    std::fs::write(format!("{}/.bashrc", rig.folder), "echo x >>~/reads; export OPENAI_API_KEY=k FROM_RC=1").unwrap();
    assert_eq!(rig.run("echo $FROM_RC $PATH").await, "1 /venv/bin:/usr/bin:/bin");
    assert_eq!(
        rig.run("cat reads; echo ${OPENAI_API_KEY-no} ${MODAL_TOKEN_ID-no} $GH_TOKEN").await,
        "x\nno no made-up"
    );
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn login_aliases_that_would_wait_for_an_answer_are_dropped() {
    let rig = Rig::new(Kind::Local, |_| {});
    std::fs::write(format!("{}/.bashrc", rig.folder), "alias rm='rm -i' mv='mv -i' cp='cp -v'").unwrap();
    assert_eq!(rig.run("alias").await, "alias cp='cp -v'");
    rig.pool.shutdown().await;
}

#[tokio::test]
async fn a_login_file_that_replaces_the_shell_is_left_out() {
    let rig = Rig::new(Kind::Launcher, |_| {});
    std::fs::write(format!("{}/.bashrc", rig.folder), "exec true").unwrap();
    assert_eq!(rig.run("echo $INHERITED").await, "yes");
    rig.pool.shutdown().await;
}
