//! Which paths are refused for reading or writing. This guards against mistakes; the terminal can still reach them.

use toolyard_environments::{Capability, Shell};
use toolyard_registry::Host;

use crate::remote::snapshot::{Snapshot, path_below};

const SYSTEM: [&str; 9] = [
    "/etc",
    "/boot",
    "/proc",
    "/sys",
    "/usr/lib/systemd",
    "/lib/systemd",
    "/private/etc",
    "/run/docker.sock",
    "/var/run/docker.sock",
];
const USER_CREDENTIALS: [&str; 15] = [
    ".ssh",
    ".aws",
    ".azure",
    ".docker",
    ".gnupg",
    ".kube",
    ".config/gcloud",
    ".config/gh",
    ".cargo/credentials.toml",
    ".git-credentials",
    ".modal.toml",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
];
const OWN_CREDENTIALS: [&str; 3] = [".env", "auth.json", "mcp-tokens"];
const OWN_STATE: [&str; 11] = [
    "config.toml",
    "config.yaml",
    "approvals.json",
    "grants.json",
    "questions.json",
    "conversations",
    "jobs.json",
    "owners",
    "record",
    "last-call",
    "state.db",
];
const ENV_TEMPLATES: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];
const SAFE_ROOT_VARIABLE: &str = "TOOLYARD_WRITE_SAFE_ROOT";

/// Why a path is protected or, for a safe root, allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    System,
    UserCredential,
    OwnCredential,
    OwnState,
    SafeRoot,
}

/// Gives a role to everything at or below one path.
#[derive(Debug, Clone, Copy)]
struct Rule {
    role: Role,
    /// The index of the protected path that the rule starts from.
    base: usize,
    /// The rest of the path, below that one. It may be empty.
    rest: &'static str,
}

/// The paths with a role, each as it is spelt and as it really is.
#[derive(Debug, Clone, Default)]
pub(super) struct Policy {
    rules: Vec<Rule>,
    protected_paths: Vec<String>,
    /// Where each protected path leads, once the far end has said. It is empty for one that does not exist.
    resolved_paths: Vec<String>,
}

impl Policy {
    pub(super) fn for_reading(host: &Host, shell: &Shell) -> Self {
        let mut policy = Self::default();
        policy.add_under(Role::OwnCredential, &own_home(host, shell), &OWN_CREDENTIALS);
        policy
    }

    pub(super) fn for_writing(host: &Host, shell: &Shell) -> Self {
        let mut policy = Self::for_reading(host, shell);
        policy.add_under(Role::OwnState, &own_home(host, shell), &OWN_STATE);
        policy.add_under(Role::UserCredential, shell.home(), &USER_CREDENTIALS);
        policy.add_system();
        if let Some(config) = host.variable("TOOLYARD_CONFIG").filter(|_| sees_host_files(shell)) {
            policy.add(Role::OwnState, &shell.resolve(config));
        }
        let safe_roots = host.variable(SAFE_ROOT_VARIABLE).unwrap_or_default();
        for root in safe_roots.split(':').filter(|root| !root.is_empty()) {
            let root = if root.starts_with('~') { shell.resolve(root) } else { absolute_at_start(root) };
            policy.add(Role::SafeRoot, &root);
        }
        policy
    }

    /// Returns the paths that the far end has to resolve.
    pub(super) fn protected_paths(&self) -> &[String] {
        &self.protected_paths
    }

    /// Returns this policy, knowing where each of its protected paths leads.
    pub(super) fn resolved(&self, resolved_paths: Vec<String>) -> Self {
        Self { resolved_paths, ..self.clone() }
    }

    /// Whether the file's content must stay out of results.
    pub(super) fn is_secret(&self, file: &Snapshot) -> bool {
        is_env_file(&file.entry) || is_env_file(&file.target) || self.any_name_has_role(Role::OwnCredential, file)
    }

    /// Fails with a message if the file may not be written.
    pub(super) fn check_write(&self, file: &Snapshot) -> Result<(), String> {
        let mut name = file.path.clone();
        if file.path != file.target {
            name += &format!(" (really {})", file.target);
        }
        for (role, description) in [
            (Role::System, "a system path"),
            (Role::UserCredential, "where credentials are kept"),
            (Role::OwnCredential, "one of toolyard's credential stores"),
            (Role::OwnState, "part of toolyard's settings or state"),
        ] {
            if self.any_name_has_role(role, file) {
                return Err(format!("Write denied: {name} is {description}. Ask the user to make this change."));
            }
        }
        let has_safe_roots = self.rules.iter().any(|rule| rule.role == Role::SafeRoot);
        let is_inside = self.has_role(Role::SafeRoot, &file.entry) && self.has_role(Role::SafeRoot, &file.target);
        if has_safe_roots && !is_inside {
            return Err(format!("Write denied: {name} is outside {SAFE_ROOT_VARIABLE}. Write inside it instead."));
        }
        Ok(())
    }

