//! Writes the bash that runs an exact command. Nothing here runs anything.

use std::sync::LazyLock;

use super::command::{Command, Input, Program};
use crate::shell::login_state::Login;
use crate::shell::state::wrapper::{Start, Wrapper};
use crate::{compact_script, quote};

static FUNCTIONS: LazyLock<String> = LazyLock::new(|| compact_script(include_str!("exec.sh")));

/// Linux allows 128 KiB for one argument, so a longer script reaches its bash on a descriptor.
const MAX_SCRIPT_AS_ARGUMENT: usize = 100_000;
/// The source of a bash that reads its script from descriptor 9.
const READ_SCRIPT: &str = r#"IFS= read -r -d '' __toolyard_script <&9; exec 9<&-; eval "$__toolyard_script""#;

/// Returns the script for a command whose paths are absolute. Its marks carry `word`.
pub(super) fn source(command: &Command, login: &Login, word: &str) -> String {
    let mut state = login.state.inherited();
    for (name, value) in &command.env {
        state.set_variable(name, value);
    }
    let become_program = become_program(&command.program);
    let start = Start::In(command.cwd.as_bytes());
    let wrapper = Wrapper { command: &become_program, prelude: "", state: &state, fresh: &login.fresh, start };
    // The input comes first, so that a temporary file is removed even if the directory is wrong.
    let open_input = match &command.input {
        Input::Bytes(_) => String::new(),
        Input::File(path) => format!("__toolyard_read_from {} false", quote(path)),
        Input::TemporaryFile(path) => format!("__toolyard_read_from {} true", quote(path)),
    };
    format!(
        "__toolyard_word={word} __toolyard_start={}\n{}{open_input}\n__toolyard_enter {}\n__toolyard_run",
        quote(wrapper.borrowing()),
        *FUNCTIONS,
        quote(&command.cwd)
    )
}

/// Returns bash that replaces its shell with the program. A script gets a bash of its own, so that `$$` is the script.
fn become_program(program: &Program) -> String {
    match program {
        Program::Arguments(arguments) => {
            let words: Vec<String> = arguments.iter().map(quote).collect();
            format!(r#"set -- {}; __toolyard_check_program "$1"; exec -- "$@""#, words.join(" "))
        }
        Program::Script(script) if script.len() <= MAX_SCRIPT_AS_ARGUMENT => {
            format!(r#"exec "$BASH" --noprofile --norc -c -- {} bash"#, quote(script))
        }
        Program::Script(script) => {
            format!(r#"exec "$BASH" --noprofile --norc -c {} bash 9<<<{}"#, quote(READ_SCRIPT), quote(script))
        }
    }
}
