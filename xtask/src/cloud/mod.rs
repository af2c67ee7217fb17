//! Fixtures for the cloud backends: a stand-in on loopback, or with `--live` the real service.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::fixture::{self, Backend, Fixture};
use crate::process;

pub(crate) const BACKENDS: &[Backend] = &[
    Backend { name: "modal", start: |fixture| start(fixture, &MODAL) },
    Backend { name: "modal-managed", start: |fixture| start(fixture, &MODAL_MANAGED) },
    Backend { name: "daytona", start: |fixture| start(fixture, &DAYTONA) },
];

struct Service {
    stand_in: &'static str,
    selection: &'static [(&'static str, &'static str)],
    credentials: &'static [&'static str],
}

const MODAL: Service = Service {
    stand_in: "modal",
    selection: &[("TERMINAL_ENV", "modal"), ("TERMINAL_MODAL_MODE", "direct")],
    credentials: &["MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"],
};
const MODAL_MANAGED: Service = Service {
    stand_in: "modal-managed",
    selection: &[("TERMINAL_ENV", "modal"), ("TERMINAL_MODAL_MODE", "managed")],
    credentials: &["TOOL_GATEWAY_USER_TOKEN"],
};
const DAYTONA: Service =
    Service { stand_in: "daytona", selection: &[("TERMINAL_ENV", "daytona")], credentials: &["DAYTONA_API_KEY"] };

/// Variables that could lead a run to a real account.
const ACCOUNT_PREFIXES: &[&str] = &["MODAL_", "DAYTONA_", "TOOL_GATEWAY_"];

fn start(fixture: &mut Fixture, service: &Service) -> Result<()> {
    for (name, value) in service.selection {
        fixture.set(*name, value);
    }
    if fixture.live() { use_account(fixture, service) } else { start_stand_in(fixture, service) }
}

fn use_account(fixture: &mut Fixture, service: &Service) -> Result<()> {
    for name in service.credentials {
        ensure!(std::env::var_os(name).is_some_and(|value| !value.is_empty()), "--live needs {name}");
    }
    // A sandbox that is not persistent is deleted when its test ends, so a run leaves nothing to pay for.
    fixture.set("TERMINAL_CONTAINER_PERSISTENT", "false");
    // A test that crashes on purpose, or asks for persistence, does leave one. Prune sees only the fixture's home.
    let program = crate::target().join("debug/toolyard-under-test");
    if program.exists() {
        let mut prune = fixture.command(program);
        fixture.on_teardown(move || process::output(prune.args(["env", "prune"])).map(drop));
    }
    Ok(())
}

fn start_stand_in(fixture: &mut Fixture, service: &Service) -> Result<()> {
    let mut namespaces = Command::new(fixture::find_program(&["unshare"])?);
    process::output(namespaces.args(["--map-root-user", "--mount", "--pid", "--fork", "true"]))
        .context("the stand-ins need Linux user namespaces")?;
    let python = python()?;
    let mut command = Command::new(&python);
    command.args(["-m", "standins", service.stand_in]).current_dir(crate::root().join("xtask"));
    command.env("TMPDIR", fixture.folder()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let output = fixture.serve(&mut command)?.stdout.take().context("the stand-in has no output")?;
    let mut line = String::new();
    BufReader::new(output).read_line(&mut line)?;
    let variables: BTreeMap<String, String> = serde_json::from_str(&line).context("the stand-in did not start")?;
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if ACCOUNT_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            fixture.unset(name);
        }
    }
    for (name, value) in variables {
        fixture.set(name, value);
    }
    fixture.set("TOOLYARD_PYTHON", python);
    Ok(())
}

fn python() -> Result<PathBuf> {
    let venv = crate::target().join("venvs/cloud");
    ensure!(
        venv.join("bin/python").exists(),
        "run `python3 -m venv {0} && {0}/bin/pip install -r tests/requirements/cloud.txt`",
        venv.display()
    );
    Ok(venv.join("bin/python"))
}