    fn add(&mut self, role: Role, path: &str) {
        self.add_rules(role, path, [""]);
    }

    fn add_system(&mut self) {
        self.add_rules(Role::System, "/", SYSTEM.map(|path| path.trim_start_matches('/')));
    }

    /// Protects names in a folder. The folder may be a link, and so may each name in it, so all are resolved.
    fn add_under(&mut self, role: Role, folder: &str, names: &[&'static str]) {
        for name in names {
            self.add(role, &format!("{}/{name}", folder.trim_end_matches('/')));
        }
        self.add_rules(role, folder, names.iter().copied());
    }

    fn add_rules(&mut self, role: Role, base_path: &str, rests: impl IntoIterator<Item = &'static str>) {
        let base = self.protected_paths.len();
        self.protected_paths.push(base_path.trim_end_matches('/').to_owned());
        self.rules.extend(rests.into_iter().map(|rest| Rule { role, base, rest }));
    }

    fn has_role(&self, role: Role, path: &str) -> bool {
        self.rules.iter().any(|rule| rule.role == role && self.covers(rule, path))
    }

    fn covers(&self, rule: &Rule, path: &str) -> bool {
        let lies_under = |base: &String| match path_below(path, base) {
            Some(below_base) => rule.rest.is_empty() || path_below(below_base, rule.rest).is_some(),
            None => false,
        };
        let resolved_base = self.resolved_paths.get(rule.base).filter(|base| !base.is_empty());
        lies_under(&self.protected_paths[rule.base]) || resolved_base.is_some_and(lies_under)
    }

    fn any_name_has_role(&self, role: Role, file: &Snapshot) -> bool {
        [&file.entry, &file.target].into_iter().chain(&file.same_as).any(|path| self.has_role(role, path))
    }
}

/// Whether a file's content must stay out of results, for a caller that has only its resolved path.
pub(crate) fn is_secret_path(host: &Host, shell: &Shell, path: &str) -> bool {
    if is_env_file(path) {
        return true;
    }
    // A search asks this of every file, so the policy is built only for a path that could be one of its own.
    if !OWN_CREDENTIALS.iter().any(|name| path.contains(name)) {
        return false;
    }
    let mut policy = Policy::for_reading(host, shell);
    if sees_host_files(shell) {
        let resolve = |path: &String| std::fs::canonicalize(path).unwrap_or_default().to_string_lossy().into_owned();
        policy.resolved_paths = policy.protected_paths.iter().map(resolve).collect();
    }
    policy.has_role(Role::OwnCredential, path)
}

fn sees_host_files(shell: &Shell) -> bool {
    shell.capabilities().has(Capability::HostFiles)
}

/// A relative path in a variable means what it meant when the program started, wherever the shell has gone since.
fn absolute_at_start(path: &str) -> String {
    std::path::absolute(path).map_or_else(|_| path.to_owned(), |path| path.to_string_lossy().into_owned())
}

/// Returns where toolyard keeps its own files on the machine that the shell runs on.
fn own_home(host: &Host, shell: &Shell) -> String {
    if sees_host_files(shell) {
        absolute_at_start(&host.home().to_string_lossy())
    } else {
        shell.resolve("~/.toolyard")
    }
}

/// Whether a file is `.env` or one of its variants, and not a template that is meant to be shared.
#[doc(hidden)]
pub fn is_env_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let is_variant = name.starts_with(".env.") && !name.split('.').any(|part| ENV_TEMPLATES.contains(&part));
    name == ".env" || name == ".envrc" || is_variant
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judged as text, so that no test ever aims a write at such a path.
    #[test]
    fn system_paths_are_known_by_whole_names() {
        let mut policy = Policy::default();
        policy.add_system();
        for path in ["/etc", "/etc/passwd", "/boot/grub/grub.cfg", "/run/docker.sock", "/usr/lib/systemd/system/a"] {
            assert!(policy.has_role(Role::System, path), "{path}");
        }
        for path in ["/etcetera/a", "/home/me/etc/passwd", "/usr/lib/a", "/run/docker.sock.txt", "/tmp/a"] {
            assert!(!policy.has_role(Role::System, path), "{path}");
        }
    }

    #[test]
    fn env_files_are_secret_and_their_templates_are_not() {
        assert_eq!([".env", "/a/.env.local", "/a/.ENV", "/a/.envrc"].map(is_env_file), [true; 4]);
        assert_eq!([".env.example", "/a/.env.local.sample", "/.env/a.py", "/a/env"].map(is_env_file), [false; 4]);
    }
}
