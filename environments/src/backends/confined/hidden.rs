//! Which paths are hidden unless the user says otherwise.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Setup;

/// The stores of credentials in the home folder.
const IN_HOME: &[&str] = &[
    ".ansible/galaxy_token",
    ".aws",
    ".azure",
    ".bash_history",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".docker",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".git-credential-cache",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".hermes",
    ".kube",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".m2/settings-security.xml",
    ".m2/settings.xml",
    ".modal.toml",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".oci",
    ".password-store",
    ".pgpass",
    ".pki",
    ".pulumi/credentials.json",
    ".pypirc",
    ".s3cfg",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".thunderbird",
    ".toolyard",
    ".vault-token",
    ".Xauthority",
    ".zsh_history",
];

/// The stores in `~/.config` and in `XDG_CONFIG_HOME`.
const IN_CONFIG_HOME: &[&str] = &[
    "1Password",
    "BraveSoftware",
    "chromium",
    "containers/auth.json",
    "doctl",
    "gcloud",
    "gh",
    "git/credentials",
    "github-copilot",
    "glab-cli",
    "google-chrome",
    "hub",
    "microsoft-edge",
    "op",
    "pypoetry/auth.toml",
    "rclone",
    "sops",
];

/// What root could read in the system's folders, since the sandbox keeps the user's id.
const IN_SYSTEM: &[&str] = &[
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
    "/var/lib/docker",
];

/// The variables whose value is the path of a store, or of the socket of an engine or an agent.
pub(super) const PATH_VARIABLES: &[&str] = &[
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "CONTAINER_HOST",
    "DOCKER_CERT_PATH",
    "DOCKER_CONFIG",
    "DOCKER_HOST",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GPG_AGENT_INFO",
    "KUBECONFIG",
    "NETRC",
    "PASSWORD_STORE_DIR",
    "SSH_AUTH_SOCK",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
];

/// The number of columns before the path in a line of `/proc/net/unix`.
const COLUMNS_BEFORE_PATH: usize = 7;

/// Lists the stores of credentials and the well-known sockets, whether or not they exist.
pub(super) fn usual_paths(setup: &Setup, home: Option<&Path>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = IN_SYSTEM.iter().map(PathBuf::from).collect();
    let mut add_below = |folder: Option<PathBuf>, names: &[&str]| {
        if let Some(folder) = folder {
            paths.extend(names.iter().map(|name| folder.join(name)));
        }
    };
    add_below(home.map(Path::to_owned), IN_HOME);
    add_below(home.map(|home| home.join(".config")), IN_CONFIG_HOME);
    add_below(setup.variable("XDG_CONFIG_HOME").map(PathBuf::from), IN_CONFIG_HOME);
    add_below(setup.variable("CARGO_HOME").map(PathBuf::from), &["credentials", "credentials.toml"]);
    for value in PATH_VARIABLES.iter().filter_map(|name| setup.variable(name)) {
        paths.extend(paths_in(value));
    }
    paths.retain(|path| path.is_absolute());
    paths
}

/// The paths in the value of one of the [`PATH_VARIABLES`], which may be a `unix://` address or a list.
pub(super) fn paths_in(value: &str) -> Vec<PathBuf> {
    if let Some(socket) = value.strip_prefix("unix://") {
        return vec![socket.into()];
    }
    if value.contains("://") {
        return Vec::new();
    }
    std::env::split_paths(value).filter(|path| path.is_absolute() && path != Path::new("/dev/null")).collect()
}

/// Lists the paths that this machine's Unix sockets are bound to. A read-only mount does not stop a connection to one.
///
/// The sandbox's own sockets belong to another network namespace, so they are not among these.
pub(super) fn bound_sockets() -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/thread-self/net/unix").unwrap_or_default();
    table.split(|byte| *byte == b'\n').filter_map(socket_path).collect()
}

fn socket_path(line: &[u8]) -> Option<PathBuf> {
    let mut rest = line;
    for _ in 0..COLUMNS_BEFORE_PATH {
        rest = rest.trim_ascii_start();
        rest = &rest[memchr::memchr(b' ', rest)? + 1..];
    }
    rest.starts_with(b"/").then(|| OsStr::from_bytes(rest).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_is_listed_by_its_whole_path() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("an agent.sock");
        let _listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
        assert!(bound_sockets().contains(&path));
        assert_eq!(socket_path(b"0000: 00000002 00000000 00010000 0001 01   812 @/abstract"), None);
        assert_eq!(socket_path(b"0000: 00000003 00000000 00000000 0001 03 20311"), None);
    }

    #[test]
    fn a_variable_may_name_a_socket_a_list_or_no_path() {
        assert_eq!(paths_in("unix:///a/engine.sock"), [Path::new("/a/engine.sock")]);
        assert_eq!(paths_in("/a/one:/a/two"), [Path::new("/a/one"), Path::new("/a/two")]);
        assert!(paths_in("tcp://engine.example:2375").is_empty());
    }
}
