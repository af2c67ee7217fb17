//! Names the rule behind a failed call, and the flag that lifts it.
//!
//! The kernel does not say which mount refused what. So this goes by the errors that programs print, and by the paths
//! that they and the call name, which it compares with the host's files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolyard_protocol::ToolOutput;
use toolyard_registry::Effect;

use super::hidden::bound_sockets;
use super::layout::{Layout, real};

/// How much of the start and of the end of each text is looked at, and how many paths in all.
const MAX_EXCERPT_BYTES: usize = 4_000;
const MAX_PATHS: usize = 64;

/// The errors that are looked into even if the call succeeded.
const TELLING_ERRORS: [&str; 3] = [": Read-only file system", ": Device or resource busy", ": Permission denied"];
const READ_ONLY: [&str; 3] = ["read-only file system", "erofs", "resource busy"];
const REFUSED_EDIT: [&str; 3] = ["permission denied", "not writable", "write-protected"];
const MISSING: [&str; 3] = ["no such file", "not found", "enoent"];
const UNREADABLE: [&str; 8] =
    ["permission denied", "no such file", "not found", "not exist", "eacces", "enoent", "cannot", "refused"];
const NO_ROUTE: [&str; 6] = [
    "network is unreachable",
    "could not resolve",
    "temporary failure in name resolution",
    "name or service not known",
    "eai_again",
    "enetunreach",
];
const NO_LISTENER: [&str; 4] =
    ["connection refused", "econnrefused", "couldn't connect", "could not connect to server"];
const NO_AGENT: [&str; 4] = ["docker daemon", "docker api", "authentication agent", "ssh_auth_sock"];
const NO_DEVICE: [&str; 4] = ["nvidia driver", "no cuda", "no cuda-capable", "no gpu"];
const NO_PRIVILEGE: [&str; 2] = ["no new privileges", "must be owned by uid 0"];

/// What a failed call said and was given, in lower case for matching and as it was for its paths.
pub(super) struct Failure {
    effect: Effect,
    said: String,
    lowered: String,
    given: String,
}

impl Failure {
    /// Returns `None` unless the call failed, or a command in it did, or it printed an error of a mount.
    pub(super) fn of(output: &ToolOutput, effect: Effect, arguments: &Value) -> Option<Self> {
        let has_failed = output.is_error() || has_failed_command(&output.value);
        if !has_failed && effect != Effect::Acts {
            return None;
        }
        let said = texts_in(&output.value);
        // In a list of commands only the last decides the exit code.
        if !has_failed && !TELLING_ERRORS.iter().any(|error| said.contains(error)) {
            return None;
        }
        Some(Self { effect, lowered: said.to_lowercase(), said, given: texts_in(arguments) })
    }

    /// Returns a sentence for each rule that the call seems to have met. This looks at the host's files.
    pub(super) fn rules(&self, layout: &Layout, protected: &[PathBuf]) -> Vec<String> {
        let mut named = [paths_in(&self.said, layout), paths_in(&self.given, layout)].concat();
        // A bare name does not look like a path, but may be a link to one that a rule covers.
        let bare_names = words_in(&self.given).take(MAX_PATHS).map(|word| layout.project.join(word));
        named.extend(bare_names.filter(|path| path.is_symlink()).map(|link| real(&link)));
        let rules = [
            self.writing_rule(layout, protected, &named),
            self.reading_rule(layout, &named),
            self.private_folder_rule(layout, &named),
            self.network_rule(),
            self.process_rule(),
        ];
        rules.into_iter().flatten().collect()
    }

