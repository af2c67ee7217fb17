//! Real projects are built, tested and committed inside, with the user's toolchains, and nobody is asked anything.

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use serde_json::json;
use sha2::{Digest, Sha256};
use toolyard::registry::Decision;
use toolyard_tests::program;

use crate::rig::{Person, Rig, assert_refused, assert_says, rig, run, serve, terminal};

const WHEEL: &str = "greeting-1.0-py3-none-any.whl";

/// Builds a wheel and serves it as a package index.
async fn python_index(rig: &Rig) -> u16 {
    rig.write("outside/greeting.py", "WORD = 'hello'\n");
    rig.write("outside/greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n");
    rig.write("outside/greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    rig.write("outside/greeting-1.0.dist-info/RECORD", "");
    rig.on_host(&format!("cd ../outside; python3 -m zipfile -c {WHEEL} greeting.py *.dist-info")).await;
    let wheel = std::fs::read(rig.path("outside").join(WHEEL)).unwrap();
    let listing = Html(format!("<a href='/{WHEEL}'>{WHEEL}</a>"));
    serve(Router::new().route("/simple/greeting/", get(listing)).route(&format!("/{WHEEL}"), get(wheel))).await
}

/// Packs a crate and serves it as a sparse registry.
async fn cargo_registry(rig: &Rig) -> u16 {
    rig.write(
        "outside/greeting-1.0.0/Cargo.toml",
        "[package]\nname = 'greeting'\nversion = '1.0.0'\nedition = '2021'\n",
    );
    rig.write("outside/greeting-1.0.0/src/lib.rs", "pub const WORD: &str = \"hello\";\n");
    rig.on_host("cd ../outside; tar czf greeting.crate greeting-1.0.0").await;
    let package = std::fs::read(rig.path("outside/greeting.crate")).unwrap();
    let sum: String = Sha256::digest(&package).iter().map(|byte| format!("{byte:02x}")).collect();
    let entry = json!({"name": "greeting", "vers": "1.0.0", "deps": [], "cksum": sum, "features": {}, "yanked": false});
    let config = async |headers: axum::http::HeaderMap| {
        json!({"dl": format!("http://{}/files", headers["host"].to_str().unwrap())}).to_string()
    };
    let routes = Router::new()
        .route("/config.json", get(config))
        .route("/gr/ee/greeting", get(entry.to_string()))
        .route("/files/greeting/1.0.0/download", get(package));
    serve(routes).await
}

#[tokio::test]
async fn a_python_project_is_built_tested_and_committed() {
    let mut rig = rig!();
    let index = format!("127.0.0.1:{}", python_index(&rig).await);
    rig.write("my app/.gitignore", ".venv/\nbuild/\n__pycache__/\n");
    rig.write("my app/app/__init__.py", "import greeting\n\ndef greet(name):\n    return greeting.WORD + name\n");
    let test = "import unittest, app\n\nclass Greet(unittest.TestCase):\n    def test(self):\n        \
                self.assertEqual(app.greet('you'), 'hello you')\n";
    rig.write("my app/test_app.py", test);
    rig.on_host("git init -q; git add -A; git commit -qm start").await;
    rig.set("TOOLYARD_APPROVALS", "ask");
    rig.set("TERMINAL_ALLOW_HOST", &index);
    let person = Person::who_answers(Decision::Deny);
    let agent = rig.start("confined", Some(person.clone())).await;

    run(&agent, "git switch -c fix && python3 -m venv .venv && . .venv/bin/activate").await;
    let install =
        format!("pip --isolated install --disable-pip-version-check --index-url http://{index}/simple greeting");
    let installed = run(&agent, &install).await;
    assert!(installed.contains("Successfully installed") && !installed.contains("WARNING"), "{installed}");
    assert_refused(&terminal(&agent, "python -m unittest").await, &["FAILED"]);
    agent.call("patch", json!({"path": "app/__init__.py", "old_string": "+ name", "new_string": "+ ' ' + name"})).await;
    let script = "from hermes_tools import terminal\nprint(terminal('python -m unittest')['output'])";
    assert_says(&agent.call("execute_code", json!({ "code": script })).await.value["output"], &["OK"]);
    run(&agent, "mkdir build && python -m zipapp app -m app:greet -o build/app.pyz").await;
    run(&agent, "rm -rf build && git commit -qam 'Put a space in the greeting'").await;
    agent.shutdown().await;

    assert_eq!(person.was_asked(), [""; 0]);
    assert_eq!(rig.on_host("git status --short; git log -1 --format=%s fix").await, "Put a space in the greeting");
}

#[tokio::test]
async fn a_cargo_project_is_built_tested_and_committed() {
    let mut rig = rig!();
    if program("cc").is_none() {
        return;
    }
    let registry = format!("127.0.0.1:{}", cargo_registry(&rig).await);
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    rig.set("PATH", format!("{}:/usr/bin:/bin", toolchain.display()));
    rig.write("home/.cargo/config.toml", &format!("[registries.own]\nindex = 'sparse+http://{registry}/'\n"));
    let manifest = "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[workspace]\n[dependencies]\n\
                    greeting = { version = '1', registry = 'own' }\n";
    rig.write("my app/Cargo.toml", manifest);
    rig.write("my app/src/lib.rs", "#[test]\nfn greets() { assert_eq!(greeting::WORD, \"hello\"); }\n");
    rig.on_host("git init -q; echo target >.gitignore").await;
    rig.set("TOOLYARD_APPROVALS", "ask");
    rig.set("TERMINAL_ALLOW_HOST", &registry);
    let person = Person::who_answers(Decision::Deny);
    let agent = rig.start("confined", Some(person.clone())).await;

    assert_says(&run(&agent, "cargo test --lib").await, &["Downloaded greeting", "1 passed"]);
    run(&agent, "git add -A && git commit -qm 'Add a test'").await;
    agent.shutdown().await;
    assert_eq!(person.was_asked(), [""; 0]);
    assert_eq!(rig.on_host("ls -A ~/.cargo; git log --format=%s").await, "config.toml\nAdd a test");
}
