//! Which environment variables a script sees.

use toolyard_registry::is_network_variable;

/// A name with one of these in it, in any case, is taken for a credential's.
const DENIED_PARTS: [&str; 11] =
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "CREDS", "AUTH", "DSN", "WEBHOOK", "BEARER"];
/// The backend's settings, and options that change how every bash behaves. They would pass as `TERM` and `SHELL`.
const DENIED_PREFIXES: [&str; 2] = ["TERMINAL_", "SHELLOPTS"];
const ALLOWED_PREFIXES: [&str; 14] = [
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "LC_",
    "TERM",
    "TMP",
    "TEMP",
    "SHELL",
    "LOGNAME",
    "XDG_",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "CONDA",
];
const ALLOWED_NAMES: [&str; 6] =
    ["TZ", "LD_LIBRARY_PATH", "TOOLYARD_HOME", "TOOLYARD_PROFILE", "TOOLYARD_CONFIG", "TOOLYARD_ENV"];

/// Whether a script sees a variable.
/// The user's pass-through list decides first, then the deny list, and then the allow list.
pub(crate) fn is_visible(name: &str, passed_through: &[String]) -> bool {
    if passed_through.iter().any(|passed| passed == name) {
        return true;
    }
    let capitals = name.to_ascii_uppercase();
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if DENIED_PARTS.iter().any(|part| capitals.contains(part)) || starts_with_any(&DENIED_PREFIXES) {
        return false;
    }
    ALLOWED_NAMES.contains(&name) || starts_with_any(&ALLOWED_PREFIXES) || is_network_variable(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn denial_beats_the_allow_list_and_pass_through_beats_both() {
        let passed = ["MY_TOKEN".to_owned()];
        for name in ["PATH", "LC_ALL", "CONDA_PREFIX", "TMPDIR", "TZ", "MY_TOKEN", "https_proxy", "SSL_CERT_FILE"] {
            assert!(is_visible(name, &passed), "{name}");
        }
        for name in
            ["CONDA_TOKEN", "USER_password", "XDG_AUTHORITY", "DATABASE_URL", "TERMINAL_DOCKER_ENV", "MY_TOKEN2"]
        {
            assert!(!is_visible(name, &passed), "{name}");
        }
    }
}
