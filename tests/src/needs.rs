//! What a test needs of the machine, and how it says that it is skipped without it.

use std::path::{Path, PathBuf};

/// The root of the repository.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// Whether a test that lacks something must fail: `TOOLYARD_TEST_STRICT=1`.
pub fn strict() -> bool {
    std::env::var_os("TOOLYARD_TEST_STRICT").is_some_and(|value| value == "1")
}

/// Says that the calling test is skipped and why, or fails it if tests are [`strict`]. Return after calling it.
#[track_caller]
pub fn skip_or_fail(reason: &str) {
    use std::io::Write;

    assert!(!strict(), "TOOLYARD_TEST_STRICT=1, and this test cannot run: {reason}");
    // The test harness hides what `eprintln!` prints in a test that passes.
    writeln!(std::io::stderr(), "skipped {}: {reason}", std::thread::current().name().unwrap_or("a test")).ok();
}

/// The `bin` folder of the Python environment made from `tests/requirements/NAME.txt`, or else how to make it.
pub fn find_venv(name: &str) -> Result<PathBuf, String> {
    let folder = format!("target/venvs/{name}");
    let bin = repository().join(&folder).join("bin");
    if bin.join("python").exists() {
        return Ok(bin);
    }
    Err(format!("run `python3 -m venv {folder} && {folder}/bin/pip install -r tests/requirements/{name}.txt`"))
}

/// The `bin` folder of a Python environment. If it is missing, the test is skipped with [`skip_or_fail`].
pub fn venv(name: &str) -> Option<PathBuf> {
    find_venv(name).inspect_err(|advice| skip_or_fail(advice)).ok()
}

/// Where a program is on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Where a program is on `PATH`. If it is missing, the test is skipped with [`skip_or_fail`].
#[track_caller]
pub fn program(name: &str) -> Option<PathBuf> {
    let found = find_program(name);
    if found.is_none() {
        skip_or_fail(&format!("`{name}` is not on PATH"));
    }
    found
}
