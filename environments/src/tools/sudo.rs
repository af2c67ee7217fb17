//! Gives `SUDO_PASSWORD` to sudo through an askpass helper, which only sudo's own prompt runs.

use std::time::Duration;

use crate::credentials::SUDO_PASSWORD;
use crate::{Error, Output, Running, Script, Shell, quote, random_id};

const ASKPASS: &str = include_str!("../scripts/askpass.sh");
const STAND_IN: &str = include_str!("../scripts/sudo.sh");
const REFUSALS: [&str; 4] =
    ["incorrect password attempt", "sudo: a password is required", "sudo: a terminal is required", "Sorry, try again."];

/// Serves the password until it is dropped or its time is up.
pub(crate) struct Askpass {
    _feeder: Running,
}

/// Makes the script's `sudo` use the helper, if there is a password and the script mentions sudo.
pub(crate) async fn prepare(shell: &Shell, script: &mut Script, lifetime: Duration) -> Result<Option<Askpass>, Error> {
    let Some(password) = shell.lease.setup.variable(SUDO_PASSWORD).filter(|_| script.source.contains("sudo")) else {
        return Ok(None);
    };
    let source =
        format!("{}id={} seconds={}\n{ASKPASS}", shell.private_folder("sudo"), random_id(), lifetime.as_secs() + 5);
    let mut feeder = shell.start_raw(Script::new(source).stdin(password.to_owned())).await?;
    let (mut path, mut complaint) = (Vec::new(), String::new());
    while !path.ends_with(b"\n") {
        match feeder.next().await? {
            Output::Stdout(bytes) => path.extend(bytes),
            Output::Stderr(bytes) => complaint += &String::from_utf8_lossy(&bytes),
            Output::End(_) => {
                return Err(Error::Unavailable(format!("Could not prepare SUDO_PASSWORD for sudo: {complaint}")));
            }
        }
    }
    script.prelude += &format!(
        "__toolyard_askpass={}; builtin declare -F sudo >/dev/null || builtin eval {}; ",
        quote(path.trim_ascii_end()),
        quote(STAND_IN)
    );
    Ok(Some(Askpass { _feeder: feeder }))
}

pub(super) fn was_refused(command: &str, output: &str) -> bool {
    command.contains("sudo") && REFUSALS.iter().any(|refusal| output.contains(refusal))
}
