//! The user's own set-up, as commands get it.

use toolyard_tests::{Scratch, TestRuntime, program, shell};

const EARLY_RETURNS: [&str; 3] =
    ["case $- in\n  *i*) ;;\n  *) return;;\nesac", "[ -z \"$PS1\" ] && return", "[[ $- != *i* ]] && return"];

/// Starts a runtime for a user whose home holds these files.
async fn with_home(scratch: Scratch, files: &[(&str, &str)]) -> TestRuntime {
    let home = scratch.work();
    for (name, text) in files {
        std::fs::write(home.join(name), text).unwrap();
    }
    scratch.with_variable("HOME", home.display()).start().await.unwrap()
}

#[tokio::test]
async fn what_follows_the_early_return_of_bashrc_is_read_once_and_the_history_is_left_alone() {
    let history = "a command\n".repeat(900);
    for early_return in EARLY_RETURNS {
        let bashrc = format!(
            "{early_return}\nif ! shopt -oq posix; then _completion() {{ :; }}; fi\n\
             echo >>~/reads; export TOOL_HOME=/opt/tool; manager() {{ echo managed; }}"
        );
        let files = [(".bashrc", bashrc.as_str()), (".profile", ". ~/.bashrc"), (".bash_history", &history)];
        let runtime = with_home(Scratch::new().unwrap(), &files).await;
        let command = "echo $TOOL_HOME $(manager) $(wc -l <~/reads) $(declare -F _completion) $HISTFILE";
        assert_eq!(shell(&runtime, command).await.unwrap(), "/opt/tool managed 1", "{early_return}");
        runtime.shutdown().await;
        assert_eq!(std::fs::read_to_string(runtime.scratch.work().join(".bash_history")).unwrap(), history);
    }
}

#[tokio::test]
async fn bashrc_is_read_once_however_the_profile_names_it() {
    for profile in ["# Aliases are in ~/.bashrc.", ". ~/.profile", ". ~/.bashrc # once"] {
        let files = [(".bash_profile", profile), (".profile", ". ~/.bashrc"), (".bashrc", "export READS=x$READS")];
        let runtime = with_home(Scratch::new().unwrap(), &files).await;
        assert_eq!(shell(&runtime, "echo $READS").await.unwrap(), "x", "{profile}");
        runtime.shutdown().await;
    }
}

#[tokio::test]
async fn a_bashrc_that_starts_another_shell_is_read_up_to_its_early_return() {
    let bashrc = format!("export ABOVE=1\n{}\nexport BELOW=1\nexec true", EARLY_RETURNS[0]);
    let runtime = with_home(Scratch::new().unwrap(), &[(".bashrc", &bashrc)]).await;
    assert_eq!(shell(&runtime, "echo ${ABOVE-no} ${BELOW-no}").await.unwrap(), "1 no");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_zsh_users_variables_are_read_but_not_their_credentials() {
    let Some(zsh) = program("zsh") else { return };
    let files = [
        (".zprofile", "export FROM_PROFILE=$'two\\nlines'"),
        (".zshrc", "echo Welcome; path=(/opt/sdk $path); export OPENAI_API_KEY=made-up; sleep 120 &!"),
    ];
    let runtime = with_home(Scratch::new().unwrap().with_variable("SHELL", zsh.display()), &files).await;
    let command = r#"[[ :$PATH = *:/opt/sdk:* ]] && echo "$FROM_PROFILE ${OPENAI_API_KEY-withheld}""#;
    assert_eq!(shell(&runtime, command).await.unwrap(), "two\nlines withheld");
    runtime.shutdown().await;
}

#[tokio::test]
async fn login_aliases_that_prompt_or_replace_a_command_go_and_the_agents_stay() {
    let bashrc = "alias cp='cp -iv' ls=fancy cd=jump del='/bin/rm -v -i' move='mv --interactive' ll='ls -li'";
    let runtime = with_home(Scratch::new().unwrap(), &[(".bashrc", bashrc)]).await;
    shell(&runtime, "alias rm='rm -i'").await.unwrap();
    assert_eq!(shell(&runtime, "alias").await.unwrap(), "alias ll='ls -li'\nalias rm='rm -i'");
    runtime.shutdown().await;
}

#[tokio::test]
async fn text_is_utf8_unless_the_user_has_chosen_a_locale() {
    for (language, characters) in [("", "5"), ("C", "7")] {
        let scratch = Scratch::new().unwrap().with_variable("LC_ALL", "").with_variable("LC_CTYPE", "");
        let runtime = with_home(scratch.with_variable("LANG", language), &[]).await;
        assert_eq!(shell(&runtime, "printf größe | wc -m").await.unwrap(), characters);
        runtime.shutdown().await;
    }
}
