//! What a path is, judged by its text alone.

use super::options::is_one_of;
use super::placeholders::{NAME, UNKNOWN, is_placeholder};
use super::walker::Walker;

/// The directories that hold the homes of all users.
const HOME_PARENTS: [&str; 2] = ["/home", "/Users"];
/// The directories that a system cannot do without.
const SYSTEM_ROOTS: &str = "/bin /boot /dev /etc /home /lib /lib32 /lib64 /opt /proc /root /run /sbin /srv /sys /usr /var \
    /usr/bin /usr/lib /usr/lib64 /usr/local /usr/sbin /usr/share /var/lib \
    /Applications /Library /System /Users /private /private/etc /private/var";
/// The places where any write alters the system.
const SYSTEM_FILES: &str = "/bin /boot /etc /lib /lib32 /lib64 /proc/sys /sbin /sys /usr/bin /usr/lib /usr/lib64 /usr/sbin \
    /var/spool/cron /run/docker.sock /var/run/docker.sock /System /private/etc";
/// The credentials and start-up files in a home directory.
const HOME_FILES: &str = ".ssh .aws .azure .gnupg .kube .docker .toolyard .config/gcloud .config/gh .config/fish .netrc .npmrc \
    .pgpass .pypirc .git-credentials .cargo/credentials.toml .bashrc .bash_profile .bash_login .bash_logout .profile .zshrc \
    .zshenv .zprofile .zlogin";
/// Where a sandbox's home holds the copies of projects. Their files are the agent's to work on.
const PROJECT_COPIES: &str = ".toolyard/copies";
/// How the names of disks in `/dev` start.
const DISKS: &str = "sd hd vd xvd nvme nbd mmcblk md dm- disk rdisk mapper/ root";
/// The longest path that the kernel takes. A longer one counts as unknown.
pub(super) const MAX_PATH: usize = 4096;

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The part of `path` below `directory`, which is empty for the directory itself.
pub(super) fn below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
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

/// Drops `.` and folds `..`. The result starts with `/`, or else with [`UNKNOWN`].
fn normalised(path: &str) -> String {
    let mut names: Vec<&str> = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => {
                // Any placeholder but `NAME` may stand for several levels, so its parent is unknown.
                let parent_is_unknown = names.pop().is_some_and(|left| left.replace(NAME, "").contains(is_placeholder));
                if parent_is_unknown {
                    return UNKNOWN.into();
                }
            }
            name => names.push(name),
        }
    }
    if path.starts_with('/') && path.len() <= MAX_PATH {
        return format!("/{}", names.join("/"));
    }
    let last_name = names.pop().filter(|name| name.len() < MAX_PATH).unwrap_or_default();
    format!("{UNKNOWN}/{last_name}")
}

