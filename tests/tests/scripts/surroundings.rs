//! Which Python runs a script, where, and with which variables.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use toolyard_tests::{Scratch, find_program};

use crate::{Bench, Channel, assert_holds, on_every_channel};

on_every_channel!(
    variables_are_scrubbed,
    the_proxy_and_certificates_are_passed_on_and_the_password_is_masked,
    project_mode_follows_the_shell_and_strict_mode_does_not,
    a_missing_python_or_directory_is_explained,
);

/// An executable that stands in for Python and prints a word.
fn fake_python(path: &Path, word: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, format!("#!/bin/sh\necho {word}\n")).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

async fn variables_are_scrubbed(channel: Channel) {
    let mut scratch = Scratch::new().unwrap().with_config("terminal.env_passthrough = ['SAMPLE_PASSED_KEY']").unwrap();
    for name in ["SAMPLE_TOKEN", "SAMPLE_PLAIN", "SAMPLE.odd-name", "XDG_SAMPLE_SECRET", "SAMPLE_PASSED_KEY"] {
        scratch = scratch.with_variable(name, "a 'b'");
    }
    let bench = Bench::built(channel, scratch, |builder| builder).await;
    bench.shell("export SAMPLE_LATER=1 XDG_SAMPLE=$'x\\nEND_OF_LAUNCH\\n$y'; python3() { :; }; alias exec=:").await;
    let code = "import os\nprint(sorted(item for item in os.environ.items() if 'SAMPLE' in item[0]))";
    let visible = r#"[('SAMPLE_PASSED_KEY', "a 'b'"), ('XDG_SAMPLE', 'x\nEND_OF_LAUNCH\n$y')]"#;
    assert_eq!(bench.output(code).await, visible);
    bench.finish().await;
}

async fn the_proxy_and_certificates_are_passed_on_and_the_password_is_masked(channel: Channel) {
    let scratch = Scratch::new().unwrap().with_variable("REQUESTS_CA_BUNDLE", "/company.pem");
    let bench = Bench::built(channel, scratch, |builder| builder).await;
    bench.shell("export https_proxy=http://me:made-up-password@proxy.invalid:3128").await;
    let code = "import os\nproxy = os.environ['https_proxy']\n\
                print(proxy, 'up-pass' in proxy, os.environ['REQUESTS_CA_BUNDLE'])";
    assert_eq!(
        bench.output(code).await,
        "http://me:[masked https_proxy password]@proxy.invalid:3128 True /company.pem"
    );
    bench.finish().await;
}

async fn project_mode_follows_the_shell_and_strict_mode_does_not(channel: Channel) {
    let code = "import importlib.util, os, sys\n\
                print(os.path.basename(os.getcwd()), sorted(os.listdir()), sys.prefix.endswith('/venv'), end=' ')\n\
                print(bool(importlib.util.find_spec('mine') and __import__('mine')), os.path.exists('__pycache__'))";
    let modes = [("project", "海 it's ['mine.py', 'venv'] True True False"), ("strict", "work [] False False False")];
    for (mode, wanted) in modes {
        let bench = Bench::configured(channel, &format!("code_execution.mode = '{mode}'")).await;
        bench.shell("mkdir \"海 it's\" && cd 海* && touch mine.py && python3 -m venv --without-pip venv").await;
        bench.shell("export VIRTUAL_ENV=$PWD/venv").await;
        assert_eq!(bench.output(code).await, wanted);
        bench.finish().await;
    }
}

async fn a_missing_python_or_directory_is_explained(channel: Channel) {
    let scratch = Scratch::new().unwrap();
    let tools = scratch.home().join("bin");
    let init = scratch.home().join("init.sh");
    std::fs::create_dir(&tools).unwrap();
    symlink(find_program("mkdir").unwrap(), tools.join("mkdir")).unwrap();
    std::fs::write(&init, format!("PATH='{}'", tools.display())).unwrap();
    let scratch = scratch.with_config(&format!("terminal.shell_init_files = [{init:?}]")).unwrap();
    let bench = Bench::built(channel, scratch, |builder| builder).await;
    let result = bench.run("print(1)").await;
    assert_holds(&result["error"], "needs Python 3");
    assert_eq!(result["status"], "error");

    bench.shell("mkdir gone && cd gone").await;
    std::fs::remove_dir(bench.path("gone")).unwrap();
    assert_holds(&bench.run("print(1)").await["error"], "Cannot enter the directory");
    bench.finish().await;
}

#[tokio::test]
async fn the_project_hides_installed_packages_but_not_the_standard_library() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let bench = Bench::new(Channel::Socket).await;
    bench.shell("python3 -m venv --without-pip venv && export VIRTUAL_ENV=$PWD/venv").await;
    bench.shell("echo 'origin = \"installed\"' >$(echo venv/lib/*/site-packages)/mine.py").await;
    bench
        .shell("mkdir extra && echo 'print(\"customized\")' >extra/sitecustomize.py && export PYTHONPATH=$PWD/extra")
        .await;
    bench.shell(r#"mkdir 'a:"b\c' && cd a:* && echo 'origin = "project"' >mine.py"#).await;
    bench
        .shell("for name in json types enum re shlex _json _socket; do echo 'raise SystemExit(9)' >$name.py; done")
        .await;
    let code = "import json, mine\nfrom hermes_tools import *\n\
                print(json.dumps(mine.origin), terminal('echo ' + shell_quote('a b'))['output'])";
    assert_eq!(bench.output(code).await, "customized\n\"project\" a b");
    bench.finish().await;
}

#[tokio::test]
async fn a_file_name_that_is_not_utf8_can_be_printed() {
    let Some(_) = toolyard_tests::program("python3") else { return };
    let bench = Bench::new(Channel::Socket).await;
    assert_eq!(bench.output(r"import os; print(os.fsdecode(b'caf\xe9'))").await, r"caf\udce9");
    bench.finish().await;
}

#[tokio::test]
async fn pyenv_is_asked_only_when_its_choice_is_not_plain() {
    let bench = Bench::new(Channel::Socket).await;
    fake_python(&bench.path("pyenv/shims/python3"), "shim");
    for version in ["3.1.0", "3.2.0", "3.3.0"] {
        fake_python(&bench.path(&format!("pyenv/versions/{version}/bin/python3")), version);
    }
    let steps = [
        ("unset PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX; PATH=$PWD/pyenv/shims:$PATH", "shim"),
        ("echo 3.1.0 >pyenv/version", "3.1.0"),
        ("mkdir -p a/b && printf '3.2.0\\r\\n' >a/.python-version && cd a/b", "3.2.0"),
        ("printf 3.3.0 >.python-version", "3.3.0"),
        ("echo 3.2 >.python-version", "shim"),
        ("echo >.python-version", "shim"),
        ("export PYENV_VERSION=3.1.0", "3.1.0"),
    ];
    for (command, wanted) in steps {
        bench.shell(command).await;
        assert_eq!(bench.output("pass").await, wanted, "after {command}");
    }
    bench.finish().await;
}
