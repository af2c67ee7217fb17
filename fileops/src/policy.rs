//! Which paths the file tools refuse. It guards against mistakes; the terminal can still reach them.

use toolyard_environments::Shell;
use toolyard_registry::Host;

use crate::remote::Snapshot;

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
const OWN_STATE: [&str; 7] =
    ["config.toml", "config.yaml", "approvals.json", "conversations", "jobs.json", "owners", "state.db"];
const ENV_TEMPLATES: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];
const SAFE_ROOT_VARIABLE: &str = "TOOLYARD_WRITE_SAFE_ROOT";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    System,
    UserCredential,
    OwnCredential,
    OwnState,
    SafeRoot,
}

/// The paths with a role, each as it is spelt and as it really is.
#[derive(Debug, Clone, Default)]
pub(crate) struct Policy {
    /// Paths for the far end to resolve.
    pub(crate) landmarks: Vec<String>,
    /// A role, a landmark's index, and a path below the landmark.
    rules: Vec<(Role, usize, &'static str)>,
    resolved: Vec<String>,
}

impl Policy {
    pub(crate) fn for_reading(host: &Host, shell: &Shell) -> Self {
        let mut policy = Self::default();
        policy.add_under(Role::OwnCredential, &own_home(host, shell), &OWN_CREDENTIALS);
        policy
    }

    pub(crate) fn for_writing(host: &Host, shell: &Shell) -> Self {
        let mut policy = Self::for_reading(host, shell);
        policy.add_under(Role::OwnState, &own_home(host, shell), &OWN_STATE);
        policy.add_under(Role::UserCredential, shell.home(), &USER_CREDENTIALS);
        policy.add_system();
        if let Some(config) = host.variable("TOOLYARD_CONFIG").filter(|_| shell.capabilities().host) {
            policy.add(Role::OwnState, shell.resolve(config));
        }
        for root in host.variable(SAFE_ROOT_VARIABLE).unwrap_or_default().split(':').filter(|root| !root.is_empty()) {
            policy.add(Role::SafeRoot, if root.starts_with('~') { shell.resolve(root) } else { from_start(root) });
        }
        policy
    }

    fn add(&mut self, role: Role, path: String) {
        self.rules.push((role, self.landmarks.len(), ""));
        self.landmarks.push(path.trim_end_matches('/').to_owned());
    }

    fn add_system(&mut self) {
        self.rules.extend(SYSTEM.map(|path| (Role::System, self.landmarks.len(), &path[1..])));
        self.landmarks.push(String::new());
    }

    /// The folder may be a link, and so may each name in it.
    fn add_under(&mut self, role: Role, folder: &str, names: &[&'static str]) {
        let folder = folder.trim_end_matches('/');
        names.iter().for_each(|name| self.add(role, format!("{folder}/{name}")));
        self.rules.extend(names.iter().map(|name| (role, self.landmarks.len(), *name)));
        self.landmarks.push(folder.to_owned());
    }

    pub(crate) fn set_resolved(&mut self, landmarks: Vec<String>) {
        self.resolved = landmarks;
    }

    fn has_role(&self, wanted: Role, path: &str) -> bool {
        self.rules.iter().filter(|rule| rule.0 == wanted).any(|&(_, index, name)| {
            let mut spellings =
                [&self.landmarks[index]].into_iter().chain(self.resolved.get(index).filter(|x| !x.is_empty()));
            spellings
                .any(|folder| below(path, folder).is_some_and(|rest| name.is_empty() || below(rest, name).is_some()))
        })
    }

    fn any_name_has_role(&self, role: Role, file: &Snapshot) -> bool {
        [&file.entry, &file.target].into_iter().chain(&file.same_as).any(|path| self.has_role(role, path))
    }

    /// Whether the file's content must stay out of results.
    pub(crate) fn is_secret(&self, file: &Snapshot) -> bool {
        is_env_file(&file.entry) || is_env_file(&file.target) || self.any_name_has_role(Role::OwnCredential, file)
    }

    pub(crate) fn check_write(&self, file: &Snapshot) -> Result<(), String> {
        let protected = [
            (Role::System, "a system path"),
            (Role::UserCredential, "where credentials are kept"),
            (Role::OwnCredential, "one of toolyard's credential stores"),
            (Role::OwnState, "part of toolyard's settings or state"),
        ];
        let name = if file.path == file.target {
            file.path.clone()
        } else {
            format!("{} (really {})", file.path, file.target)
        };
        if let Some((_, what)) = protected.iter().find(|(role, _)| self.any_name_has_role(*role, file)) {
            return Err(format!("Write denied: {name} is {what}. Ask the user to make this change."));
        }
        let confined = self.rules.iter().any(|rule| rule.0 == Role::SafeRoot);
        if confined && ![&file.entry, &file.target].iter().all(|path| self.has_role(Role::SafeRoot, path)) {
            return Err(format!("Write denied: {name} is outside {SAFE_ROOT_VARIABLE}. Write inside it instead."));
        }
        Ok(())
    }
}

/// Whether a file's content must stay out of results, for a caller that has only its resolved path.
pub(crate) fn is_secret_path(host: &Host, shell: &Shell, path: &str) -> bool {
    let is_own_store = || {
        let mut policy = Policy::for_reading(host, shell);
        if shell.capabilities().host {
            let real = |path: &String| std::fs::canonicalize(path).unwrap_or_default().to_string_lossy().into_owned();
            policy.resolved = policy.landmarks.iter().map(real).collect();
        }
        policy.has_role(Role::OwnCredential, path)
    };
    is_env_file(path) || (OWN_CREDENTIALS.iter().any(|name| path.contains(name)) && is_own_store())
}

/// A relative path in a variable means what it meant when the program started, wherever the shell has gone.
fn from_start(path: &str) -> String {
    std::path::absolute(path).map_or_else(|_| path.to_owned(), |path| path.to_string_lossy().into_owned())
}

fn own_home(host: &Host, shell: &Shell) -> String {
    if shell.capabilities().host { from_start(&host.home().to_string_lossy()) } else { shell.resolve("~/.toolyard") }
}

/// What follows `folder` in `path`, if it is that folder or lies in it.
fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// `.env` and its variants, but not the templates that are meant to be shared.
fn is_env_file(path: &str) -> bool {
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