/// Whether the target of a redirection names a descriptor, as in `2>&1`, wherever the shell is.
pub(super) fn is_descriptor(target: &str) -> bool {
    target == "-" || target.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a resolved path is a disk, or the machine's memory.
pub(super) fn is_disk(path: &str) -> bool {
    let Some(name) = path.strip_prefix("/dev/") else { return false };
    DISKS.split(' ').any(|prefix| name.starts_with(prefix)) || is_one_of(name, "mem kmem port")
}

/// Whether a name picks particular entries of its directory, whatever its placeholders stand for.
fn is_particular(name: &str) -> bool {
    let known: String = name.replace(NAME, "x").chars().filter(|character| !is_placeholder(*character)).collect();
    !known.is_empty() && !is_everything(&known)
}

/// Whether a path is a glob such as `/us*`, which takes in a system directory.
fn globs_system_root(path: &str) -> bool {
    let Some(start) = path.strip_suffix('*') else { return false };
    let mut rests = SYSTEM_ROOTS.split_ascii_whitespace().filter_map(|root| root.strip_prefix(start));
    rests.any(|rest| !rest.contains('/'))
}

/// Whether a file of this name holds secrets or grants access, wherever it is.
fn is_secret_name(name: &str) -> bool {
    let extension = name.rsplit('.').next().unwrap_or(name);
    let is_example = is_one_of(extension, "example sample template dist defaults");
    is_one_of(name, ".env .envrc authorized_keys") || (name.starts_with(".env.") && !is_example)
}

impl Walker<'_> {
    /// Every place that a path may mean, the intended one first.
    pub(super) fn resolve(&self, path: &str) -> Vec<String> {
        let may_be_absolute = path.starts_with('/') || (path.starts_with(is_placeholder) && !path.starts_with(NAME));
        if may_be_absolute {
            return vec![normalised(path)];
        }
        self.state.directories.iter().map(|directory| normalised(&format!("{directory}/{path}"))).collect()
    }

    /// Whether any place that a path may mean passes the test.
    pub(super) fn may_be(&self, path: &str, test: impl Fn(&str) -> bool) -> bool {
        self.resolve(path).iter().any(|resolved| test(resolved))
    }

    pub(super) fn is_download(&self, path: &str) -> bool {
        !self.downloads.is_empty() && self.may_be(path, |resolved| self.downloads.contains(resolved))
    }

    fn temp_dirs(&self) -> [&str; 5] {
        [self.place.temp_dir, "/tmp", "/var/tmp", "/private/tmp", "/dev/shm"]
    }

    /// Whether a resolved path is something particular below a temporary directory, and so is fine to lose.
    pub(super) fn is_temporary(&self, path: &str) -> bool {
        let mut rests = self.temp_dirs().into_iter().filter_map(|directory| below(path, directory));
        rests.any(|rest| is_particular(rest.split('/').next().unwrap_or(rest))) && !self.is_vital(path)
    }

    /// Whether a resolved path is temporary, and neither holds a folder that is worth keeping nor is in one.
    pub(super) fn is_disposable(&self, path: &str) -> bool {
        let before_any_glob = path.split(['*', '?', '[']).next().unwrap_or(path);
        let may_hold = |folder: &str| match before_any_glob.len() < path.len() {
            true => folder.starts_with(before_any_glob),
            false => below(folder, path).is_some(),
        };
        let overlaps = |folder: &String| below(path, folder).is_some() || may_hold(folder);
        self.is_temporary(path) && !self.place.kept_folders.iter().any(overlaps)
    }

    /// Whether a resolved path is one of the files in which a person's answers are kept for a retry.
    pub(super) fn is_answer_store(&self, path: &str) -> bool {
        below(path, self.place.settings_dir).is_some_and(|rest| is_one_of(rest, "questions.json grants.json"))
    }

    /// Whether a resolved path is the root, a home or a system directory, or all that is in one.
    pub(super) fn is_vital(&self, mut path: &str) -> bool {
        while let Some((parent, name)) = path.rsplit_once('/')
            && is_everything(name)
        {
            path = parent;
        }
        let mut below_home_parents = HOME_PARENTS.iter().filter_map(|parent| below(path, parent));
        let is_a_home = below_home_parents.any(|user| !user.contains('/') && !user.contains(is_placeholder));
        let holds_own_home = below(self.place.home, path).is_some() && !self.temp_dirs().contains(&path);
        matches!(path, "" | "/")
            || is_one_of(path, SYSTEM_ROOTS)
            || is_a_home
            || holds_own_home
            || globs_system_root(path)
    }

    /// Whether a resolved path is a credential, a start-up file, a system file or one of toolyard's settings.
    pub(super) fn is_sensitive(&self, path: &str) -> bool {
        is_within(path, SYSTEM_FILES)
            || self.is_home_file(path)
            || self.is_toolyard_setting(path)
            || (is_secret_name(file_name(path)) && !self.is_temporary(path))
    }

    /// Whether a resolved path is one of the [`HOME_FILES`] of any user, or may be one.
    fn is_home_file(&self, path: &str) -> bool {
        let in_known_homes = [self.place.home, "/root"].into_iter().filter_map(|home| below(path, home));
        let in_other_homes = HOME_PARENTS.iter().filter_map(|parent| {
            let (_user, rest) = below(path, parent)?.split_once('/')?;
            Some(rest)
        });
        let in_unknown_place = path.starts_with(UNKNOWN) && is_one_of(file_name(path), HOME_FILES);
        let is_listed = |rest: &str| is_within(rest, HOME_FILES) && !is_within(rest, PROJECT_COPIES);
        in_unknown_place || in_known_homes.chain(in_other_homes).any(is_listed)
    }

    fn is_toolyard_setting(&self, path: &str) -> bool {
        let Some(rest) = below(path, self.place.settings_dir) else { return false };
        rest.is_empty() || is_one_of(rest, "config.toml approvals.json .env") || is_within(rest, "mcp-tokens")
    }

    /// Whether a resolved path is in the directory that the command starts in. A vital directory is no project.
    pub(super) fn is_in_project(&self, path: &str) -> bool {
        !self.surroundings.is_remote
            && !self.is_vital(self.place.directory)
            && below(path, self.place.directory).is_some()
    }

    /// Whether a `cd` into this resolved directory cannot fail.
    pub(super) fn surely_exists(&self, directory: &str) -> bool {
        matches!(directory, "/" | "/tmp" | "/etc" | "/usr" | "/var")
            || [self.place.home, self.place.temp_dir, self.place.directory].contains(&directory)
            || self.created_dirs.contains(directory)
    }
}