    fn mentions(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.lowered.contains(sign))
    }

    /// The lines of what the call said that have one of the signs.
    fn lines_with(&self, signs: &[&str]) -> String {
        let has_sign = |line: &&str| signs.iter().any(|sign| line.to_lowercase().contains(sign));
        self.said.lines().filter(has_sign).collect::<Vec<_>>().join("\n")
    }

    fn writing_rule(&self, layout: &Layout, protected: &[PathBuf], named: &[PathBuf]) -> Option<String> {
        let mut complaint = self.lines_with(&READ_ONLY);
        if self.effect == Effect::Edits && complaint.is_empty() {
            complaint = self.lines_with(&REFUSED_EDIT);
        }
        if complaint.is_empty() {
            return None;
        }
        let is_refused = |path: &&PathBuf| !layout.is_writable(path) && !layout.is_private(path) && !is_program(path);
        let blamed = paths_in(&complaint, layout);
        // No `--allow-write` opens toolyard's home, which the reading rule explains.
        if blamed.iter().any(|path| layout.hidden_by(path).is_some_and(|hidden| hidden == layout.own_home)) {
            return None;
        }
        if let Some(path) = blamed.iter().rfind(is_refused) {
            return Some(outside_rule(layout, Some(path)));
        }
        let bare_names = words_in(&complaint).map(|word| layout.project.join(word));
        let bare_names: Vec<PathBuf> = bare_names.filter(|path| protected.contains(path)).collect();
        let inside = blamed.iter().chain(&bare_names).filter(|path| layout.is_writable(path));
        let mut rules = inside.filter_map(|path| protection_rule(path, protected));
        rules.next().or_else(|| {
            // A busy device or file is no sign of a rule unless its path is one that is protected.
            let is_only_busy = complaint.lines().all(|line| line.contains("busy"));
            // Nor is a refused edit of a file that no rule covers, whose own mode must be the cause.
            let is_own_mode = self.effect == Effect::Edits && blamed.iter().any(|path| layout.is_writable(path));
            (!is_only_busy && !is_own_mode).then(|| outside_rule(layout, named.iter().rfind(is_refused)))
        })
    }

    fn reading_rule(&self, layout: &Layout, named: &[PathBuf]) -> Option<String> {
        let is_missed_agent = self.mentions(&NO_AGENT);
        if !self.mentions(&UNREADABLE) && !self.mentions(&READ_ONLY) && !is_missed_agent {
            return None;
        }
        let sockets = bound_sockets();
        let hiding = |path: &PathBuf| {
            let hidden = layout.hidden_by(path).filter(|hidden| hidden.exists());
            hidden.or_else(|| sockets.iter().map(|socket| real(socket)).find(|it| it == path && !layout.is_lifted(it)))
        };
        match named.iter().find_map(hiding) {
            Some(hidden) if hidden == layout.own_home => Some(format!(
                "Reading rule: toolyard's own home ({}) is hidden. The user can show a path in it with \
                 `--allow-read PATH`.",
                hidden.display()
            )),
            Some(hidden) => Some(format!(
                "Reading rule: {0} is hidden, like all credential stores and sockets of this machine. The user can \
                 show it with `--allow-read {0}`.",
                hidden.display()
            )),
            None => is_missed_agent.then(|| {
                "Reading rule: the sockets of Docker and of agents are hidden. The user can show one with \
                 `--allow-read PATH`."
                    .into()
            }),
        }
    }

    fn private_folder_rule(&self, layout: &Layout, named: &[PathBuf]) -> Option<String> {
        const DEVICES: &str = "Device rule: this machine's devices are hidden. The user can grant one with the setting \
            terminal.confined_devices.";
        if self.mentions(&NO_DEVICE) && layout.devices.is_empty() {
            return Some(DEVICES.into());
        }
        // A path counts only if the line that names it says that it is missing.
        let missing = paths_in(&self.lines_with(&MISSING), layout);
        let on_host = |path: &PathBuf| {
            let existing = path.ancestors().take(2).find(|path| path.exists())?;
            let is_top = existing.parent().is_none_or(|parent| !layout.is_private(parent));
            (named.contains(path) && !is_top && layout.is_private(existing)).then(|| existing.to_owned())
        };
        let path = missing.iter().find_map(on_host).filter(|path| !path.starts_with("/proc"))?;
        if path.starts_with("/dev") {
            return Some(DEVICES.into());
        }
        Some(format!(
            "Writing rule: /tmp, /var/tmp and /run are private, so this machine's {0} is not there. The user can add \
             it with `--allow-write {0}` or `--allow-read {0}`.",
            path.display()
        ))
    }

    fn network_rule(&self) -> Option<String> {
        const RULE: &str = "Network rule: the only way out is the proxy in $https_proxy, to the hosts that the user \
            allows with `--allow-host HOST[:PORT]`.";
        if self.mentions(&NO_ROUTE) {
            return Some(RULE.into());
        }
        let own_loopback = || format!("{RULE} Without the proxy, loopback has only the sandbox's own servers.");
        self.mentions(&NO_LISTENER).then(own_loopback)
    }

    fn process_rule(&self) -> Option<String> {
        const LIFTED_BY: &str = "Only `--backend local` lifts that.";
        if self.mentions(&NO_PRIVILEGE) {
            return Some(format!("Process rule: no command can gain privileges. {LIFTED_BY}"));
        }
        let words = self.given.split(|character: char| !character.is_ascii_digit());
        let mut ids = words.filter(|word| !word.is_empty()).take(MAX_PATHS).filter_map(|word| word.parse::<u32>().ok());
        let is_missed = self.mentions(&["no such process"]) || self.lowered.contains("/proc/");
        let is_outside = is_missed && ids.any(|id| Path::new(&format!("/proc/{id}")).exists());
        is_outside
            .then(|| format!("Process rule: processes outside the sandbox cannot be seen or signalled. {LIFTED_BY}"))
    }
}

