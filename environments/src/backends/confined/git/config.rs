//! Git's settings: which are harmless, which name a program, and how to write them. Nothing here does I/O.

/// The sections in which no setting runs a program.
const HARMLESS_SECTIONS: [&str; 7] = ["advice", "author", "color", "committer", "extensions", "index", "user"];
/// Further settings that run none, without their subsections. These are what `init`, `clone` and daily work write.
const HARMLESS: &[&str] = &[
    "branch.description",
    "branch.merge",
    "branch.pushremote",
    "branch.rebase",
    "branch.remote",
    "branch.vscode-merge-base",
    "commit.gpgsign",
    "core.autocrlf",
    "core.bare",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.precomposeunicode",
    "core.quotepath",
    "core.repositoryformatversion",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "gc.auto",
    "init.defaultbranch",
    "lfs.repositoryformatversion",
    "merge.conflictstyle",
    "pull.ff",
    "pull.rebase",
    "push.autosetupremote",
    "push.default",
    "remote.fetch",
    "remote.mirror",
    "remote.partialclonefilter",
    "remote.promisor",
    "remote.pushurl",
    "remote.tagopt",
    "remote.url",
    "submodule.active",
    "submodule.url",
];
/// The settings whose value is a command that Git runs in the course of ordinary work, without their subsections.
const COMMANDS: &[&str] = &[
    "core.askpass",
    "core.editor",
    "core.fsmonitor",
    "core.pager",
    "core.sshcommand",
    "credential.helper",
    "diff.command",
    "diff.external",
    "diff.textconv",
    "filter.clean",
    "filter.process",
    "filter.smudge",
    "gpg.program",
    "hook.command",
    "merge.driver",
    "sequence.editor",
];

/// One setting, as `git config --list` gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Setting {
    /// `SECTION[.SUBSECTION].NAME`, with the section and the name in lower case.
    key: String,
    /// `None` for a name that stands alone, which means true.
    value: Option<String>,
}

impl Setting {
    /// Reads an entry of `git config --list -z`.
    pub(super) fn parse(entry: &[u8]) -> Self {
        let entry = String::from_utf8_lossy(entry);
        match entry.split_once('\n') {
            Some((key, value)) => Self { key: key.into(), value: Some(value.into()) },
            None => Self { key: entry.into_owned(), value: None },
        }
    }

    pub(super) fn key(&self) -> &str {
        &self.key
    }

    pub(super) fn value(&self) -> &str {
        self.value.as_deref().unwrap_or("true")
    }

    /// Whether this is the given `SECTION.NAME`, in any subsection.
    pub(super) fn is(&self, short_key: &str) -> bool {
        let (section, _, name) = self.parts();
        short_key.split_once('.') == Some((section, name))
    }

    pub(super) fn is_harmless(&self) -> bool {
        let (section, ..) = self.parts();
        HARMLESS_SECTIONS.contains(&section) || HARMLESS.iter().any(|short_key| self.is(short_key))
    }

    /// The words of the command that the setting has Git run, if it is such a setting.
    pub(super) fn command_words(&self) -> impl Iterator<Item = &str> {
        let is_command = COMMANDS.iter().any(|short_key| self.is(short_key));
        let command = if is_command { self.value() } else { "" };
        command.split_whitespace().map(|word| word.trim_matches(['!', '"', '\'']))
    }

    /// The setting as lines of a settings file, with its section's heading.
    pub(super) fn as_text(&self) -> String {
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
        let (section, subsection, name) = self.parts();
        let heading = match subsection {
            Some(subsection) => format!("[{section} {}]", quoted(subsection)),
            None => format!("[{section}]"),
        };
        format!("{heading}\n\t{name} = {}\n", quoted(self.value()))
    }

    fn parts(&self) -> (&str, Option<&str>, &str) {
        let (section, rest) = self.key.split_once('.').unwrap_or(("", &self.key));
        match rest.rsplit_once('.') {
            Some((subsection, name)) => (section, Some(subsection), name),
            None => (section, None, rest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subsection_cannot_make_a_setting_look_harmless() {
        let is_harmless = |entry: &str| Setting::parse(entry.as_bytes()).is_harmless();
        assert!(is_harmless("remote.a.b.url\nhttps://example.org") && is_harmless("user.name\nAda"));
        for entry in ["remote.url.uploadpack\nx", "filter.user.clean\nx", "core.fsmonitor", "include.path\nx"] {
            assert!(!is_harmless(entry), "{entry}");
        }
    }

    #[test]
    fn a_value_cannot_start_another_setting() {
        let setting = Setting::parse(b"branch.a\"].description\none\"\n[core]\\");
        assert_eq!(setting.as_text(), "[branch \"a\\\"]\"]\n\tdescription = \"one\\\"\\n[core]\\\\\"\n");
    }
}
