//! Keeps a foreground command from waiting for a person in an editor or a pager.
//!
//! Variables catch those that another program starts, and functions those that the command runs by name. Both hold for
//! one command and are not kept. Git prefers its own variables to any of its settings, so setting those
//! also overrules `core.editor`, `sequence.editor`, `core.pager` and `pager.*`.

use std::collections::BTreeSet;

use crate::shell::execution::Override;
use crate::shell::handle::Export;
use crate::{Script, Shell, compact_script, quote};

const STAND_INS: &str = include_str!("unattended.sh");

/// Programs on a terminal need `TERM`, which a server that an editor started often lacks.
pub(crate) const TERMINAL_TYPE: Export = ("TERM", "xterm");

/// Stands in for an editor. It is given the file's path, says that nothing was edited, and succeeds.
const NO_EDITOR: &str = "echo No editor can open in the foreground, so this file is used as it is:";
/// Git's editors pass the file on to the next more general one, so that `EDITOR=… git commit` still has its effect.
const ASK_GENERAL_EDITOR: &str = r#"sh -c "${VISUAL:-$EDITOR} \"\$@\"" editor"#;
const ASK_GIT_EDITOR: &str = r#"sh -c "${GIT_EDITOR:-$EDITOR} \"\$@\"" editor"#;

/// The editors of other programs, which fall back on `EDITOR` or on their settings.
const OTHER_EDITORS: [&str; 6] = ["HGEDITOR", "JJ_EDITOR", "KUBE_EDITOR", "SVN_EDITOR", "SYSTEMD_EDITOR", "GH_EDITOR"];
const PAGERS: [&str; 10] = [
    "PAGER",
    "GIT_PAGER",
    "MANPAGER",
    "AWS_PAGER",
    "BAT_PAGER",
    "DELTA_PAGER",
    "GH_PAGER",
    "JJ_PAGER",
    "PSQL_PAGER",
    "SYSTEMD_PAGER",
];
/// Editors that wait for a person, whoever has named them.
const INTERACTIVE_EDITORS: &str = "code cursor editor emacs emacsclient gedit gvim hx joe kak kate mcedit mg micro nano \
                                   nvim pico sensible-editor subl vi view vim vim.basic vim.tiny zed";

const TERMINAL_EDITORS: [&str; 7] = ["vi", "vim", "nvim", "view", "nano", "pico", "emacs"];
const TERMINAL_PAGERS: [&str; 3] = ["less", "more", "most"];

/// Words that may stand before a command's program.
const KEYWORDS: [&str; 10] = ["if", "then", "elif", "else", "while", "until", "do", "time", "!", "{"];

/// Bash that puts a stand-in before each editor or pager that the script runs by name. Most scripts need none.
pub(crate) fn stand_ins(script: &Script) -> String {
    let simple_commands = script.source.split(['|', ';', '&', '(', '\n']);
    let programs: BTreeSet<&str> = simple_commands.filter_map(program_of).collect();
    let editors = TERMINAL_EDITORS.map(|name| (name, "__toolyard_editor"));
    let pagers = TERMINAL_PAGERS.map(|name| (name, "__toolyard_pager"));
    let mut wrappers = String::new();
    for (name, stand_in) in editors.into_iter().chain(pagers).filter(|(name, _)| programs.contains(name)) {
        // A missing program stays missing, and a function of the user's stays theirs.
        wrappers += &format!(
            "if [[ $(builtin type -t {name}) = file ]]; then function {name} {{ {stand_in} {name} \"$@\"; }}; fi\n"
        );
    }
    if wrappers.is_empty() {
        return wrappers;
    }
    format!("builtin eval {}; ", quote(compact_script(STAND_INS) + &wrappers))
}

/// The first word of a command that is neither a keyword nor an assignment.
fn program_of(command: &str) -> Option<&str> {
    command.split_whitespace().find(|word| !KEYWORDS.contains(word) && !word.contains('='))
}

/// The variables that this script is to have in place of the shell's own.
pub(crate) fn overrides(shell: &Shell, script: &Script) -> Vec<Override> {
    // A variable would overrule `git -c core.editor=…`, which the command has chosen for itself.
    let sets_git_editor = script.source.contains("core.editor=");
    let sets_sequence_editor = sets_git_editor || script.source.contains("sequence.editor=");
    let mut editors = vec![
        ("EDITOR", Some(NO_EDITOR)),
        ("VISUAL", None),
        ("GIT_EDITOR", (!sets_git_editor).then_some(ASK_GENERAL_EDITOR)),
        ("GIT_SEQUENCE_EDITOR", (!sets_sequence_editor).then_some(ASK_GIT_EDITOR)),
    ];
    let other_editors = OTHER_EDITORS.into_iter().filter(|name| shell.variable(name).is_some());
    editors.extend(other_editors.map(|name| (name, Some(NO_EDITOR))));
    editors.retain(|(name, _)| !is_agents_own_script(shell, name));

    let mut overrides = editors;
    // Programs start a pager only on a terminal.
    if script.pty {
        overrides.extend(PAGERS.map(|name| (name, Some("cat"))));
        let (name, terminal_type) = TERMINAL_TYPE;
        if shell.variable(name).is_none() {
            overrides.push((name, Some(terminal_type)));
        }
    }
    overrides.into_iter().map(|(name, value)| (name, value.map(str::to_owned))).collect()
}

/// Whether an earlier command has set this variable to a program that edits by itself, such as `sed -i …`.
fn is_agents_own_script(shell: &Shell, name: &str) -> bool {
    let Some(editor) = shell.variable(name) else { return false };
    if shell.lease.login().state.variable(name).as_ref() == Some(&editor) {
        return false;
    }
    let Some(path) = editor.split_whitespace().next() else { return false };
    let program = path.rsplit('/').next().unwrap_or(path);
    !INTERACTIVE_EDITORS.split_whitespace().any(|interactive| interactive == program)
}