/// Words the rule for a write outside the writable folders, with the folder that would have to be granted.
fn outside_rule(layout: &Layout, path: Option<&PathBuf>) -> String {
    let folder = path.and_then(|path| path.ancestors().find(|folder| folder.is_dir()));
    // Whoever can write the whole home folder can run code outside, so that is never suggested.
    let holds_home = |folder: &Path| layout.home.as_ref().is_some_and(|home| home.starts_with(folder));
    let folder = folder.filter(|folder| folder.parent().is_some() && !holds_home(folder)).unwrap_or(Path::new("DIR"));
    format!(
        "Writing rule: only the project ({}), /tmp and the caches can be written. The user can add a folder with \
         `--allow-write {}`.",
        layout.project.display(),
        folder.display()
    )
}

/// Words the rule that keeps a path in a writable folder from being changed, if one does.
fn protection_rule(path: &Path, protected: &[PathBuf]) -> Option<String> {
    if let Some(git_folder) = path.ancestors().find(|folder| folder.ends_with(".git")) {
        return Some(format!(
            "Git rule: hooks, config and whatever else makes the user's own Git run code cannot be changed or moved. \
             `git -c NAME=VALUE` sets a value for one command. The user can lift the rule with `--allow-write {}`.",
            git_folder.display()
        ));
    }
    let kept = protected.iter().rfind(|kept| path.starts_with(kept))?.display();
    Some(format!(
        "Writing and Git rule: {kept} is protected, since it is or holds what the user's own Git or client runs, or the settings \
         keep it read-only. The user can lift the rule with `--allow-write {kept}`."
    ))
}

/// Whether the path is that of a program, which names itself in its complaints.
fn is_program(path: &Path) -> bool {
    path.is_file() && path.parent().is_some_and(|folder| folder.ends_with("bin"))
}

/// Whether a result holds an exit code other than 0, at any depth.
fn has_failed_command(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            let code = fields.get("exit_code").and_then(Value::as_i64);
            code.is_some_and(|code| code != 0) || fields.values().any(has_failed_command)
        }
        Value::Array(items) => items.iter().any(has_failed_command),
        _ => false,
    }
}

/// Joins the start and the end of every string in the value.
fn texts_in(value: &Value) -> String {
    match value {
        Value::String(text) if text.len() > 2 * MAX_EXCERPT_BYTES => {
            let start = &text[..text.floor_char_boundary(MAX_EXCERPT_BYTES)];
            let end = &text[text.floor_char_boundary(text.len() - MAX_EXCERPT_BYTES)..];
            format!("{start}\n{end}\n")
        }
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(texts_in).collect(),
        Value::Object(fields) => fields.values().map(texts_in).collect(),
        _ => String::new(),
    }
}

fn is_quote(character: char) -> bool {
    "'\"`‘’".contains(character)
}

fn words_in(text: &str) -> impl Iterator<Item = &str> {
    let separates =
        |character: char| character.is_whitespace() || is_quote(character) || ":;<>|&()=,".contains(character);
    text.split(separates).filter(|word| !word.is_empty())
}

/// Finds the absolute paths with a space in them, which reach to a quote or to the next colon of an error message. One
/// counts if the folder that has the space exists, since it is a sentence otherwise.
fn phrases_in(text: &str) -> impl Iterator<Item = &str> {
    let has_spaced_folder = |phrase: &&str| {
        let mut folders = Path::new(phrase).ancestors();
        phrase.starts_with('/') && folders.any(|folder| folder.to_string_lossy().contains(' ') && folder.exists())
    };
    let parts = text.lines().flat_map(|line| line.split(is_quote)).flat_map(|part| part.split(": "));
    let phrases = parts.map(|part| part.rfind(" /").map_or(part, |space| &part[space + 1..]));
    phrases.filter(|phrase| phrase.contains(' ')).take(MAX_PATHS).filter(has_spaced_folder)
}

/// Finds what looks like a path in a text. A relative one is taken to be in the project.
fn paths_in(text: &str, layout: &Layout) -> Vec<PathBuf> {
    let phrases: Vec<&str> = phrases_in(text).collect();
    let is_path = |word: &&str| word.contains('/') || (word.starts_with('.') && word.len() > 2);
    let is_whole = |word: &&str| !phrases.iter().any(|phrase| phrase.split(' ').any(|piece| piece == *word));
    let mut seen = BTreeSet::new();
    let words = words_in(text).filter(is_path).filter(is_whole).filter(|word| seen.insert(*word)).take(MAX_PATHS);
    let resolve = |word: &str| {
        let word = word.strip_suffix('.').unwrap_or(word);
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|prefix| word.strip_prefix(prefix));
        match (in_home, &layout.home) {
            (Some(rest), Some(home)) => real(&home.join(rest)),
            _ => real(&layout.project.join(word)),
        }
    };
    words.chain(phrases.iter().copied()).map(resolve).collect()
}
