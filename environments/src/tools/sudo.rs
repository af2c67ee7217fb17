//! Gives `SUDO_PASSWORD` to sudo through an askpass helper, which only sudo's own prompt runs.

use std::time::Duration;

use crate::shell::credentials::SUDO_PASSWORD;
use crate::{Error, Output, Running, Script, Shell, compact_script, quote, random_id};

/// This holds a here-document, so it is sent as it is.
const ASKPASS: &str = include_str!("askpass.sh");
const STAND_IN: &str = include_str!("sudo.sh");
/// How much longer than its command a helper serves, since it starts first.
const SPARE_SECONDS: u64 = 5;
/// What sudo, and then sudo-rs, say when they get no usable password.
const REFUSALS: [&str; 6] = [
    "incorrect password attempt",
    "sudo: a password is required",
    "sudo: a terminal is required",
    "Sorry, try again.",
    "interactive authentication is required",
    "Authentication failed, try again.",
];

/// Serves the password until it is dropped or its time is up.
pub(super) struct Askpass {
    _server: Running,
}

/// Makes the script's `sudo` use the helper, if there is a password and the script mentions sudo.
pub(super) async fn prepare(shell: &Shell, script: &mut Script, lifetime: Duration) -> Result<Option<Askpass>, Error> {
    let Some(password) = shell.lease.setup.variable(SUDO_PASSWORD) else { return Ok(None) };
    if !script.source.contains("sudo") {
        return Ok(None);
    }
    let seconds = lifetime.as_secs().saturating_add(SPARE_SECONDS);
    let source = format!("{}id={} seconds={seconds}\n{ASKPASS}", shell.private_folder("sudo"), random_id());
    let mut server = shell.start_raw(Script::new(source).stdin(password.to_owned())).await?;
    let helper_path = read_helper_path(&mut server).await?;
    script.prelude += &format!(
        "__toolyard_askpass={}; builtin declare -F sudo >/dev/null || builtin eval {}; ",
        quote(helper_path.trim_ascii_end()),
        quote(compact_script(STAND_IN))
    );
    Ok(Some(Askpass { _server: server }))
}

async fn read_helper_path(server: &mut Running) -> Result<Vec<u8>, Error> {
    let mut path = Vec::new();
    let mut complaint = String::new();
    while !path.ends_with(b"\n") {
        match server.next().await? {
            Output::Stdout(bytes) => path.extend(bytes),
            Output::Stderr(bytes) => complaint += &String::from_utf8_lossy(&bytes),
            Output::End(_) => {
                return Err(Error::Unavailable(format!("Could not prepare SUDO_PASSWORD for sudo: {complaint}")));
            }
        }
    }
    Ok(path)
}

/// Whether a command's output shows that sudo did not accept the password, or got none.
pub(super) fn was_refused(command: &str, output: &str) -> bool {
    command.contains("sudo") && REFUSALS.iter().any(|refusal| output.contains(refusal))
}
