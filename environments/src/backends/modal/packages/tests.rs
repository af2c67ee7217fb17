//! Real pip, on a wheel made here and with no package index.

use std::io::Write;

use tempfile::TempDir;

use super::*;
use crate::Settings;

/// The wheel also holds a `json` module, which must never win over the standard one.
const MAKE_WHEEL: &str = r#"
import ensurepip, pip, zipfile
with zipfile.ZipFile("Tiny_Kit-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny_kit.py", "ANSWER = 42")
    wheel.writestr("json.py", "raise SystemExit('shadowed')")
    wheel.writestr("Tiny_Kit-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: Tiny-Kit\nVersion: 1.0\nRequires-Dist: unlisted\n")
    wheel.writestr("Tiny_Kit-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("Tiny_Kit-1.0.dist-info/RECORD", "")
"#;
const PROGRAM: &str = "import json, os, tiny_kit; \
    print(tiny_kit.ANSWER, os.path.dirname(tiny_kit.__file__) == sys.path[-1], 'PYTHONPATH' in os.environ)";

async fn scratch(settings: Settings) -> Option<(TempDir, Arc<Setup>)> {
    let folder = tempfile::Builder::new().prefix("it's here").tempdir().unwrap();
    let wheels = url::Url::from_directory_path(folder.path()).unwrap();
    let own = [("PIP_NO_INDEX", "1"), ("PIP_CONFIG_FILE", "/dev/null"), ("PYTHONPATH", "/nowhere")];
    let own = own.into_iter().chain([("PIP_FIND_LINKS", wheels.as_str())]).map(|(k, v)| (k.into(), v.into()));
    let variables = std::env::vars().filter(|(name, _)| name == "PATH" || name == "HOME").chain(own).collect();
    let setup = Setup::new(settings, folder.path().join("home"), variables);
    if let Ok(python) = Python::find(&setup).await
        && Command::new(python.program).args(["-c", MAKE_WHEEL]).current_dir(&folder).status().await.unwrap().success()
    {
        return Some((folder, Arc::new(setup)));
    }
    assert!(std::env::var("TOOLYARD_TEST_STRICT").as_deref() != Ok("1"), "Python 3.11 with pip is missing");
    // The test harness hides what `eprintln!` prints in a test that passes.
    writeln!(std::io::stderr(), "skipped: this test needs Python 3.11 or later, with pip and venv").unwrap();
    None
}

fn packages(setup: &Arc<Setup>, pins: &'static str) -> Packages {
    Packages::new(setup, Bundle { name: "tiny", pins, folder_variable: "TINY_PACKAGES" })
}

async fn run(packages: &Packages) -> Result<String, Error> {
    let progress: Progress = Arc::new(|_| {});
    let output = packages.command(PROGRAM, &progress).await?.output().await.unwrap();
    Ok(String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn folders(packages: &Packages) -> Vec<String> {
    let names = std::fs::read_dir(packages.parent())
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().file_name().into_string());
    names.flatten().filter(|name| name.starts_with("tiny-") || name.starts_with(STAGING_PREFIX)).collect()
}

#[tokio::test]
async fn installs_that_race_leave_one_whole_folder_at_the_end_of_the_path() {
    let Some((_folder, setup)) = scratch(Settings::default()).await else { return };
    let [first, second] = [(); 2].map(|()| packages(&setup, "tiny-kit==1.0"));
    std::fs::create_dir_all(first.parent().join("partial-of-a-crash")).unwrap();
    std::fs::create_dir_all(first.locate().await.unwrap().1.join("half-installed-by-hand")).unwrap();
    let answer = Ok("42 True False\n".to_owned());
    assert_eq!(tokio::join!(run(&first), run(&second)), (answer.clone(), answer));
    assert_eq!(folders(&first).len(), 1);
}

#[tokio::test]
async fn a_python_without_pip_can_install() {
    let Some((folder, setup)) = scratch(Settings::default()).await else { return };
    let mut setup = Setup::clone(&setup);
    let bare = folder.path().join("bare");
    let mut venv = Command::new(Python::find(&setup).await.unwrap().program);
    assert!(venv.args(["-m", "venv", "--without-pip"]).arg(&bare).status().await.unwrap().success());
    setup.variables.insert("TOOLYARD_PYTHON".into(), bare.join("bin/python").display().to_string());
    let packages = packages(&Arc::new(setup), "tiny-kit==1.0");
    assert_eq!((run(&packages).await.unwrap().as_str(), folders(&packages).len()), ("42 True False\n", 1));
}

#[tokio::test]
async fn a_forbidden_install_names_a_command_that_works() {
    let Some((_folder, setup)) = scratch(Settings { allow_lazy_installs: false, ..Settings::default() }).await else {
        return;
    };
    let packages = packages(&setup, "tiny-kit==1.0");
    let refusal = run(&packages).await.unwrap_err().to_string();
    assert!(refusal.contains("allow_lazy_installs") && !setup.home.exists(), "{refusal}");
    let mut by_hand = python::command(Path::new("bash"), &setup);
    assert!(by_hand.args(["-c", refusal.split_once("run: ").unwrap().1]).output().await.unwrap().status.success());
    assert_eq!(run(&packages).await.unwrap(), "42 True False\n");
}

#[tokio::test]
async fn a_failed_install_leaves_nothing_and_makes_the_backend_unavailable() {
    let Some((_folder, setup)) = scratch(Settings::default()).await else { return };
    let packages = packages(&setup, "tiny-kit==1.0\nabsent==2.0");
    assert_eq!(packages.check().await, Ok(()));
    let error = run(&packages).await.unwrap_err();
    assert!(error.to_string().contains("for absent==2.0") && error.to_string().contains("by hand"), "{error}");
    assert_eq!((packages.check().await, folders(&packages)), (Err(error), Vec::new()));
}
