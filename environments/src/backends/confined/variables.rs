//! The variables that the sandbox starts with.

use std::collections::BTreeMap;

use super::hidden::{PATH_VARIABLES, paths_in};
use super::layout::{Layout, real};
use crate::Setup;
use crate::shell::credentials;

/// The port of the proxy on the sandbox's own loopback. It is fixed, since a shell's state outlives a sandbox, and lies
/// above the ports that Linux hands out by itself.
pub(super) const PROXY_PORT: u16 = 61_080;

const PROXY_VARIABLES: [&str; 6] = ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// These lead to services of the host that cannot be reached, or would send a program past the proxy.
const DEAD_ENDS: [&str; 11] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "FTP_PROXY",
    "GIT_ASKPASS",
    "NO_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_PROXY",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "TMUX",
    "WAYLAND_DISPLAY",
];
/// A variable is taken for a credential if one of the words of its name is among these.
const SECRET_WORDS: [&str; 9] =
    ["APIKEY", "CREDENTIALS", "KEY", "PASSPHRASE", "PASSWD", "PASSWORD", "PGPASSWORD", "SECRET", "TOKEN"];

/// Returns the host's variables, less its credentials, and with the private temporary folder and the proxy.
pub(super) fn for_sandbox(setup: &Setup, layout: &Layout) -> BTreeMap<String, String> {
    let mut variables = credentials::starting_variables(setup);
    variables.retain(|name, value| setup.settings.env_passthrough.contains(name) || !is_withheld(name, value, layout));
    for name in ["TMP", "TEMP"] {
        variables.remove(name);
    }
    variables.insert("TMPDIR".into(), "/tmp".into());
    for name in PROXY_VARIABLES {
        variables.insert(name.into(), format!("http://127.0.0.1:{PROXY_PORT}"));
    }
    variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    variables
}

fn is_withheld(name: &str, value: &str, layout: &Layout) -> bool {
    if PATH_VARIABLES.contains(&name) {
        return !paths_in(value).iter().any(|path| layout.is_lifted(&real(path)));
    }
    DEAD_ENDS.iter().any(|dead_end| dead_end.eq_ignore_ascii_case(name)) || looks_secret(name)
}

fn looks_secret(name: &str) -> bool {
    // Git fails if it is given a count of settings and one of their keys is missing.
    if name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    name.split('_').any(|word| SECRET_WORDS.iter().any(|secret| secret.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_known_by_a_whole_word_of_its_name() {
        for name in ["AWS_SECRET_ACCESS_KEY", "NPM_TOKEN", "CARGO_REGISTRIES_MINE_TOKEN", "db_password", "PGPASSWORD"] {
            assert!(looks_secret(name), "{name}");
        }
        for name in ["PATH", "MAX_TOKENS", "TOKENIZERS_PARALLELISM", "KEYBOARD", "GIT_CONFIG_KEY_0"] {
            assert!(!looks_secret(name), "{name}");
        }
    }
}
