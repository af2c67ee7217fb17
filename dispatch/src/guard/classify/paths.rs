//! What a path is, judged by its text alone.

use super::Walker;
use super::text::{NAME, UNKNOWN, is_one_of, is_placeholder};

const SYSTEM_ROOTS: &str = "/bin /boot /dev /etc /home /lib /lib32 /lib64 /opt /proc /root /run /sbin /srv /sys /usr /var \
    /usr/bin /usr/lib /usr/lib64 /usr/local /usr/sbin /usr/share /var/lib \
    /Applications /Library /System /Users /private /private/etc /private/var";
const SYSTEM_FILES: &str = "/bin /boot /etc /lib /lib32 /lib64 /proc/sys /sbin /sys /usr/bin /usr/lib /usr/lib64 /usr/sbin \
    /var/spool/cron /run/docker.sock /var/run/docker.sock /System /private/etc";
const HOME_FILES: &str = ".ssh .aws .azure .gnupg .kube .docker .toolyard .config/gcloud .config/gh .config/fish .netrc .npmrc \
    .pgpass .pypirc .git-credentials .cargo/credentials.toml .bashrc .bash_profile .bash_login .bash_logout .profile .zshrc \
    .zshenv .zprofile .zlogin";
const DISKS: &str = "sd hd vd xvd nvme nbd mmcblk md dm- disk rdisk mapper/ root";
/// A longer path is unknown; the kernel would not take it.
pub(super) const MAX_PATH: usize = 4096;

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The part of `path` below `directory`, which is empty for the directory itself.
fn below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory).filter(|_| !directory.is_empty())?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

fn is_within(path: &str, directories: &str) -> bool {
    directories.split_ascii_whitespace().any(|directory| below(path, directory).is_some())
}

/// Whether a name could stand for every entry of its directory.
fn is_everything(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|character| "*?.[]!^".contains(character))
}

/// Drops `.` and folds `..`. The result starts with `/` or is unknown.
fn normalised(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => {
                if names.pop().is_some_and(|left: &str| left.replace(NAME, "").contains(is_placeholder)) {
                    return UNKNOWN.into();
                }
            }
            name => names.push(name),
        }
    }
    match path.len() {
        ..=MAX_PATH if path.starts_with('/') => format!("/{}", names.join("/")),
        _ => format!("{UNKNOWN}/{}", names.last().filter(|name| name.len() < MAX_PATH).unwrap_or(&"")),
    }
}

pub(super) fn is_disk(path: &str) -> bool {
    path.strip_prefix("/dev/")
        .is_some_and(|name| DISKS.split(' ').any(|prefix| name.starts_with(prefix)) || is_one_of(name, "mem kmem port"))
}

impl Walker<'_> {
    /// Every place that a path may mean, the intended one first.
    pub(super) fn resolve(&self, path: &str) -> Vec<String> {
        if path.starts_with(|first| first == '/' || is_placeholder(first)) && !path.starts_with(NAME) {
            return vec![normalised(path)];
        }
        self.state.directories.iter().map(|directory| normalised(&format!("{directory}/{path}"))).collect()
    }

    pub(super) fn may_be(&self, path: &str, test: impl Fn(&str) -> bool) -> bool {
        self.resolve(path).iter().any(|resolved| test(resolved))
    }

    pub(super) fn is_download(&self, path: &str) -> bool {
        !self.downloads.is_empty() && self.may_be(path, |resolved| self.downloads.contains(resolved))
    }

    fn temp_dirs(&self) -> [&str; 5] {
        [self.place.temp_dir, "/tmp", "/var/tmp", "/private/tmp", "/dev/shm"]
    }

    /// Whether it is something particular below a temporary directory.
    pub(super) fn is_scratch(&self, path: &str) -> bool {
        let is_particular = |name: &str| {
            let known: String =
                name.replace(NAME, "x").chars().filter(|character| !is_placeholder(*character)).collect();
            !known.is_empty() && !is_everything(&known)
        };
        self.temp_dirs()
            .iter()
            .filter_map(|directory| below(path, directory))
            .any(|rest| is_particular(rest.split('/').next().unwrap_or(rest)) && !self.is_vital(path))
    }

    /// Whether it is the root, a home or a system directory, or all that is in one.
    pub(super) fn is_vital(&self, mut path: &str) -> bool {
        while let Some((parent, _)) = path.rsplit_once('/').filter(|(_, name)| is_everything(name)) {
            path = parent;
        }
        let is_a_home = ["/home", "/Users"]
            .iter()
            .filter_map(|homes| below(path, homes))
            .any(|user| !user.contains('/') && !user.contains(is_placeholder));
        let holds_home = below(self.place.home, path).is_some() && !self.temp_dirs().contains(&path);
        let globs_system = path.strip_suffix('*').is_some_and(|start| {
            SYSTEM_ROOTS
                .split_ascii_whitespace()
                .any(|root| root.strip_prefix(start).is_some_and(|end| !end.contains('/')))
        });
        matches!(path, "" | "/") || is_one_of(path, SYSTEM_ROOTS) || is_a_home || holds_home || globs_system
    }

    pub(super) fn is_sensitive(&self, path: &str) -> bool {
        let in_any_home = ["/home", "/Users"].iter().filter_map(|homes| Some(below(path, homes)?.split_once('/')?.1));
        let mut in_homes =
            [self.place.home, "/root"].into_iter().filter_map(|home| below(path, home)).chain(in_any_home);
        let name = file_name(path);
        let is_example = is_one_of(name.rsplit('.').next().unwrap_or(name), "example sample template dist defaults");
        let holds_secrets =
            is_one_of(name, ".env .envrc authorized_keys") || (name.starts_with(".env.") && !is_example);
        let is_setting = |rest: &str| {
            rest.is_empty() || is_one_of(rest, "config.toml approvals.json .env") || is_within(rest, "mcp-tokens")
        };
        is_within(path, SYSTEM_FILES)
            || in_homes.any(|rest| is_within(rest, HOME_FILES))
            || (path.starts_with(UNKNOWN) && name.starts_with('.') && is_one_of(name, HOME_FILES))
            || below(path, self.place.settings_dir).is_some_and(is_setting)
            || (holds_secrets && !self.is_scratch(path))
    }

    /// Whether it is in the directory that the command starts in, and that is a project's.
    pub(super) fn is_in_project(&self, path: &str) -> bool {
        !self.around.remote && !self.is_vital(self.place.directory) && below(path, self.place.directory).is_some()
    }

    pub(super) fn surely_exists(&self, directory: &str) -> bool {
        matches!(directory, "/" | "/tmp" | "/etc" | "/usr" | "/var")
            || [self.place.home, self.place.temp_dir, self.place.directory].contains(&directory)
            || self.created_dirs.contains(directory)
    }
}
